"""A sync tool at work, seen from outside: by /proc and by watches."""

import json
import os
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# The times in /proc/PID/stat, counted from after the program's name.
_OF_ALL, _OF_CHILDREN = slice(11, 15), slice(13, 15)


class Tool:
    def __init__(self, bench, namespace, pids):
        self.bench, self.namespace, self._cluster = bench, namespace, bench.cluster
        self._procs = [Path(f"/proc/{pid}") for pid in pids]

    def seconds_until_image(self, name, image, action, commit=None):
        """From the start of `action` until a watch tells that the Deployment has changed to this image."""
        version = self.bench.revision()  # The object's own may be too old to watch from.
        query = {"watch": "true", "fieldSelector": f"metadata.name={name}", "resourceVersion": version}
        with self._cluster.stream(self._cluster.path("Deployment", None, self.namespace), query) as events:
            if commit:  # Only now, or a poll could apply it before the watch begins.
                self.bench.repo.commit(commit)
            started, lines = time.monotonic(), events.iter_lines()
            action()
            for line in lines:
                if json.loads(line)["object"]["spec"]["template"]["spec"]["containers"][0]["image"] == image:
                    return time.monotonic() - started
        raise AssertionError(f"{name} never got {image}")

    def edit_by_hand(self, name):
        path = self._cluster.path("Deployment", name, self.namespace)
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
        """Its children's too, be they running or ended."""
        return self._total(_cpu_seconds)

    def cpu_seconds_of_ended_children(self):
        return sum(_cpu_seconds(proc, _OF_CHILDREN) for proc in self._procs)

    def until_quiet(self):
        used = -1
        while (now := self.cpu_seconds()) - used > 0.05:
            used = now
            time.sleep(0.5)

    @contextmanager
    def peak_with_children(self):
        """Yields a list that ends up holding MiB. A page that several processes share counts once."""
        peak, done = [0], threading.Event()

        def sample():
            while not done.wait(0.2):
                peak[0] = max(peak[0], self._total(_mebibytes))

        (sampler := threading.Thread(target=sample)).start()
        try:
            yield peak
        finally:
            done.set()
            sampler.join()

    def _total(self, measure):
        total, waiting = 0, [(proc, None) for proc in self._procs]
        for proc, parents_command in waiting:
            with suppress(OSError, IndexError):  # It has ended meanwhile.
                # Until a child has started its own program, it shows all of its parent's memory.
                if (command := (proc / "cmdline").read_bytes()) != parents_command:
                    total += measure(proc)
                    waiting += [(child, command) for child in children_of(proc)]
        return total


def children_of(proc):
    found = []
    for path in proc.glob("task/*/children"):
        with suppress(OSError):
            found += [Path("/proc", pid) for pid in path.read_text().split()]
    return found


def _cpu_seconds(proc, which=_OF_ALL):
    fields = (proc / "stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[which])) / TICKS_PER_SECOND


def _mebibytes(proc):
    return int((proc / "smaps_rollup").read_text().partition("Pss:")[2].split()[0]) / 1024
