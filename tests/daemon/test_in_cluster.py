"""The daemon as a pod has it: no kubeconfig, the rights of an overlay, and a token that rotates."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from tests.cli.calling import until_allowed
from tests.daemon.helpers import complaints, edit, healthy_at, logged, settings, value
from tests.support.manifests import deployment, secret
from tests.support.project import Project
from tests.support.repo import Repo
from tests.support.waiting import eventually

OVERLAYS = Path(__file__).parents[2] / "deploy" / "overlays"


def web(tag):
    """The cluster-wide overlay's namespace admits only restricted pods."""
    container = {"securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}}
    pod = {"securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}}
    return deployment("web", tag, container, pod)


class Pod:
    def __init__(self, cluster, overlay, namespace, folder):
        cluster.kubectl("apply", "-n", namespace, "-k", OVERLAYS / overlay)
        until_allowed(cluster, f"system:serviceaccount:{namespace}:gitsync", "list", "pods", namespace)
        self.project = Project(cluster, namespace, Repo(folder / "repo"), folder)
        # Both namespaces must come from the pod's files.
        self.project.configure(interval="0.3s", namespace=None, settings={"stateNamespace": None})
        self._cluster, self._namespace, self._folder = cluster, namespace, folder
        (folder / "namespace").write_text(namespace)
        shutil.copy(cluster.sandbox.ca_file, folder / "ca.crt")
        self.first_token = self._write_token("first")
        server = urlsplit(cluster.sandbox.server)
        self.environment = {
            "KUBECONFIG": folder / "none",
            "KUBERNETES_SERVICE_HOST": server.hostname,
            "KUBERNETES_SERVICE_PORT": server.port,
            "GITSYNC_SERVICE_ACCOUNT_DIR": folder,
        }

    def rotate(self):
        self._write_token("second")
        self._cluster.delete("Secret", "first", self._namespace)

    def first_token_is_refused(self):
        headers = {"Authorization": f"Bearer {self.first_token}"}
        return self._cluster.request("GET", "/api", headers=headers).status_code == 401

    def _write_token(self, name):
        """It is valid while the Secret of that name exists."""
        self._cluster.create(secret(name, {}, namespace=self._namespace))
        path = self._cluster.path("ServiceAccount", "gitsync", self._namespace) + "/token"
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": name}}
        token = self._cluster.request("POST", path, json={"spec": spec}).json()["status"]["token"]
        (self._folder / "new").write_text(token)
        (self._folder / "new").replace(self._folder / "token")
        return token


def test_each_overlay_grants_enough_and_the_token_may_rotate(cluster, namespace, tmp_path):
    # Side by side, since the API server takes ten seconds to forget a token.
    places = {"namespace-only": namespace, "cluster-wide": "gitsync"}
    pods = [Pod(cluster, overlay, place, tmp_path / overlay) for overlay, place in places.items()]
    mark = cluster.mark()
    with ExitStack() as stack:
        for pod in pods:
            revision = pod.project.commit(web("1"), secret("login", {"pin": "from-git"}), settings("1"))
            pod.daemon = stack.enter_context(pod.project.daemon(pod.environment))
            pod.rotate()
            healthy_at(pod.project, revision)
        for pod in pods:
            project = pod.project
            eventually(pod.first_token_is_refused)
            healthy_at(project, project.commit(web("2"), settings("2")))
            assert not project.get("Secret", "login")
            edit(project, "by hand")
            eventually(lambda project=project: value(project) == "2")
            assert not complaints(pod.daemon)
            assert not logged(pod.daemon, message="standing by")
            assert not [each for each in logged(pod.daemon, level="warning") if "event" not in each]
            assert pod.first_token not in pod.daemon.err
    users = {each.user for each in cluster.writes_since(mark)}
    assert users == {f"system:serviceaccount:{place}:gitsync" for place in places.values()}
    cluster.kubectl("delete", "--wait=false", "-k", OVERLAYS / "cluster-wide")
