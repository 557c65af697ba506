from gitsync.engine.plan.reload import Reloads
from gitsync.model.objects import dig
from tests.order.helpers import (
    ANYTHING,
    argo_hook,
    becomes_healthy,
    helm_hook,
    status_of,
    wave,
    written,
)
from tests.prune.helpers import notices
from tests.support.manifests import config_map, deployment, secret, widget_definition
from tests.support.waiting import eventually

RELOAD = {"gitsync.dev/reload": "true"}
ON_INJECTOR = {"gitsync.dev/restart-on": "Deployment/injector"}


def reads_secret(name, optional=False, **options):
    return deployment(
        name, container={"envFrom": [{"secretRef": {"name": "login", "optional": optional}}]}, **options
    )


def rollouts(project):
    """By Deployment. Each version of a pod template has a ReplicaSet."""
    owners = [
        each["metadata"]["ownerReferences"][0]["name"]
        for each in project.cluster.list("ReplicaSet", project.namespace)
    ]
    return {name: owners.count(name) for name in owners}


def set_outside_secret(project, password):
    project.cluster.apply(secret("login", {"password": password}, namespace=project.namespace), "vault")


def test_a_change_rolls_once_each_workload_that_reads_it_and_no_other(project):
    def variable(key):
        return {"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": key}}}]}

    projected = {"name": "all", "projected": {"sources": [{"secret": {"name": "login"}}]}}
    workloads = [
        deployment("env", container=variable("used")),
        reads_secret("env-from"),
        deployment("volume", pod={"volumes": [{"name": "files", "configMap": {"name": "settings"}}]}),
        deployment("projected", pod={"volumes": [projected]}),
        deployment("other-key", container=variable("steady")),
        reads_secret("opted-out", annotations={"gitsync.dev/reload": "false"}),
    ]

    def configuration(value):
        return config_map("settings", {"used": value, "steady": "1"}), secret("login", {"password": value})

    project.configure(reload=True)
    project.synced(*workloads, *configuration("old"))
    project.commit(*workloads, *configuration("new"))
    readers = ["env", "env-from", "projected", "volume"]
    assert sorted(each.object.name for each in project.diff().changes if each.restarts_pods) == readers

    mark = project.cluster.mark()
    assert project.sync().outcome == "healthy"
    log = written(project, mark)
    assert (sorted(log[:2]), sorted(log[2:])) == (["login", "settings"], readers)
    for name in readers:
        status = project.get("Deployment", name)["status"]
        assert (status["observedGeneration"], status["replicas"], status["updatedReplicas"]) == (2, 1, 1)
    assert rollouts(project) == dict.fromkeys(readers, 2) | {"other-key": 1, "opted-out": 1}
    project.assert_settled()


def test_the_pods_of_a_daemon_set_and_a_stateful_set_are_new_when_the_sync_ends(project):
    def pods():
        return {each["metadata"]["uid"] for each in project.cluster.list("Pod", project.namespace)}

    workloads = [reads_secret(kind.lower()) | {"kind": kind} for kind in ("DaemonSet", "StatefulSet")]
    project.configure(reload=True)
    project.synced(*workloads, secret("login", {"password": "a"}))
    old = pods()
    project.commit(*workloads, secret("login", {"password": "b"}))
    shown = {field.path for each in project.diff().changes if each.restarts_pods for field in each.fields}
    assert shown == {'spec.template.metadata.annotations["gitsync.dev/reload-digest"]'}
    assert project.sync().outcome == "healthy"
    assert (len(pods()), pods() & old) == (len(old), set())
    assert len(old) >= len(workloads)
    project.assert_settled()


def test_an_argo_rollout_gets_one_new_template_for_a_change(fresh_project):
    project = fresh_project
    definition = widget_definition("argoproj.io")
    definition["metadata"]["name"] = "rollouts.argoproj.io"
    definition["spec"]["names"] = {"kind": "Rollout", "plural": "rollouts"}
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = ANYTHING
    rollout = reads_secret("web") | {"apiVersion": "argoproj.io/v1", "kind": "Rollout"}

    def generation_after(password):
        project.synced(definition, rollout, secret("login", {"password": password}))
        return project.get("Rollout.argoproj.io", "web")["metadata"]["generation"]

    project.configure(reload=True)
    assert [generation_after(each) for each in "aabb"] == [1, 1, 2, 2]


def test_turning_it_on_or_off_or_losing_the_key_or_the_record_restarts_nothing(project):
    project.synced(reads_secret("web"), secret("login", {"password": "a"}))
    project.configure(reload=True)
    project.assert_settled()
    project.synced(reads_secret("web"), secret("login", {"password": "b"}))
    assert rollouts(project) == {"web": 2}

    for kind, name in (("ConfigMap", "gitsync-app-app"), ("Secret", "gitsync-key")):
        assert project.get(kind, name)
        project.cluster.delete(kind, name, project.namespace)
        project.assert_settled()
    project.synced(reads_secret("web"), secret("login", {"password": "c"}))
    project.configure(reload=False)
    project.assert_settled()
    assert rollouts(project) == {"web": 3}


def test_the_daemon_rolls_once_for_each_change_to_a_secret_that_something_else_manages(project):
    def has_rolled(times):
        eventually(lambda: rollouts(project) == {"web": times})
        eventually(lambda: project.get("Deployment", "web")["status"].get("replicas") == 1)
        becomes_healthy(project, sha)

    set_outside_secret(project, "a")
    sha = project.commit(reads_secret("web", annotations=RELOAD))
    mark = project.cluster.mark()
    with project.daemon():
        has_rolled(1)
        set_outside_secret(project, "b")
        has_rolled(2)
    with project.daemon():
        project.cluster.delete("Secret", "login", project.namespace)
        eventually(lambda: "/login exists" in status_of(project).message)
        set_outside_secret(project, "b")
        has_rolled(2)
        set_outside_secret(project, "c")
        has_rolled(3)
    assert written(project, mark) == ["web"] * 3
    assert status_of(project).drift == ()


def test_a_secret_that_arrives_late_restarts_only_the_pods_that_started_without_it(project):
    project.configure(reload=True)
    project.synced(reads_secret("required"), reads_secret("optional", optional=True))
    set_outside_secret(project, "a")
    assert project.sync().outcome == "healthy"
    assert rollouts(project) == {"required": 1, "optional": 2}


def test_pods_restart_after_configuration_that_is_in_a_later_wave(project):
    web = reads_secret("web", annotations=RELOAD)
    project.synced(web, secret("login", {"password": "a"}, wave(1)))
    mark = project.cluster.mark()
    project.synced(web, secret("login", {"password": "b"}, wave(1)))
    assert (written(project, mark), rollouts(project)) == (["login", "web"], {"web": 2})


def test_an_injector_s_upgrade_restarts_once_what_it_serves_after_it_is_ready(project):
    def app(injector, api):
        return (
            deployment("injector", injector, annotations=ON_INJECTOR),
            deployment("web", annotations=ON_INJECTOR),
            deployment("api", api, annotations=ON_INJECTOR),
            config_map("smoke", annotations=argo_hook("PostSync")),
        )

    project.synced(*app("1", "1"))
    assert rollouts(project) == {"injector": 1, "web": 1, "api": 1}
    mark = project.cluster.mark()
    project.synced(*app("2", "2"))
    assert written(project, mark) == ["injector", "api", "smoke", "web"]
    assert rollouts(project) == {"injector": 2, "web": 2, "api": 2}
    project.assert_settled()


def test_a_target_that_is_gone_restarts_nothing_and_hides_no_other(project):
    web = deployment("web", annotations={"gitsync.dev/restart-on": "Deployment/injector, Secret/login"})
    set_outside_secret(project, "a")
    project.synced(web, deployment("injector"))
    before = rollouts(project)["web"]
    project.cluster.delete("Secret", "login", project.namespace)
    project.assert_settled()
    assert "/login, which does not exist" in notices(project)

    project.synced(web, deployment("injector", "2"))
    assert rollouts(project)["web"] == before + 1
    set_outside_secret(project, "a")
    project.assert_settled()


def test_a_stamp_with_one_digest_for_all_targets_restarts_nothing(project, monkeypatch):
    async def jointly(self, desired, known, exists):
        return self._sealed([(*key, (await self._look(key)).content) for key in desired.restart_on])

    web = deployment("web", annotations={"gitsync.dev/restart-on": "ConfigMap/a, ConfigMap/b"})
    for name in "ab":
        project.cluster.apply(config_map(name, namespace=project.namespace))
    with monkeypatch.context() as older:
        older.setattr(Reloads, "_targets", jointly)
        project.synced(web)
    project.assert_settled()
    project.cluster.apply(config_map("b", {"key": "new"}, namespace=project.namespace))
    assert (project.sync().outcome, rollouts(project)) == ("healthy", {"web": 2})


def test_pods_are_not_restarted_into_a_key_that_is_gone(project):
    variable = {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}}
    web = deployment("web", container={"env": [variable]}, annotations=RELOAD)
    project.synced(web, config_map("settings", {"a": "1"}))
    project.commit(web, config_map("settings", {"b": "1"}))
    [verdict] = project.sync(wait=False).unready.values()
    assert "/settings exists with every key that it reads" in verdict.message
    assert project.get("Deployment", "web")["metadata"]["generation"] == 1


def test_a_change_to_a_hook_that_an_upgrade_does_not_write_restarts_nothing(project):
    for password in "ab":
        login = secret("login", {"password": password}, helm_hook("pre-install"))
        project.synced(reads_secret("web", annotations=RELOAD), login)
    assert rollouts(project) == {"web": 1}


def test_two_workloads_that_restart_on_each_other_come_to_rest(project):
    peer = deployment("web", annotations=ON_INJECTOR)
    notes = {"gitsync.dev/restart-on": "Deployment/web"}
    project.synced(peer, deployment("injector", annotations=notes))
    before = rollouts(project)
    project.synced(peer, deployment("injector", "2", annotations=notes))
    assert rollouts(project) == {name: count + 1 for name, count in before.items()}
    project.assert_settled()


def test_another_app_s_injector_restarts_workloads_only_once_it_is_ready(project):
    project.configure("mesh", {"name": "app", "dependsOn": ["mesh"]}, interval="1s")
    project.commit(deployment("injector"), app="mesh")
    stateful = deployment("db", annotations=ON_INJECTOR) | {"kind": "StatefulSet"}
    sha = project.commit(deployment("web", annotations=ON_INJECTOR), stateful)
    with project.daemon():
        becomes_healthy(project, sha)
        old_pods = {each["metadata"]["uid"] for each in project.cluster.list("Pod", project.namespace)}
        mark = project.cluster.mark()
        project.commit(deployment("injector", "missing"), app="mesh")
        eventually(lambda: "restart once Deployment" in status_of(project).message)
        assert written(project, mark) == ["injector"]

        project.commit(deployment("injector", "2"), app="mesh")
        eventually(
            lambda: old_pods.isdisjoint(
                dig(each, "metadata", "uid") for each in project.cluster.list("Pod", project.namespace)
            )
        )
        eventually(lambda: status_of(project).health == "Healthy")
    assert sorted(written(project, mark)) == ["db", "injector", "injector", "web"]
