import pytest

from tests.order.helpers import (
    argo_hook,
    condition,
    depends_on,
    install_widgets,
    set_status,
    syncing,
    wave,
    written,
)
from tests.support.manifests import config_map, deployment, job, widget, widget_definition


def test_each_wave_waits_for_the_one_before_even_without_the_last_wait(project):
    group = install_widgets(project)
    project.commit(
        config_map("last", annotations=wave(10)),
        config_map("third", annotations={"argocd.argoproj.io/sync-wave": "2"}),
        widget(group, "second"),
        config_map("first", annotations=wave(-1)),
    )
    mark = project.cluster.mark()
    with syncing(project, wait=False) as sync:
        sync.waits_for("second")
        assert written(project, mark) == ["first", "second"]
        set_status(project, group, "second", conditions=condition("Ready"))
        assert sync.result().outcome == "healthy"
    assert written(project, mark) == ["first", "second", "third", "last"]
    project.assert_settled()


def test_a_failed_job_holds_back_later_waves_and_stays_failed(project):
    project.commit(job("migrate", "crash"), config_map("later", annotations=wave(1)))
    mark = project.cluster.mark()
    for _ in range(2):
        message = project.sync().message
        assert "/migrate: The job failed" in message
        assert "The rest of this commit waits for it" in message
    assert written(project, mark) == ["migrate"]

    assert project.sync(rerun=True).outcome == "failed"
    project.synced(job("migrate", "2"), config_map("later", annotations=wave(1)))
    assert written(project, mark) == ["migrate", *["-migrate", "migrate"] * 2, "later"]


def test_a_misspelt_kind_in_a_dependency_gets_a_suggestion(project):
    project.commit(config_map("a", annotations=depends_on(f"/namespaces/{project.namespace}/deployments/db")))
    assert "mean apps/.../Deployment/db?" in project.sync(timeout=3).message


def test_an_object_waits_for_its_dependencies_inside_and_outside_the_app(project):
    group, namespace = install_widgets(project), project.namespace
    project.commit(
        config_map("a", annotations=depends_on(f"/namespaces/{namespace}/ConfigMap/b")),
        config_map("b", annotations=depends_on(f"{group}/namespaces/{namespace}/Widget/db")),
        config_map("free"),
    )
    mark = project.cluster.mark()
    with syncing(project) as sync:
        sync.waits_for("db", "does not exist yet")
        project.cluster.apply(widget(group, "db") | {"metadata": {"name": "db", "namespace": namespace}})
        sync.waits_for("db", "its operator")
        set_status(project, group, "db", conditions=condition("Ready", "False", message="restoring"))
        sync.waits_for("db", "restoring")
        assert written(project, mark) == ["free"]
        set_status(project, group, "db", conditions=condition("Ready"))
        assert sync.result().outcome == "healthy"
    assert written(project, mark) == ["free", "b", "a"]


@pytest.mark.parametrize(
    ("notes", "other_notes", "words"),
    [
        ({"gitsync.dev/wave": "first"}, {}, "is not a whole number"),
        (depends_on("b"), {}, "names no object"),
        (depends_on("/ConfigMap/b"), {}, "write it as /namespaces/NAMESPACE/ConfigMap/b"),
        (depends_on("{}/b"), depends_on("{}/a"), "depends on itself"),
        (depends_on("{}/b"), wave(1), "in a later wave"),
        (depends_on("{}/b") | argo_hook("PreSync"), {}, "applies only after it"),
        (depends_on("{}/b"), argo_hook("PostSync"), "applies only after it"),
    ],
)
def test_an_order_that_cannot_work_is_explained_at_once(project, notes, other_notes, words):
    def named(name, annotations):
        prefix = f"/namespaces/{project.namespace}/ConfigMap"
        return config_map(name, annotations={key: text.format(prefix) for key, text in annotations.items()})

    project.commit(named("a", notes), named("b", other_notes))
    result = project.sync()
    assert (result.outcome, project.get("ConfigMap", "a")) == ("failed", None)
    assert words in result.message


def test_an_operator_in_an_earlier_wave_may_install_a_kind(project):
    group = f"{project.namespace}.example.com"
    project.commit(deployment("operator"), widget(group, "first", wave(1)))
    mark = project.cluster.mark()
    with syncing(project) as sync:
        sync.waits_for("first", "does not serve Widget")
        project.cluster.apply(widget_definition(group))
        assert sync.result().outcome == "healthy", sync.result().message
    assert written(project, mark) == ["operator", "first"]
    project.assert_settled()
