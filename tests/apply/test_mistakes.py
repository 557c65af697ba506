"""Mistakes that only the API server can find."""

import pytest

from tests.apply.helpers import applied, named, refused
from tests.support.manifests import (
    config_map,
    deployment,
    namespace_object,
    service,
    widget,
    widget_definition,
)
from tests.support.waiting import eventually

SERVICE = """\
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  ports:
    - port: "80"
"""
WORKLOAD = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: main
          image: example.com/app:1
          env:
            - name: PORT
              value: "8080"
"""
# For each file: what is mistyped, and the line and the words of its report.
MISTAKES = {
    "env": ('"8080"', "8080", 18, "env[name=PORT].value must be text. Put the value in quotes"),
    "field": (
        "replicas:",
        "replica:",
        6,
        "spec.replica is not a field of a Deployment. Did you mean `replicas`?",
    ),
    "count": ("replicas: 1", 'replicas: "2"', 6, "spec.replicas must be a number. Write it without quotes"),
    "labels": (
        "labels: {app: web}",
        "labels: {app: api}",
        11,
        "labels does not match spec.selector. Give the template `app: web`, or change the selector",
    ),
    "case": (
        "kind: Deployment",
        "kind: deployment",
        2,
        "no kind deployment in apps/v1. Did you mean Deployment?",
    ),
}


@pytest.mark.parametrize("home", ["exists", "is declared", "is made by the setting"])
def test_every_mistake_is_reported_at_once_and_nothing_is_written(project, home):
    namespace = project.namespace if home == "exists" else f"{project.namespace}-new"
    project.configure(namespace=namespace, createNamespace=home == "is made by the setting")
    files = {"app/service.yaml": SERVICE, "app/fine.yaml": config_map("fine")}
    for name, (right, wrong, _, _) in MISTAKES.items():
        files[f"app/{name}.yaml"] = WORKLOAD.replace("NAME", name).replace(right, wrong)
    if home == "is declared":
        files["app/namespace.yaml"] = namespace_object(namespace)
    project.repo.commit(files)

    lines = refused(project).splitlines()

    assert len(lines) == len(MISTAKES) + 1
    for name, (_, _, number, words) in MISTAKES.items():
        assert any(
            each.startswith(f"app/{name}.yaml:{number}: ") and each.endswith(words) for each in lines
        ), name
    port = "spec.ports[port=80,protocol=TCP].port must be a number. Write it without quotes"
    assert f"app/service.yaml:7: Service {namespace}/web: {port}" in lines


@pytest.mark.parametrize("is_new", [False, True])
def test_several_mistakes_in_one_object_are_all_reported(project, is_new):
    project.configure(namespace=project.namespace + "-new" * is_new, createNamespace=True)
    text = WORKLOAD.replace("NAME", "web") + "  pasued: true\n"
    for right, wrong, _, _ in (MISTAKES[name] for name in ("env", "count", "labels")):
        text = text.replace(right, wrong)
    project.repo.commit({"app/web.yaml": text})
    assert [line.split(":")[1] for line in refused(project).splitlines()] == ["6", "11", "18", "19"]


def test_other_common_mistakes_are_put_in_plain_words(project):
    mistakes = {
        "It belongs under `containers`": deployment("a", pod={"image": "web"}),
        "It belongs under spec: indent it less": deployment("b", pod={"replicas": 2}),
        "resources.limits.memory is not a quantity. Write one such as": deployment(
            "c", container={"resources": {"limits": {"memory": "1GB"}}}
        ),
        "args must be a list": deployment("d", container={"args": "serve"}),
        "image is required": deployment("e", container={"image": None}),
        'spec.type has a value "Nodeport" that is not valid': service("f", type="Nodeport"),
        "data.port must be text": config_map("g", {"port": 80}),
        'metadata.name has a value "My_Map"': config_map("My_Map"),
        "Write `apiVersion: apps/v1`": deployment("h") | {"apiVersion": "extensions/v1beta1"},
        "env[0].name is required": deployment("j", container={"env": [{"value": "1"}]}),
        "env has an item of the wrong shape": deployment("k", container={"env": ["A=1"]}),
        "spec.replicas must be a whole number": deployment("l", replicas=1.5),
        "binaryData.a is not base64": named("v1", "ConfigMap", "n", binaryData={"a": "!"}),
        "spec.selector is required": deployment("o", selector=None),
        "Install its CustomResourceDefinition": named("example.com/v1", "Gadget", "m"),
    }
    message = refused(project, *mistakes.values())
    assert [words for words in mistakes if words not in message] == [], message
    assert len(message.splitlines()) == len(mistakes)


def test_a_missing_namespace_is_named_once(project):
    message = refused(project, *(config_map(name, namespace="nowhere") for name in "abc"))
    assert message.count("namespace nowhere does not exist. Create it") == 1


def test_a_mistake_in_an_update_leaves_the_whole_app_as_it_was(project):
    group = f"{project.namespace}.example.com"
    fine = [widget_definition(group), config_map("settings"), widget(group, "w"), deployment("web")]
    applied(project, *fine)
    eventually(lambda: project.cluster.request("GET", f"/openapi/v3/apis/{group}/v1").is_success)
    message = refused(
        project,
        fine[0],
        config_map("settings", {"new": "1"}),
        widget(group, "w", sise=2),
        deployment("web", replicas="2"),
    )
    assert "spec.sise is not a field of a Widget. Did you mean `size`?" in message
    assert "spec.replicas must be a number" in message


def test_hundreds_of_long_errors_are_cut_short_and_prune_nothing(project):
    applied(project, config_map("stays"))
    broken = [config_map(f"{'n' * 240}-{number}", {"not a key " * 100: "x"}) for number in range(300)]
    message = refused(project, *broken)
    assert len(message.splitlines()) == 51 and message.endswith(" more")
    assert project.record().status.sync == "Failed"
    assert [key.name for key in project.record().inventory] == ["stays"]
