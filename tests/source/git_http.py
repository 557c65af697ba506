"""Real `git http-backend` behind TLS and a password, with GitHub's endpoint for app tokens."""

import base64
import json
import os
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding


class GitServer(ThreadingHTTPServer):
    """Serves the repositories in `root`. `logins` collects every user:password that it was sent."""

    def __init__(self, root, token):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.token = root, token
        self.logins, self.requests, self.tokens_made = [], 0, 0
        self.app_key = self.redirect = None
        self.protocol_v2, self.keeps_alive = True, False
        self.on_request = lambda: None
        self.refuse = lambda body: None  # may give a status and a message in place of Git's answer
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.ca_file, key = root / "ca.pem", root / "tls.key"
        if not key.exists():
            request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tests"
            names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", self.ca_file]
            subprocess.run([*request.split(), *names], check=True, capture_output=True)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.ca_file, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def setup(self):
        self.protocol_version = "HTTP/1.1" if self.server.keeps_alive else "HTTP/1.0"
        super().setup()

    def do_GET(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests += 1
        server.on_request()
        credentials = self.headers.get("Authorization", "").partition(" ")[2]
        if self.path.startswith("/app/"):
            return self._make_token(credentials)
        if login := base64.b64decode(credentials).decode():
            server.logins.append(login)
        if server.redirect:
            return self._reply(302, {"Location": server.redirect + self.path})
        if server.token not in login.split(":"):
            return self._reply(401, {"WWW-Authenticate": 'Basic realm="git"'})
        if refusal := server.refuse(body):
            line = f"ERR {refusal[1]}\n".encode()
            headers = {"Content-Type": "application/x-git-upload-pack-result"}
            return self._reply(refusal[0], headers, b"%04x%s" % (len(line) + 4, line))
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", "") if server.protocol_v2 else "",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self._reply(int(headers.pop("Status", "200")[:3]), headers, content)

    do_POST = do_GET

    def _make_token(self, jwt):
        signed, _, signature = jwt.rpartition(".")
        claims = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
        try:
            signature = base64.urlsafe_b64decode(signature + "==")
            self.server.app_key.verify(signature, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            return self._reply(401, {})
        if not (claims["iss"] == "7" and claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600):
            return self._reply(401, {})
        if self.path != "/app/installations/42/access_tokens":
            return self._reply(404, {})
        self.server.tokens_made += 1
        return self._reply(201, {}, json.dumps({"token": self.server.token}).encode())

    def _reply(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
