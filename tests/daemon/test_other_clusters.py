from gitsync.daemon.other_clusters import wake_apps_of_silent_clusters
from gitsync.sync.engine import open_engine
from tests.support.faulty_proxy import FaultyProxy


async def test_only_the_apps_of_a_silent_cluster_are_woken(project):
    with FaultyProxy(project.cluster.sandbox, rate=1, sorts=["reset"]) as proxy:
        silent = {"name": "silent", "cluster": {"kubeconfig": str(proxy.kubeconfig)}}
        answering = {"name": "answering", "cluster": {"kubeconfig": str(project.kubeconfig)}}
        project.configure("app", silent, answering)
        async with open_engine(project.setup(), print, daemon=True) as engine:
            bells = {app.name: engine.bells.of(app.name) for app in engine.settings.apps}
            await wake_apps_of_silent_clusters(engine, engine.settings.apps)
    assert {name: bell.rings for name, bell in bells.items()} == {"app": 0, "silent": 1, "answering": 0}
