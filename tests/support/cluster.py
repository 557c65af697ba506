"""A blocking admin client for a sandbox, independent of the client under test."""

import ssl
import subprocess
import uuid
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

import httpx
import orjson

from gitsync.sandbox.folder import kubeconfig_text
from gitsync.tools.install import ensure_program
from tests.support.waiting import eventually

USER_AGENT = "test-admin"
WRITE_VERBS = {"create", "update", "patch", "delete", "deletecollection"}
_MARK_PATH = "/version?mark="
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


@dataclass(frozen=True)
class AuditEntry:
    verb: str
    resource: str  # empty for discovery and the like
    subresource: str
    namespace: str
    name: str
    user: str  # the impersonated one, if any
    user_agent: str
    dry_run: bool
    code: int
    group: str
    uri: str
    received: float
    answered: float

    @classmethod
    def of(cls, event):
        target = event.get("objectRef", {})
        return cls(
            verb=event["verb"],
            **{field: target.get(field, "") for field in ("resource", "subresource", "namespace", "name")},
            user=event.get("impersonatedUser", event["user"]).get("username", ""),
            user_agent=event.get("userAgent", ""),
            dry_run="dryRun" in parse_qs(urlsplit(event["requestURI"]).query),
            code=event.get("responseStatus", {}).get("code", 0),
            group=target.get("apiGroup", ""),
            uri=event["requestURI"],
            received=datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
            answered=datetime.fromisoformat(event["stageTimestamp"]).timestamp(),
        )

    @property
    def is_app_write(self):
        """Refused writes count too. An access review is a question, though it is sent as a create."""
        is_state = self.resource in ("configmaps", "secrets") and self.name.startswith("gitsync-")
        is_review = self.group in ("authorization.k8s.io", "authentication.k8s.io")
        return (
            self.verb in WRITE_VERBS
            and self.user_agent.startswith("gitsync/")
            and self.resource not in ("leases", "events")
            and not (self.dry_run or is_state or is_review)
        )


class Cluster:
    """A kind is written "Deployment", or "Widget.example.com" where two groups share the name."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.kubeconfig = sandbox.kubeconfig
        self._kinds = {}
        self._http = httpx.Client(
            base_url=sandbox.server,
            headers={"Authorization": f"Bearer {sandbox.token}", "User-Agent": USER_AGENT},
            verify=ssl.create_default_context(cafile=sandbox.ca_file),
            trust_env=False,
            timeout=60,
        )

    def close(self):
        self._http.close()

    def request(self, method, path, **options):
        """The httpx response, whatever its status. Options are httpx's: json, params, headers..."""
        return self._http.request(method, path, **options)

    def stream(self, path, params):
        """A context manager for a response that keeps coming, such as a watch."""
        return self._http.stream("GET", path, params=params)

    def get(self, kind, name, namespace=None):
        response = self.request("GET", self.path(kind, name, namespace))
        return None if response.status_code == 404 else _body(response)

    def list(self, kind, namespace=None, selector=None):
        """Without a namespace, from all of them."""
        params = {"labelSelector": selector} if selector else {}
        listing = _body(self.request("GET", self.path(kind, None, namespace), params=params))
        type_fields = {"apiVersion": listing["apiVersion"], "kind": kind.partition(".")[0]}
        return [type_fields | item for item in listing["items"]]

    def create(self, body):
        return _body(self.request("POST", self._collection_of(body), json=body))

    def apply(self, body, manager="kubectl", force=True):
        """Server-side."""
        response = self.request(
            "PATCH",
            f"{self._collection_of(body)}/{body['metadata']['name']}",
            json=body,
            params={"fieldManager": manager, "force": force},
            headers={"Content-Type": "application/apply-patch+yaml"},
        )
        return _body(response)

    def patch(self, kind, name, namespace, merge_patch, manager="kubectl-patch", subresource=None):
        response = self.request(
            "PATCH",
            self.path(kind, name, namespace) + (f"/{subresource}" if subresource else ""),
            json=merge_patch,
            params={"fieldManager": manager},
            headers={"Content-Type": "application/merge-patch+json"},
        )
        return _body(response)

    def delete(self, kind, name, namespace=None):
        """Does not wait, and does not mind if the object is already gone."""
        path = self.path(kind, name, namespace)
        response = self.request("DELETE", path, params={"propagationPolicy": "Background"})
        if response.status_code != 404:
            _body(response)

    def new_namespace(self):
        name = f"test-{uuid.uuid4().hex[:10]}"
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        eventually(lambda: self.get("ServiceAccount", "default", name))
        return name

    def kubectl(self, *args, stdin=None):
        """Standard output, as text. Fails the test if kubectl fails."""
        command = [ensure_program("kubectl"), f"--kubeconfig={self.kubeconfig}"]
        command += [f"--cache-dir={self.sandbox.directory / 'kubectl-cache'}", *args]
        done = subprocess.run(command, input=stdin or "", capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kubeconfig_for(self, namespace, service_account):
        """With a real token, and `namespace` as its context's. Creates the account if need be."""
        if not self.get("ServiceAccount", service_account, namespace):
            metadata = {"name": service_account, "namespace": namespace}
            self.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        token_path = self.path("ServiceAccount", service_account, namespace) + "/token"
        token = _body(self.request("POST", token_path, json={"spec": {}}))["status"]["token"]
        path = self.sandbox.directory / f"{namespace}.{service_account}.kubeconfig"
        path.write_text(kubeconfig_text(self.sandbox.server, self.sandbox.ca_file, token, namespace))
        return path

    def mark(self):
        """A place in the audit log. A request is logged just after its reply, so we wait for one of ours."""
        start = self.sandbox.audit_log.stat().st_size
        marker = f"{_MARK_PATH}{uuid.uuid4().hex}"
        self.request("GET", marker)
        logged = eventually(lambda: marker.encode() in (lines := self._audit_lines(start)) and lines)
        return start + len(logged)

    def requests_since(self, mark):
        """Each request once, a watch as it starts. The control plane's and the node's are not logged."""
        self.mark()
        found, ended = [], set()
        for event in map(orjson.loads, self._audit_lines(mark).splitlines()):
            is_start = event["stage"] == "ResponseStarted"
            # Kubernetes 1.30 logs the start of a watch once more after its end.
            is_new = is_start == (event["verb"] == "watch") and event["auditID"] not in ended
            if is_new and not event["requestURI"].startswith(_MARK_PATH):
                found.append(AuditEntry.of(event))
            if not is_start:
                ended.add(event["auditID"])
        return found

    def writes_since(self, mark):
        return [entry for entry in self.requests_since(mark) if entry.is_app_write]

    def _audit_lines(self, start):
        with self.sandbox.audit_log.open("rb") as log:
            log.seek(start)
            text = log.read()
        return text[: text.rfind(b"\n") + 1]

    def path(self, kind, name=None, namespace=None, api_version=None):
        """The URL path of an object, or of a collection. Waits for a new CRD to be served."""
        served_as, plural, namespaced = self._kinds.get((kind, api_version)) or eventually(
            lambda: self._discover().get((kind, api_version)), timeout=15
        )
        parts = ["/apis" if "/" in served_as else "/api", served_as]
        if namespaced and (namespace or name):
            parts += ["namespaces", namespace or "default"]
        return "/".join([*parts, plural, *([name] if name else [])])

    def _collection_of(self, body):
        namespace = body["metadata"].get("namespace", "default")
        return self.path(body["kind"], None, namespace, body["apiVersion"])

    def _discover(self):
        kinds = {}
        for root in ("/api", "/apis"):
            for group in _body(self.request("GET", root, headers={"Accept": _DISCOVERY}))["items"]:
                for key, served in _kinds_in(group):
                    kinds.setdefault(key, served)  # the preferred version comes first
        self._kinds = kinds
        return kinds


def _kinds_in(group):
    group_name = group["metadata"].get("name", "")
    for version in group["versions"]:
        api_version = f"{group_name}/{version['version']}".lstrip("/")
        for resource in version.get("resources", []):
            kind = resource.get("responseKind", {}).get("kind")
            for key in ((kind, None), (f"{kind}.{group_name}", None), (kind, api_version)):
                yield key, (api_version, resource["resource"], resource["scope"] == "Namespaced")


def _body(response):
    request = response.request
    assert response.is_success, f"{request.method} {request.url.path}: {response.status_code} {response.text}"
    return response.json()
