"""Fields whose live value wins: an autoscaler's replicas, ignored fields, a chart's random values."""

import base64
import json
import time

from tests.apply.helpers import applied, changed_fields, container_of, named, notices, placed
from tests.support.manifests import config_map, deployment
from tests.support.waiting import eventually


def autoscaler(name):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    return named(
        "autoscaling/v2", "HorizontalPodAutoscaler", name, spec={"scaleTargetRef": target, "maxReplicas": 10}
    )


def scale(project, name, replicas, manager="kube-controller-manager"):
    """As the autoscaler's controller does it; the sandbox has no metrics to drive it."""
    project.cluster.patch(
        "Deployment", name, project.namespace, {"spec": {"replicas": replicas}}, manager, "scale"
    )


def replicas_ever_wanted(project, since):
    path = project.cluster.path("Deployment", None, project.namespace)
    params = {"watch": "1", "resourceVersion": since, "timeoutSeconds": 1}
    with project.cluster.stream(path, params) as events:
        return {json.loads(line)["object"]["spec"]["replicas"] for line in events.iter_lines()}


def test_an_autoscaled_workload_never_leaves_its_size(project):
    project.cluster.create(placed(autoscaler("theirs"), project.namespace))
    applied(
        project,
        autoscaler("ours"),
        *(deployment(name, replicas=2) for name in ("ours", "theirs")),
        deployment("later", replicas=8),
    )
    scale(project, "ours", 8)
    scale(project, "theirs", 8)
    since = project.get("Deployment", "theirs")["metadata"]["resourceVersion"]
    project.assert_settled()

    workloads = [
        deployment("ours", "2", replicas=2),
        deployment("theirs", "2", replicas=2),
        deployment("later", "2"),
    ]
    applied(project, autoscaler("ours"), autoscaler("later"), *workloads)
    project.assert_settled()
    applied(project, autoscaler("ours"), autoscaler("later"), *workloads[:2], deployment("later", "3"))

    assert replicas_ever_wanted(project, since) == {8}
    assert container_of(project.get("Deployment", "ours"))["image"].endswith(":2")

    applied(project, autoscaler("later"), *workloads)
    assert project.get("Deployment", "ours")["spec"]["replicas"] == 2


def test_zero_replicas_are_applied_beside_an_autoscaler_and_so_is_the_way_back(project):
    def sizes():
        return [project.get("Deployment", name)["spec"]["replicas"] for name in ("ours", "theirs")]

    def commit(**spec):
        applied(project, autoscaler("ours"), *(deployment(name, **spec) for name in ("ours", "theirs")))

    project.cluster.create(placed(autoscaler("theirs"), project.namespace))
    commit(replicas=2)
    for way_back, size in (({"replicas": 2}, 2), ({}, 1)):
        scale(project, "ours", 3)
        commit(replicas=0)
        assert sizes() == [0, 0]
        project.assert_settled()
        commit(**way_back)
        assert sizes() == [size, size]


def test_a_workload_that_keda_has_woken_is_not_put_back_to_zero(project):
    made_by_keda = autoscaler("web") | {"metadata": {"name": "keda-hpa-web"}}
    project.cluster.create(placed(made_by_keda, project.namespace))
    applied(project, deployment("web", replicas=0))
    scale(project, "web", 1, "keda")
    applied(project, deployment("web", "2", replicas=0))
    assert project.get("Deployment", "web")["spec"]["replicas"] == 1


def test_a_manual_scale_is_drift_only_where_git_sets_replicas(project):
    applied(project, deployment("stated", replicas=1), deployment("unstated"))
    scale(project, "stated", 3, "kubectl")
    scale(project, "unstated", 3, "kubectl")
    assert changed_fields(project.diff()) == {("stated", "spec.replicas"): ("3", "1")}
    project.sync(wait=False)
    assert [project.get("Deployment", name)["spec"]["replicas"] for name in ("stated", "unstated")] == [1, 3]


def test_ignored_fields_are_left_out_of_diff_and_apply_alike(project):
    rules = [
        {"kind": "ConfigMap", "name": "by-path", "paths": ["data.tuned", "/data/added", "data.removed"]},
        {"kind": "ConfigMap", "managers": ["tuner*"]},
        {"kind": "Deployment", "paths": ["spec.template.spec.containers[*].image"]},
    ]
    project.configure(ignore=rules)

    def objects(version):
        data = {"tuned": "git", "removed": "git", "version": version}
        env = {"env": [{"name": "VERSION", "value": version}]}
        return (
            config_map("by-path", data),
            config_map("by-manager", data),
            deployment("web", version, env, replicas=0),
        )

    applied(project, *objects("1"))
    patch, namespace = project.cluster.patch, project.namespace
    patch("ConfigMap", "by-path", namespace, {"data": {"tuned": "live", "added": "live", "removed": None}})
    patch("ConfigMap", "by-manager", namespace, {"data": {"tuned": "live", "added": "live"}}, "tuner-2")
    project.cluster.kubectl("-n", namespace, "set", "image", "deployment/web", "main=example.com/app:live")
    project.assert_settled()

    for old, new in ("12", "23"):
        project.commit(*objects(new))
        assert changed_fields(project.diff()) == {
            ("by-path", "data.version"): (old, new),
            ("by-manager", "data.version"): (old, new),
            ("web", "spec.template.spec.containers[name=main].env[name=VERSION].value"): (old, new),
        }
        project.sync(wait=False)
        kept = {"tuned": "live", "added": "live", "version": new}
        assert project.get("ConfigMap", "by-path")["data"] == kept
        assert project.get("ConfigMap", "by-manager")["data"] == kept | {"removed": "git"}
        assert container_of(project.get("Deployment", "web"))["image"] == "example.com/app:live"

    project.configure()
    project.sync(wait=False)
    assert project.get("ConfigMap", "by-path")["data"] == objects("3")[0]["data"]
    assert container_of(project.get("Deployment", "web"))["image"] == "example.com/app:3"


PASSWORD = """\
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ randAlphaNum 20 | b64enc }}
stringData:
  token: t{{ randAlphaNum 20 }}
  user: {{ .Values.user }}
"""


def test_a_charts_random_password_survives_polls_commits_and_restarts(project):
    project.configure(interval="1s")
    chart = {"apiVersion": "v2", "name": "app", "version": "1.0.0"}
    files = {
        "app/Chart.yaml": chart,
        "app/values.yaml": {"user": "first"},
        "app/templates/login.yaml": PASSWORD,
    }
    project.repo.commit(files)
    assert project.sync().outcome == "healthy"
    assert any("data.password" in each and "live value" in each for each in notices(project)), notices(
        project
    )
    drawn = project.get("Secret", "login")["data"]
    project.assert_settled()

    mark = project.cluster.mark()
    with project.daemon():
        for change in (
            {"app/values.yaml": {"user": "first", "unused": 1}},
            {"app/values.yaml": {"user": "second"}},
        ):
            revision = project.repo.commit(change)
            eventually(lambda revision=revision: project.view().status.healthy_revision == revision)
    assert len(project.cluster.writes_since(mark)) == 1
    assert project.get("Secret", "login")["data"] == drawn | {"user": "c2Vjb25k"}
    project.assert_settled()


SHARED = """\
{{- $password := randAlphaNum 16 }}
{{- $at := now | date "Mon 2006-01-02 15:04:05" }}
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  password: p{{ $password }}
  at: {{ quote $at }}
  certificate: {{ (genCA "ca" 1).Cert | quote }}
  config.ini: |
    host={{ .Values.host }}
    cookie={{ randAlphaNum 16 }}
  queue: amqp://u:{{ randAlphaNum 16 }}@{{ .Values.queue }}/main
{{- if .Values.more }}
  url: postgres://u:p{{ $password }}@db
  hash: h{{ sha256sum $password }}
---
apiVersion: v1
kind: Secret
metadata: {name: client}
data: {password: {{ print "p" $password | b64enc }} }
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: migrate, args: [p{{ $password }}, "{{ $at }}"]}]
{{- end }}
"""


def commit_shared(project, **values):
    files = {
        "app/Chart.yaml": {"apiVersion": "v2", "name": "app", "version": "1.0.0"},
        "app/values.yaml": {"host": "old-db", "queue": "old-mq"} | values,
        "app/templates/login.yaml": SHARED,
    }
    return project.repo.commit(files)


def texts(project, name):
    return {key: base64.b64decode(each).decode() for key, each in project.get("Secret", name)["data"].items()}


def test_a_new_use_of_a_random_password_gets_the_live_one(project):
    commit_shared(project)
    project.sync()
    password, second = texts(project, "login")["password"], int(time.time())
    eventually(lambda: int(time.time()) > second)  # so that the chart's clock reads differently
    commit_shared(project, more=True)
    assert project.sync().outcome == "healthy"
    assert texts(project, "login")["url"] == f"postgres://u:{password}@db"
    assert texts(project, "client") == {"password": password}
    given, at = container_of(project.get("Job", "migrate"))["args"]
    assert given == password
    assert at != texts(project, "login")["at"]
    [warning] = (each for each in notices(project) if "drawn anew" in each)
    assert f"anew for data.hash of Secret {project.namespace}/login, while" in warning

    with project.daemon():
        project.cluster.kubectl("-n", project.namespace, "delete", "secret", "client")
        eventually(lambda: project.get("Secret", "client"))
    assert texts(project, "client") == {"password": password}
