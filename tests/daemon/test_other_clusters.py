from gitsync.controller.links import Links
from gitsync.engine.runtime import open_runtime
from tests.support.faulty_proxy import FaultyProxy


async def test_only_a_silent_cluster_is_reported_and_only_once(project):
    reported = []

    async def changed(cluster):
        reported.append(cluster.kubeconfig)

    with FaultyProxy(project.cluster.sandbox, rate=1, sorts=["reset"]) as proxy:
        silent = {"name": "silent", "cluster": {"kubeconfig": str(proxy.kubeconfig)}}
        answering = {"name": "answering", "cluster": {"kubeconfig": str(project.kubeconfig)}}
        project.configure(silent, answering)
        async with open_runtime(project.setup(), print, daemon=True) as runtime:
            links = Links(runtime, lambda: [app.cluster for app in runtime.settings.apps], changed)
            for _ in range(2):
                await links.check_others()
    assert reported == [str(proxy.kubeconfig)]
