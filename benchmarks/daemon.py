"""A real daemon, seen from outside: by its port, by /proc and by watches."""

import hmac
import json
import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.bench import GITSYNC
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


class Daemon:
    def __init__(self, bench, namespace, pid, http, log):
        self.log = log
        self._bench, self._cluster, self._namespace = bench, bench.cluster, namespace
        self._proc, self._http = Path(f"/proc/{pid}"), http

    def webhook(self):
        body = json.dumps(
            {"ref": "refs/heads/main", "repository": {"clone_url": self._bench.repo.url}}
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

    def seconds_until_image(self, name, image, action, commit=None):
        """From the start of `action` until a watch tells that the Deployment has changed to this image."""
        version = self._bench.revision()  # The object's own may be too old to watch from.
        query = {"watch": "true", "fieldSelector": f"metadata.name={name}", "resourceVersion": version}
        with self._cluster.stream(self._cluster.path("Deployment", None, self._namespace), query) as events:
            if commit:  # Only now, or a poll could apply it before the watch begins.
                self._bench.repo.commit(commit)
            started, lines = time.monotonic(), events.iter_lines()
            action()
            for line in lines:
                if json.loads(line)["object"]["spec"]["template"]["spec"]["containers"][0]["image"] == image:
                    return time.monotonic() - started
        raise AssertionError(f"{name} never got {image}")

    def edit_by_hand(self, name):
        path = self._cluster.path("Deployment", name, self._namespace)
        edit = [
            {
                "op": "replace",
                "path": "/spec/template/spec/containers/0/image",
                "value": "example.com/by-hand",
            }
        ]
        headers = {"Content-Type": "application/json-patch+json"}
        self._cluster.request(
            "PATCH", path, json=edit, params={"fieldManager": "kubectl-edit"}, headers=headers
        )

    def cpu_seconds(self):
        """Its children's too."""
        fields = (self._proc / "stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    def mebibytes(self, which="VmHWM"):
        return int((self._proc / "status").read_text().partition(f"{which}:")[2].split()[0]) / 1024

    @contextmanager
    def peak_with_children(self):
        """Yields a list that ends up holding MiB. A page that several processes share counts once."""
        peak, done = [0], threading.Event()

        def of(proc):
            with suppress(OSError, IndexError):
                own = int((proc / "smaps_rollup").read_text().partition("Pss:")[2].split()[0]) / 1024
                children = (pid for path in proc.glob("task/*/children") for pid in path.read_text().split())
                return own + sum(of(Path("/proc", pid)) for pid in children)
            return 0

        def sample():
            while not done.wait(0.1):
                peak[0] = max(peak[0], of(self._proc))

        (sampler := threading.Thread(target=sample)).start()
        try:
            yield peak
        finally:
            done.set()
            sampler.join()

    def footprint(self):
        files = (path for path in self._bench.cache_of(self._namespace).rglob("*") if path.is_file())
        return {
            "MiB": round(self.mebibytes("VmRSS")),
            "descriptors": len(list((self._proc / "fd").iterdir())),
            "children": sum(len(path.read_text().split()) for path in self._proc.glob("task/*/children")),
            "KiB on disk": sum(path.stat().st_size for path in files) // 1024,
        }
