"""Pushing and signing with the real oras, flux and cosign, and a stand-in for a registry's faults."""

import hashlib
import io
import json
import os
import re
import subprocess
import tarfile
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from gitsync.tools.install import ensure_program
from tests.support.repo import _encoded

FLUX_LAYER = "application/vnd.cncf.flux.content.v1.tar+gzip"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
# Without them cosign calls Sigstore's public services.
OFFLINE = ("--use-signing-config=false", "--tlog-upload=false")


class Publisher:
    """Pushes to a Gitea, whose packages need its token. Addresses are oci://HOST/NAME."""

    def __init__(self, gitea, folder):
        self.gitea, self.folder, self.host = gitea, folder, gitea.url.removeprefix("http://")
        self.docker_config = folder / "config.json"
        login = {"username": gitea.owner, "password": gitea.token}
        self.docker_config.write_text(json.dumps({"auths": {self.host: login}}))
        self.auth = {"dockerConfig": {"file": str(self.docker_config)}}
        gitea._call("POST", "/orgs", {"username": "private", "visibility": "private"})

    def address(self, name):
        return f"oci://{self.host}/private/{name}"

    def flux(self, address, tag, files, commit="0" * 40):
        about = ["--source=https://git.example.com/acme/deploy", f"--revision=main@sha1:{commit}"]
        push = ["push", "artifact", f"{address}:{tag}", f"--path={self._write(files)}", "--insecure-registry"]
        return json.loads(self._run("flux", *push, *about, "--output=json"))["digest"]

    def oras(self, address, tag, files, *paths):
        push = ["push", "--plain-http", "--format=json", f"{address.removeprefix('oci://')}:{tag}", *paths]
        return json.loads(self._run("oras", *push, cwd=self._write(files)))["digest"]

    def key(self, name):
        """The path of its public half."""
        if not (self.folder / f"{name}.pub").exists():
            self._run("cosign", "generate-key-pair", f"--output-key-prefix={name}")
        return str(self.folder / f"{name}.pub")

    def sign(self, address, digest, key, *options, verb="sign"):
        self.key(key)
        target = f"{address.removeprefix('oci://')}@{digest}"
        self._run(
            "cosign", verb, "--yes", f"--key={key}.key", "--allow-http-registry", *OFFLINE, *options, target
        )

    def _write(self, files):
        root = Path(tempfile.mkdtemp(dir=self.folder))
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(_encoded(content))
        return root

    def _run(self, program, *arguments, cwd=None):
        env = {"PATH": os.defpath, "HOME": self.folder, "DOCKER_CONFIG": self.folder, "COSIGN_PASSWORD": ""}
        argv = [ensure_program(program), *arguments]
        done = subprocess.run(
            argv, cwd=cwd or self.folder, env=env, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def archive(files, mode="w:gz"):
    """A value that is a pair gives a member's type and the target of its link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as tar:
        for name, content in files.items():
            member, data = tarfile.TarInfo(name), b""
            if isinstance(content, tuple):
                member.type, member.linkname = content
            else:
                member.size = len(data := _encoded(content))
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


class StandInRegistry(ThreadingHTTPServer):
    """One repository under any name, with two tags on a page. `requests` holds paths and their logins."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.address = f"oci://{self.host}/acme/shop"
        self.tags, self.blobs, self.referrers, self.requests = {}, {}, {}, []
        self.login = None  # the Authorization header that it demands
        self.expired = None  # one that gets a 403, as from ECR
        self.failing = None  # a pattern of the paths that get a 503
        self.blobs_at = None  # the registry that it redirects to for them
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def push(self, tag, *layers):
        """A layer is an archive, or a pair of a media type and its content."""
        pairs = [each if isinstance(each, tuple) else (FLUX_LAYER, each) for each in layers]
        manifest = {"schemaVersion": 2, "mediaType": MANIFEST, "layers": [self.add(*each) for each in pairs]}
        self.tags[tag] = self.add(MANIFEST, json.dumps(manifest).encode())["digest"]
        return self.tags[tag]

    def add(self, media_type, data):
        self.blobs[digest_of(data)] = data
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self._answer()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_GET

    def _answer(self):
        registry, url, login = self.server, urlsplit(self.path), self.headers["Authorization"]
        registry.requests.append((self.path, login))
        *_, kind, name = url.path.split("/")
        if login and login == registry.expired:
            return 403, {}, b""
        if registry.login and login != registry.login:
            return 401, {"WWW-Authenticate": 'Basic realm="tests"'}, b""
        if registry.failing and re.search(registry.failing, self.path):
            return 503, {}, b""
        if kind == "tags":
            left = [tag for tag in sorted(registry.tags) if [tag] > parse_qs(url.query).get("last", [])]
            link = {"Link": f'<{url.path}?last={left[1]}>; rel="next"'} if left[2:] else {}
            return 200, link, json.dumps({"tags": left[:2]}).encode()
        if kind == "referrers" and name in registry.referrers:
            return 200, {}, json.dumps({"manifests": registry.referrers[name]}).encode()
        if kind == "blobs" and registry.blobs_at:
            return 307, {"Location": f"http://{registry.blobs_at.host}{self.path}"}, b""
        digest = registry.tags.get(name, name)
        if kind == "referrers" or digest not in registry.blobs:
            return 404, {}, b""
        return 200, {"Docker-Content-Digest": digest}, registry.blobs[digest]

    def log_message(self, *_):
        pass
