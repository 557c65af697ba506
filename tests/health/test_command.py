import json
import subprocess

import pytest
import yaml

from benchmarks.health import by_command, by_general_rules, load_cases, score
from gitsync.model.yamltext import load_documents
from tests.health.objects import crd, having, make, widget

READY = widget(having("Ready=True"), namespace="shop")


def health(*arguments, stdin=""):
    command = ["gitsync", "health", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60, check=False)


def verdicts(objects):
    return json.loads(health("-", "-o", "json", stdin=json.dumps(objects)).stdout)


def test_healthy_and_suspended_objects_exit_zero(tmp_path):
    paused = make("batch/v1", "CronJob", {}, {"suspend": True})
    (tmp_path / "live.yaml").write_text(yaml.safe_dump_all([READY, None, paused]), encoding="utf-16")
    done = health(tmp_path / "live.yaml")
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        "OBJECT           HEALTH       MESSAGE",
        "Widget shop/web  Healthy      Ready is True",
        "CronJob web      Suspended    The schedule is suspended (spec.suspend)",
    ]


def test_json_has_a_row_for_each_item_of_each_list_in_order():
    pods = {"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "new"}}]}
    done = health("-", "-o", "json", stdin=json.dumps({"kind": "List", "items": [READY, pods]}))
    assert done.returncode == 1
    assert json.loads(done.stdout) == [
        {"kind": "Widget", "name": "web", "health": "Healthy", "message": "Ready is True"},
        {"kind": "Pod", "name": "new", "health": "Progressing", "message": "Waiting for the pod to start"},
    ]


def test_a_crd_or_storage_class_in_the_input_informs_the_rest():
    claim = make("v1", "PersistentVolumeClaim", {"phase": "Pending"}, {"storageClassName": "web"})
    lazy = make("storage.k8s.io/v1", "StorageClass") | {"volumeBindingMode": "WaitForFirstConsumer"}
    assert {row["health"] for row in verdicts([widget(), claim])} == {"Progressing"}
    assert {row["health"] for row in verdicts([widget(), claim, crd({}), lazy])} == {"Healthy"}


def test_the_printer_columns_of_a_crd_in_the_input_are_read():
    column = {"name": "Ready", "type": "string", "jsonPath": '.status.conditions[?(@.type=="Ready")].status'}
    body = widget(having("Configured=True"))
    assert verdicts([body])[0]["health"] == "Healthy"
    assert verdicts([body, crd({"conditions": {}}, [column])])[0]["health"] == "Progressing"


def test_a_secret_in_the_input_is_not_shown():
    secret = make("v1", "Secret") | {"stringData": {"password": "canary-password"}}
    rows = verdicts([widget({"phase": "Failed", "message": "refused canary-password"}), secret])
    assert rows[0]["message"] == "status.phase is Failed: refused ***"


@pytest.mark.parametrize(
    ("file", "stdin", "code", "said"),
    [
        ("-", "", 1, "holds no objects"),
        ("-", "{apiVersion: v1, kind: List, items: []}", 1, "holds no objects"),
        ("-", "just words", 1, "standard input:1: this is not a Kubernetes object"),
        ("-", "kind: Pod", 1, "no apiVersion"),
        ("-", "a: [", 1, "not valid YAML"),
        ("no-such-file.yaml", "", 2, "Cannot read no-such-file.yaml"),
    ],
)
def test_bad_input_is_a_short_error(file, stdin, code, said):
    done = health(file, stdin=stdin)
    assert (done.returncode, done.stdout) == (code, "")
    assert said in done.stderr
    assert "Traceback" not in done.stderr


def test_agreement_with_argo_cd_stays_above_the_floor(corpus):
    cases = load_cases(corpus)
    whole = score(cases, by_command(cases))
    assert whole.agreement >= 0.96
    assert whole.called_healthy / whole.unready <= 0.03
    assert whole.called_unready / whole.healthy <= 0.05
    general = score(cases, by_general_rules(cases))
    assert general.agreement >= 0.94
    assert general.called_healthy / general.unready <= 0.035


def test_of_kube_prometheus_custom_resources_only_two_wait_for_the_operator(corpus):
    files = sorted((corpus / "kube-prometheus" / "manifests").rglob("*.yaml"))
    bodies = [each.value for file in files for each in load_documents(file.read_bytes(), file.name)]
    groups = ("monitoring.coreos.com/", "apiextensions.k8s.io/")
    rows = verdicts([body for body in bodies if body["apiVersion"].startswith(groups)])
    unready = {row["kind"] for row in rows if row["health"] != "Healthy"}
    assert unready - {"CustomResourceDefinition"} == {"Prometheus", "Alertmanager"}
