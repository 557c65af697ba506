import json
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from gitsync.config.app import App
from gitsync.model.errors import GitsyncError
from gitsync.model.yamltext import dump_yaml
from gitsync.render.renderer import Renderer
from gitsync.source.directory import read_directory


class Link(NamedTuple):
    target: str


class Project:
    """A directory of files and one renderer. `renders` names the app of each render that was not cached."""

    def __init__(self, path):
        self.path, self.renders = path, []
        self.renderer = Renderer(lambda event: self.renders.append(event.app))
        path.mkdir()

    def write(self, files):
        """A dict is written as YAML, a list as several documents, and None deletes."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if isinstance(content, Link):
                path.symlink_to(content.target)
            elif content is not None:
                path.write_bytes(encoded(content))

    async def render(self, files=None, capabilities=None, **settings):
        self.write(files or {})
        app = App.model_validate({"name": "shop", "repo": str(self.path)} | settings)
        return await self.renderer.render(app, read_directory(self.path).tree, capabilities)

    async def bodies(self, files=None, **settings):
        return [manifest.body for manifest in (await self.render(files, **settings)).manifests]

    async def names(self, files=None, **settings):
        return [body["metadata"]["name"] for body in await self.bodies(files, **settings)]

    async def data(self, files=None, **settings):
        """Of the only object."""
        [body] = await self.bodies(files, **settings)
        return body["data"]

    async def error(self, files=None, **settings):
        with pytest.raises(GitsyncError) as raised:
            await self.render(files, **settings)
        return str(raised.value)


def encoded(content):
    if isinstance(content, dict | list):
        content = "---\n".join(map(dump_yaml, content if isinstance(content, list) else [content]))
    return content.encode() if isinstance(content, str) else content


def config_map(name="settings", /, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def secret(name="login", /, **values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}


def deployment(name="web"):
    pod = {"containers": [{"name": "web", "image": "web:1"}]}
    spec = {"replicas": 1, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def chart(folder, data="colour: {{ .Values.colour }}", version="1.0.0", **settings):
    """A chart of one ConfigMap, both named after the folder."""
    name = folder.rpartition("/")[2]
    return {
        f"{folder}/Chart.yaml": {"apiVersion": "v2", "name": name, "version": version, **settings},
        f"{folder}/values.yaml": {"colour": "red"},
        f"{folder}/templates/map.yaml": (
            f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  {data}\n"
        ),
    }


def run(*argv, stdin=b"", cwd=None):
    done = subprocess.run(list(map(str, argv)), input=stdin, capture_output=True, cwd=cwd, timeout=60)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def kubectl_reads(data):
    """The objects as kubectl would send them. Removing a label that is not there needs no cluster."""
    text = run("kubectl", "label", "--local", "--filename=-", "--output=json", "absent-", stdin=data).decode()
    bodies = json.loads("[" + text.replace("\n}\n{", "\n},\n{") + "]", parse_int=_as_in_go)
    for body in bodies:
        if not body["metadata"]["labels"]:
            del body["metadata"]["labels"]
    return bodies


def _as_in_go(digits):
    return int(digits) if -(2**63) <= int(digits) < 2**63 else float(digits)


class FileServer(ThreadingHTTPServer):
    """Serves a folder on loopback. `requests` holds each path asked for, with its Authorization header."""

    def __init__(self, folder, tls=None):
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=folder))
        self.folder, self.requests, self.url = folder, [], f"http://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
            self.url = self.url.replace("http", "https")
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.requests.append((self.path, self.headers.get("Authorization")))

    def log_message(self, *_):
        pass
