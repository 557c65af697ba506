"""A real daemon, and people and controllers who change its objects."""

from functools import partial

from tests.daemon.helpers import (
    WITH_SLACK,
    alerts,
    complaints,
    edit,
    healthy_at,
    let_it_poll,
    settings,
    status_when,
    value,
)
from tests.support.faulty_proxy import FaultyProxy
from tests.support.manifests import deployment, pod_template, secret
from tests.support.waiting import eventually


def kubectl_in(project):
    return partial(project.cluster.kubectl, "-n", project.namespace)


def web_spec(project):
    return project.get("Deployment", "web")["spec"]


def hears(slack, text):
    try:
        eventually(lambda: text in "\n".join(slack.texts))
    finally:
        assert text in "\n".join(slack.texts)


def test_edits_and_deletions_are_undone_and_reported_even_while_the_tip_is_broken(project, slack):
    kubectl = kubectl_in(project)
    project.configure(interval="0.3s", settings=WITH_SLACK)
    good = project.commit(
        deployment("web", replicas=1), settings("git"), secret("login", {"pin": "from-git-1"})
    )
    with project.daemon() as daemon:
        healthy_at(project, good)
        kubectl("scale", "deployment/web", "--replicas=3")
        eventually(lambda: web_spec(project)["replicas"] == 1)
        hears(slack, f"Deployment {project.namespace}/web: kubectl changed spec.replicas from 1 to 3")

        uid = project.uid("ConfigMap", "settings")
        kubectl("label", "configmap/settings", "gitsync.dev/app-", "gitsync.dev/state-namespace-")
        eventually(lambda: len(project.get("ConfigMap", "settings")["metadata"].get("labels", {})) == 2)
        assert project.uid("ConfigMap", "settings") == uid
        kubectl("patch", "secret/login", "-p", '{"stringData": {"pin": "by-hand-22"}}')
        hears(slack, "kubectl-patch changed data.pin")

        project.repo.commit({"app/objects.yaml": [settings("next")], "app/broken.yaml": "kind: [oops"})
        status_when(project, sync="Failed", saying="broken.yaml")
        kubectl("delete", "configmap/settings")
        eventually(lambda: value(project) == "git")
        hears(slack, f"ConfigMap {project.namespace}/settings was deleted")
        assert alerts(daemon) == ["drift", "drift", "drift", "failed", "drift"]
        assert good[:7] in slack.texts[-1].rpartition("Drift: app")[2], "it names the commit that came back"
        assert not complaints(daemon)
    assert [(each.change.object.name, each.reverted) for each in project.record().status.drift] == [
        (name, True) for name in ("settings", "login", "settings", "web")
    ]
    told = "\n".join(slack.texts) + project.command("status", "app").out
    assert not any(text in told for text in ("by-hand-22", "YnktaGFuZC0yMg", "from-git-1"))


def test_additions_by_hand_go_and_what_is_not_drift_stays(project):
    kubectl, cluster, namespace = kubectl_in(project), project.cluster, project.namespace
    from_map = {"name": "MODE", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "key"}}}
    job = {"spec": {"template": pod_template("nightly", pod={"restartPolicy": "Never"})}}
    nightly = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}}
    nightly["spec"] = {"schedule": "0 0 29 2 *", "jobTemplate": job}
    project.configure(interval="0.3s")
    web = deployment("web", container={"env": [from_map]})
    revision = project.commit(web, nightly, settings("git"), secret("login", {"pin": "from-git-1"}))
    with project.daemon() as daemon:
        healthy_at(project, revision)
        for change in ("DEBUG=1", "MODE=by-hand"):
            kubectl("set", "env", "deployment/web", change)
            eventually(lambda: web_spec(project)["template"]["spec"]["containers"][0]["env"] == [from_map])
        kubectl("patch", "cronjob/nightly", "-p", '{"spec": {"suspend": true}}')
        eventually(lambda: not project.get("CronJob", "nightly")["spec"]["suspend"])
        eventually(lambda: alerts(daemon) == ["drift"] * 3)

        mark = cluster.mark()
        kubectl("rollout", "restart", "deployment/web")
        kubectl("annotate", "configmap/settings", "gitsync.dev/prune=never")
        kubectl("patch", "secret/login", "-p", '{"stringData": {"added": "by-hand"}}')
        cluster.patch("ConfigMap", "settings", namespace, {"metadata": {"finalizers": ["example.com/keep"]}})
        cluster.patch("ConfigMap", "settings", namespace, {"data": {"more": "1"}}, "some-operator")
        kubectl("rollout", "status", "deployment/web")
        let_it_poll(daemon)
        healthy_at(project, revision)
        assert cluster.writes_since(mark) == []
        assert alerts(daemon) == ["drift"] * 3


def test_reported_drift_stays_until_a_commit_changes_that_object_and_ignored_drift_is_silent(project, slack):
    project.configure(
        {"name": "app", "drift": "report"},
        {"name": "lax", "drift": "ignore"},
        interval="0.3s",
        settings=WITH_SLACK,
    )
    project.commit(settings("git", "loose"), app="lax")
    revision = project.commit(settings("git"), settings("1", "other"))
    with project.daemon() as daemon:
        healthy_at(project, revision), healthy_at(project, revision, "lax")
        edit(project, "by hand", "loose"), edit(project, "by hand")
        status_when(project, sync="OutOfSync", saying="settings: differs from Git in data.key")
        hears(slack, "not reverted")

        revision = project.commit(settings("git"), settings("2", "other"))
        status_when(project, sync="OutOfSync", healthy_revision=revision)
        assert (value(project), value(project, "other"), alerts(daemon)) == ("by hand", "2", ["drift"])
    with project.daemon() as daemon:
        let_it_poll(daemon)
        healthy_at(project, project.commit(settings("new"), settings("2", "other")))
        assert (value(project), value(project, "loose")) == ("new", "by hand")
        assert alerts(daemon) == alerts(daemon, "lax") == []
    assert project.record("lax").status.sync == "Synced"


def test_a_controller_that_insists_is_named_and_left_alone_but_a_person_is_not(project, slack):
    def digests():
        return [each.digest for each in project.record().inventory.values()]

    project.configure(interval="0.3s", settings=WITH_SLACK)
    revision = project.commit(settings("git"))
    with project.daemon() as daemon:
        healthy_at(project, revision)
        for _ in range(3):
            edit(project, "mine", manager="rival")
            eventually(lambda: value(project) == "git")
        edit(project, "mine", manager="rival")
        status_when(project, sync="OutOfSync", saying="rival changes it back")
        hears(slack, "ignore: [{kind: ConfigMap, name: settings, managers: [rival]}]")
        edit(project, "mine again", manager="rival")
        let_it_poll(daemon)
        assert (value(project), alerts(daemon)) == ("mine again", ["drift", "drift"])

        for _ in range(4):
            edit(project, "by hand")
            eventually(lambda: value(project) == "git")

        rule = {"kind": "ConfigMap", "name": "settings", "managers": ["rival"]}
        without_the_rule = digests()
        project.configure(interval="0.3s", ignore=[rule])
        # Until the app is rendered again, drift is repaired by the old rules.
        eventually(lambda: digests() != without_the_rule)
        edit(project, "allowed", manager="rival")
        let_it_poll(daemon)
        healthy_at(project, revision)
        assert value(project) == "allowed"


def test_drift_is_undone_while_the_cluster_keeps_refusing_the_tip(project):
    project.configure(interval="1h")
    revision = project.commit(settings("git"))
    with project.daemon():
        healthy_at(project, revision)
    project.commit(settings("next"), deployment("web", replicas=-1))
    assert project.sync().outcome == "failed"
    edit(project, "by hand")
    with project.daemon():
        eventually(lambda: value(project) == "git")


def test_drift_is_found_after_a_stop_and_after_a_watch_has_expired(project):
    project.configure(interval="1h")
    project.synced(settings("git"), settings("git", "other"))
    edit(project, "while it was down")
    with FaultyProxy(project.cluster.sandbox) as proxy:
        project.kubeconfig = proxy.kubeconfig
        with project.daemon() as daemon:
            eventually(lambda: value(project) == "git" and alerts(daemon) == ["drift"])
            proxy.before = lambda request: 410 if request.is_watch else None
            proxy.expire_watches()
            project.cluster.delete("ConfigMap", "other", project.namespace)
            proxy.before = None
            eventually(lambda: value(project, "other") == "git" and alerts(daemon) == ["drift"] * 2)


def test_recorded_health_follows_the_cluster_between_commits(project, slack):
    cluster, namespace = project.cluster, project.namespace
    project.configure(interval="1h", settings=WITH_SLACK)
    revision = project.commit(deployment("web"))
    with project.daemon() as daemon:
        healthy_at(project, revision)
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"pods": "0"}}}
        cluster.create(quota | {"metadata": {"name": "none", "namespace": namespace}})
        # Admission reads quotas from a cache. A pod that slipped past it would stay.
        dry_run = cluster.path("Pod", None, namespace) + "?dryRun=All"
        pod = pod_template("trial") | {"metadata": {"name": "trial"}}
        eventually(lambda: "exceeded quota" in cluster.request("POST", dry_run, json=pod).text)
        cluster.delete("Pod", cluster.list("Pod", namespace)[0]["metadata"]["name"], namespace)
        status_when(project, sync="Synced", health="Degraded", saying="quota")
        hears(slack, "exceeded quota")
        cluster.delete("ResourceQuota", "none", namespace)
        healthy_at(project, revision)
        hears(slack, "Recovered: app")
        assert alerts(daemon) == ["failed", "recovered"]
