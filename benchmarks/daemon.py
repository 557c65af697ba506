"""A real daemon, seen from outside: by its port and its log."""

import hmac
import json
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.bench import GITSYNC
from benchmarks.tool import Tool, children_of
from tests.support.waiting import eventually

SECRET = "a secret for benchmarks"


@contextmanager
def daemon(bench, namespace, *apps, **more):
    settings = more | {
        "version": 1,
        "stateNamespace": namespace,
        "listen": "127.0.0.1:0",
        "webhook": {"secret": {"env": "WEBHOOK_SECRET"}},
        "apps": [
            {"repo": bench.repo.url, "ref": "main", "namespace": namespace, "timeout": "30m"} | app
            for app in apps
        ],
    }
    config, log = bench.folder / namespace / "gitsync.yaml", bench.folder / f"{namespace}.log"
    config.parent.mkdir(exist_ok=True)
    config.write_text(json.dumps(settings))
    env = bench.environment(namespace) | {"WEBHOOK_SECRET": SECRET}
    with log.open("w") as output:
        process = subprocess.Popen([GITSYNC, "run", "-c", config], env=env, stderr=output)
    try:
        address = eventually(lambda: log.read_text().partition("listening on ")[2].partition('"')[0], 60)
        with httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as http:
            yield Daemon(bench, namespace, process.pid, http, log)
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(60)


class Daemon(Tool):
    def __init__(self, bench, namespace, pid, http, log):
        super().__init__(bench, namespace, [pid])
        self.log = log
        self._proc, self._http = Path(f"/proc/{pid}"), http

    def webhook(self):
        body = json.dumps(
            {"ref": "refs/heads/main", "repository": {"clone_url": self.bench.repo.url}}
        ).encode()
        signature = "sha256=" + hmac.new(SECRET.encode(), body, "sha256").hexdigest()
        headers = {
            "X-GitHub-Event": "push",
            "X-Hub-Signature-256": signature,
            "Content-Type": "application/json",
        }
        assert self._http.post("/webhook", content=body, headers=headers).status_code == 202

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self._http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def until_healthy(self, apps):
        eventually(lambda: self.log.read_bytes().count(b'"outcome":"healthy"') >= apps, 1200)

    def mebibytes(self, which="VmHWM"):
        return int((self._proc / "status").read_text().partition(f"{which}:")[2].split()[0]) / 1024

    def footprint(self):
        files = (path for path in self.bench.cache_of(self.namespace).rglob("*") if path.is_file())
        return {
            "MiB": round(self.mebibytes("VmRSS")),
            "descriptors": len(list((self._proc / "fd").iterdir())),
            "children": len(children_of(self._proc)),
            "KiB on disk": sum(path.stat().st_size for path in files) // 1024,
        }
