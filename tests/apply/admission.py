"""A real admission webhook on loopback, which the sandbox's API server calls."""

import base64
import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.apply.helpers import named

GROUP = "admissionregistration.k8s.io/v1"


def only_in(namespace):
    return {"matchLabels": {"kubernetes.io/metadata.name": namespace}}


def rule(group, resource):
    return {
        "apiGroups": [group],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": [resource],
    }


class Webhook(ThreadingHTTPServer):
    """Refuses connections until `start`. `review` gives an object's JSON patch, or a reason to deny it."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.review, self._started = lambda body: [], False
        certificate, key = folder / "webhook.pem", folder / "webhook.key"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tests"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
        subprocess.run([*request.split(), *names], check=True, capture_output=True)
        self.ca_bundle = base64.b64encode(certificate.read_bytes()).decode()
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(certificate, key)

    def start(self):
        self.server_activate()
        self.socket = self._tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        self._started = True

    def __exit__(self, *_):
        if self._started:
            self.shutdown()
        self.server_close()

    def configuration(self, sort, namespace, group="", resource="configmaps", **client):
        """Fails closed, in that namespace only. `sort` is Mutating or Validating."""
        hook = {
            "name": "check.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "namespaceSelector": only_in(namespace),
            "rules": [rule(group, resource)],
            "clientConfig": {"url": f"https://127.0.0.1:{self.server_port}/", "caBundle": self.ca_bundle}
            | client,
        }
        return named(GROUP, f"{sort}WebhookConfiguration", namespace, webhooks=[hook])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        answer = self.server.review(request["object"])
        response = {"uid": request["uid"], "allowed": not isinstance(answer, str)}
        if isinstance(answer, str):
            response["status"] = {"message": answer}
        elif answer:
            response |= {
                "patchType": "JSONPatch",
                "patch": base64.b64encode(json.dumps(answer).encode()).decode(),
            }
        content = json.dumps(review | {"response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
