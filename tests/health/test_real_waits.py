"""Against the sandbox's API server and controllers. Its node is simulated, and no operator runs."""

from datetime import UTC, datetime, timedelta

from gitsync.health.pods import NODE_PATIENCE
from tests.order.helpers import status_of
from tests.support.manifests import deployment
from tests.support.waiting import eventually


def test_an_app_is_judged_again_when_its_pod_has_waited_too_long_for_a_node(project):
    project.configure(interval="1h", timeout="15m")
    project.commit(deployment("web", pod={"nodeSelector": {"disk": "ssd"}}))
    with project.daemon():
        eventually(lambda: project.record() and "Unschedulable" in status_of(project).message)
        assert status_of(project).health == "Progressing"

        [pod] = project.cluster.list("Pod", project.namespace)
        since = datetime.now(UTC) - NODE_PATIENCE + timedelta(seconds=4)
        pod["status"]["conditions"][0]["lastTransitionTime"] = f"{since:%Y-%m-%dT%H:%M:%SZ}"
        change = {"status": pod["status"]}
        project.cluster.patch("Pod", pod["metadata"]["name"], project.namespace, change, subresource="status")
        eventually(lambda: status_of(project).health == "Degraded")
