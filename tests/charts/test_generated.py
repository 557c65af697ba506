"""No change is swallowed, and no password changes by itself."""

from base64 import b64decode

import pytest

from gitsync.model.yamltext import dump_yaml
from tests.apply.helpers import container_of, notices
from tests.charts.helpers import commit_chart, data, failure, healthy, map_of, secret_of, texts
from tests.daemon.helpers import healthy_at, status_when
from tests.support.faulty_proxy import FaultyProxy
from tests.support.manifests import deployment, job
from tests.support.waiting import eventually

URL = 'printf "postgres://app:%s@%s" (randAlphaNum 16) .Values.host'
AUTHORITY = '{{ $ca := genCA "ca" 1 }}{{ $leaf := genSignedCert "web" nil (list .Values.host) 1 $ca }}\n'
CERTIFICATES = (
    AUTHORITY + secret_of("tls", ca="$ca.Cert", crt="$leaf.Cert", key="$leaf.Key"),
    map_of("webhook", bundle="$ca.Cert | b64enc"),
    secret_of(password="randAlphaNum 16"),
)
WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {checksum: c{{ print (randAlphaNum 8) .Values.size | sha256sum }} }
    spec:
      containers:
      - name: main
        image: web
        env:
        {{- range keys .Values.env }}
        - {name: {{ . }}, value: {{ get $.Values.env . | quote }} }
        {{- end }}
"""


def delete(project, name):
    project.cluster.delete("Secret", name, project.namespace)


def is_consistent(project):
    return b64decode(data(project, "webhook")["bundle"]).decode() == texts(project, "tls")["ca"]


@pytest.mark.parametrize("expression", [URL, "print (randAlphaNum 9) .Values.host | sha256sum | trunc 20"])
def test_a_change_beside_a_drawn_password_is_held_until_a_person_decides(project, expression):
    template = secret_of(url=expression, other="randAlphaNum 16")
    commit_chart(project, template, host="old")
    healthy(project)
    before = texts(project)
    commit_chart(project, template, host="new")
    message = failure(project)
    assert "data.url holds a generated password" in message and "gitsync sync --regenerate" in message
    assert "data.url" in project.command("diff").err

    assert project.command("sync", "--regenerate").code == 0
    assert (texts(project)["url"] != before["url"], texts(project)["other"]) == (True, before["other"])
    project.assert_settled()


def test_a_held_field_may_keep_its_live_value(project):
    commit_chart(project, secret_of(url=URL), host="old")
    healthy(project)
    before = texts(project)
    commit_chart(project, secret_of(url=URL), host="new")
    project.configure(ignore=[{"kind": "Secret", "paths": ["data.url"]}])
    healthy(project)
    assert texts(project) == before


def test_a_change_beside_a_password_that_another_field_keeps_is_applied(project):
    template = "{{ $p := randAlphaNum 16 }}\n" + secret_of(
        password="$p", url='print "db://" $p "@" .Values.host'
    )
    commit_chart(project, template, host="old")
    healthy(project)
    password = texts(project)["password"]
    commit_chart(project, template, host="new")
    healthy(project)
    assert texts(project) == {"password": password, "url": f"db://{password}@new"}


@pytest.mark.parametrize(
    "expression",
    [
        'htpasswd "robot" .Values.input',
        "bcrypt .Values.input",
        'print .Values.input (now | date "2006-01-02")',
    ],
)
def test_a_change_to_what_is_salted_or_stamped_arrives(project, expression):
    commit_chart(project, secret_of(made=expression), input="leaked")
    healthy(project)
    before = texts(project)
    commit_chart(project, secret_of(made=expression), input="leaked", unused=1)
    project.assert_settled()
    commit_chart(project, secret_of(made=expression), input="rotated")
    assert healthy(project).written == {"update": 1}
    assert texts(project) != before
    project.assert_settled()


def test_neither_the_order_of_keys_nor_a_random_checksum_restarts_pods_but_a_change_does(project):
    env = dict.fromkeys("ABCDEFGH", "1")
    commit_chart(project, WEB, env=env, size=1)
    healthy(project)
    project.assert_settled()
    for generation, values in (
        (2, {"env": env | {"C": "2"}, "size": 1}),
        (3, {"env": env | {"C": "2"}, "size": 2}),
    ):
        commit_chart(project, WEB, **values)
        healthy(project)
        web = project.get("Deployment", "web")
        assert (web["metadata"]["generation"] >= generation, container_of(web)["env"][2]["value"]) == (
            True,
            "2",
        )
    project.assert_settled()


@pytest.mark.parametrize("marks", [None, {"helm.sh/hook": "pre-install,pre-upgrade"}])
def test_a_job_runs_again_for_a_change_beside_a_time_and_for_nothing_else(project, marks):
    body = job("run-NAME", annotations=marks)
    container_of(body)["args"] = ["ARGUMENT"]
    template = dump_yaml(body).replace("ARGUMENT", "{{ .Values.host }}-{{ now.UnixNano }}")
    template = template.replace("run-NAME", "x{{ randAlpha 5 | lower }}-run")
    commit_chart(project, template, host="old")
    healthy(project)
    project.assert_settled()
    commit_chart(project, template, host="new")
    healthy(project)
    [run] = project.cluster.list("Job", project.namespace)
    assert container_of(run)["args"][0].startswith("new-")


def test_the_daemon_brings_back_the_values_that_it_last_saw(project):
    def delete_during_the_repair(request):
        if request.path.endswith("/secrets/login") and names:
            delete(project, names.pop())

    commit_chart(project, *CERTIFICATES, host="web")
    healthy(project)
    before, names = (texts(project), texts(project, "tls")), ["tls"]
    with FaultyProxy(project.cluster.sandbox) as proxy, project.daemon({"KUBECONFIG": proxy.kubeconfig}):
        status_when(project, daemon=True, sync="Synced")
        proxy.before = delete_during_the_repair
        delete(project, "login")
        eventually(lambda: texts(project) and texts(project, "tls"))
    assert (names, texts(project), texts(project, "tls")) == ([], *before)


def test_a_lost_authority_is_drawn_anew_for_all_its_uses_and_that_is_said(project):
    commit_chart(project, *CERTIFICATES, host="web")
    healthy(project)
    password, old = texts(project), texts(project, "tls")
    delete(project, "tls")
    healthy(project)
    assert any("data.key of Secret" in each and "was lost" in each for each in notices(project))
    assert is_consistent(project) and texts(project, "tls")["ca"] != old["ca"]
    assert texts(project) == password
    project.assert_settled()


def test_a_lost_password_is_recovered_from_a_field_that_repeats_it(project):
    templates = (
        "{{ $p := randAlphaNum 16 }}\n" + secret_of(password="$p"),
        secret_of("url", url='print "db:" $p "@db"'),
    )
    commit_chart(project, *templates)
    healthy(project)
    before = texts(project)
    delete(project, "login")
    healthy(project)
    assert texts(project) == before


def test_a_certificate_for_another_name_is_drawn_with_its_authority_on_request(project):
    project.configure(interval="1s")
    with project.daemon():
        healthy_at(project, commit_chart(project, *CERTIFICATES, host="old"))
        password, old = texts(project), texts(project, "tls")
        revision = commit_chart(project, *CERTIFICATES, host="new")
        status_when(project, sync="Failed", saying="gitsync trigger app --regenerate")
        assert texts(project, "tls") == old
        assert project.command("trigger", "app", "--regenerate").code == 0
        healthy_at(project, revision)
    assert is_consistent(project) and texts(project, "tls")["ca"] != old["ca"]
    assert texts(project) == password


def test_a_lost_key_takes_no_other_along_and_a_binary_one_is_recovered(project):
    keys = [secret_of(name, key='genPrivateKey "ecdsa"') for name in ("a", "b")]
    shared = [secret_of(name, key="$key").replace("stringData", "data") for name in ("c", "d")]
    commit_chart(project, "{{ $key := randBytes 32 }}", *keys, *shared)
    healthy(project)
    before = {name: project.get("Secret", name)["data"] for name in "abcd"}
    delete(project, "b")
    delete(project, "d")
    healthy(project)
    assert [name for name in before if project.get("Secret", name)["data"] != before[name]] == ["b"]


def test_the_hash_that_leaves_a_list_is_the_one_that_git_has_dropped(project):
    template = (
        WEB.partition("        env:")[0]
        + '        args: [{{ range .Values.tokens }}"{{ bcrypt . }}", {{ end }}]'
    )
    commit_chart(project, template, tokens=["leaked", "good"])
    healthy(project)
    _, good = container_of(project.get("Deployment", "web"))["args"]
    commit_chart(project, template, tokens=["good"])
    healthy(project)
    assert container_of(project.get("Deployment", "web"))["args"] == [good]
    project.assert_settled()


def test_a_password_that_git_stops_setting_is_held(project):
    template = secret_of(password=".Values.password | default (randAlphaNum 32)")
    commit_chart(project, template, password="changeme")
    healthy(project)
    commit_chart(project, template)
    assert "data.password" in failure(project)
    healthy(project, regenerate=True)
    assert len(texts(project)["password"]) == 32


def test_a_certificate_stays_when_its_authority_is_looked_up_from_then_on(project):
    authority = (
        '{{ $ca := genCA "ca" 1 }}{{ with (lookup "v1" "Secret" .Release.Namespace "ca").data }}'
        "{{ $ca = buildCustomCert .crt .key }}{{ end }}"
        '{{ $leaf := genSignedCert "web" nil (list .Values.host) 1 $ca }}'
    )
    templates = (
        authority,
        secret_of("ca", crt="$ca.Cert", key="$ca.Key"),
        secret_of(crt="$leaf.Cert", key="$leaf.Key"),
    )
    commit_chart(project, *templates, host="web")
    healthy(project)
    before = texts(project), texts(project, "ca")
    commit_chart(project, *templates, host="web", other=1)
    healthy(project)
    assert (texts(project), texts(project, "ca")) == before
    commit_chart(project, *templates, host="another")
    assert "data.crt" in failure(project)


def test_a_draw_in_a_pods_annotations_restarts_it_at_each_upgrade_and_only_then(project):
    template = WEB.replace("print (randAlphaNum 8) .Values.size | sha256sum", "randAlphaNum 5")
    commit_chart(project, template, env={"A": "1"})
    healthy(project)
    project.assert_settled()
    commit_chart(project, template, env={"A": "1"}, other=1)
    assert healthy(project).written == {"update": 1}


def test_no_use_of_a_lost_authority_changes_while_drift_is_only_reported(project):
    project.configure(drift="report", interval="1s")
    commit_chart(project, *CERTIFICATES, host="web")
    healthy(project)
    backup, mark = project.get("Secret", "tls"), project.cluster.mark()
    delete(project, "tls")
    with project.daemon():
        status_when(project, sync="OutOfSync", saying="was lost")
        project.cluster.create(backup | {"metadata": backup["metadata"] | {"resourceVersion": None}})
        status_when(project, sync="Synced")
    assert is_consistent(project) and project.get("Secret", "tls")["data"] == backup["data"]
    assert "webhook" not in [each.name for each in project.cluster.writes_since(mark)]


def test_uses_in_a_later_wave_are_drawn_anew_too(project):
    later = CERTIFICATES[1].replace("name: webhook", 'name: webhook, annotations: {gitsync.dev/wave: "1"}')
    commit_chart(project, CERTIFICATES[0], later, host="old")
    healthy(project)
    commit_chart(project, CERTIFICATES[0], later, deployment("web", "slow-1"), host="new")
    healthy(project, regenerate=True)
    assert is_consistent(project)
