from tests.daemon.helpers import complaints, let_it_poll, status_when
from tests.stages.helpers import Places, succeeds
from tests.support.manifests import config_map, deployment
from tests.tree.helpers import argo, with_root


def test_each_step_waits_until_those_before_are_healthy_with_the_change(project):
    def commit(tag):
        template = {
            "metadata": {"name": "{{name}}", "labels": {"env": "{{env}}"}},
            "spec": {
                "project": "default",
                "source": {
                    "repoURL": project.repo.url,
                    "path": "web",
                    "kustomize": {"images": [f"example.com/app:{tag}"]},
                },
                "destination": {"name": "in-cluster", "namespace": "{{namespace}}"},
            },
        }
        elements = [
            {"name": name, "env": name[:-2], "namespace": each} for name, each in places.namespaces.items()
        ]
        steps = [
            {"matchExpressions": [{"key": "env", "operator": "In", "values": [env]}], "maxUpdate": "10%"}
            for env in ("dev", "prod")
        ]
        strategy = {"type": "RollingSync", "rollingSync": {"steps": steps}}
        generators = [{"list": {"elements": elements}}]
        project.commit(
            config_map("root"),
            argo("ApplicationSet", "web", generators=generators, template=template, strategy=strategy),
            app="root",
        )

    places = Places(with_root(project), "prod-1", "prod-2", "dev-1", "other-1")
    project.repo.commit(
        {"web/kustomization.yaml": {"resources": ["web.yaml"]}, "web/web.yaml": deployment("web")}
    )
    commit("1")
    with project.daemon() as daemon:
        status_when(project, "prod-2", health="Healthy")
        commit("crash")
        status_when(project, "dev-1", health="Degraded")
        status_when(project, "prod-1", "it depends on app dev-1")
        status_when(project, "prod-2", "it depends on app")
        assert [places.tag(each) for each in places.namespaces] == ["1", "1", "crash", None]
        succeeds(project, "rollback", "dev-1")
        places.reaches("dev-1", "1")
        status_when(project, "dev-1", health="Healthy")
        let_it_poll(daemon, 6)
        assert places.tag("prod-1") == "1"
        commit("2")
        succeeds(project, "resume", "dev-1")
        places.reaches("prod-2", "2")
        assert [places.tag(each) for each in places.namespaces] == ["2", "2", "2", None]
        assert complaints(daemon) == []
