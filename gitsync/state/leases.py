"""One Lease for each process: proof to others that it lives, and its own signal to stop writing."""

import asyncio
import math
import re
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from gitsync.model.errors import GitsyncError, StateError
from gitsync.model.objects import Json
from gitsync.state import layout
from gitsync.state.client import Conflict, StateClient

# Allowed between API servers' clocks, where a lease is judged by its timestamp alone.
CLOCK_SKEW_SECONDS = 3


class LeaseLost(StateError):
    def __init__(self) -> None:
        super().__init__(
            "this process lost its Lease, so it stopped writing. Check its link to the API server"
        )


def lease_body(client: StateClient, sort: str, suffix: str, holder: str, seconds: float) -> Json:
    now = datetime.fromtimestamp(client.api.server_time(), UTC)
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": layout.metadata(sort, suffix, client.namespace),
        "spec": {
            "holderIdentity": holder,
            "leaseDurationSeconds": math.ceil(seconds),
            "renewTime": now.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        },
    }


def is_overdue(lease: Json, server_time: float) -> bool:
    spec = lease.get("spec") or {}
    if not spec.get("renewTime"):
        return True
    # The server tells whole seconds. The fraction is each process's own, and would make verdicts flicker.
    age = math.floor(server_time) - datetime.fromisoformat(spec["renewTime"]).timestamp()
    return bool(age > spec.get("leaseDurationSeconds", 0) + CLOCK_SKEW_SECONDS)


def holder_of(lease: Json | None) -> str:
    return ((lease or {}).get("spec") or {}).get("holderIdentity") or ""


def is_daemon(lease: Json) -> bool:
    return bool(lease["metadata"]["name"].startswith(layout.name_of(layout.PROCESS, "daemon-")))


class ProcessLease:
    """Writing stops a third of the duration before anyone else may judge this process dead.

    After any lapse the process goes on under a new `holder`, so nothing it claimed before is still its own.
    """

    def __init__(self, client: StateClient, seconds: float, *, daemon: bool) -> None:
        host = re.sub("[^a-z0-9]+", "-", socket.gethostname().lower())[:50].strip("-")
        self._suffix = f"{'daemon' if daemon else 'command'}-{host}-{secrets.token_hex(4)}"
        self._client, self.seconds = client, seconds
        self._stored: Json | None = None
        self._term = 0
        self._notes: dict[str, str] = {}
        self._valid_until = 0.0
        self._renewer: asyncio.Task[None] | None = None
        self._lock = asyncio.Lock()

    @property
    def holder(self) -> str:
        return f"{layout.name_of(layout.PROCESS, self._suffix)}/{self._term}"

    @property
    def valid(self) -> bool:
        return time.monotonic() < self._valid_until

    async def acquire(self) -> None:
        async with self._lock:
            if not self.valid:
                await self._renew()
            self._renewer = self._renewer or asyncio.create_task(self._keep_renewing())

    async def note(self, annotation: str, text: str) -> None:
        """For whoever looks at this process from outside. Empty text takes it back."""
        if self._notes.get(annotation, "") != text:
            self._notes = {key: each for key, each in (self._notes | {annotation: text}).items() if each}
            with suppress(GitsyncError, TimeoutError):  # The next renewal carries it too.
                async with self._lock, asyncio.timeout(self.seconds / 4):
                    if self.valid:
                        await self._renew()

    def guard(self) -> Callable[[], None]:
        """A check that raises once the present term is over."""
        term = self._term

        def check() -> None:
            if self._term != term or not self.valid:
                raise LeaseLost

        return check

    async def close(self) -> None:
        self._valid_until = 0
        if self._renewer:
            self._renewer.cancel()
            with suppress(asyncio.CancelledError):
                await self._renewer
            with suppress(GitsyncError, TimeoutError):  # It lapses by itself.
                async with asyncio.timeout(3):
                    await self._client.delete(layout.name_of(layout.PROCESS, self._suffix))

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(self.seconds / 6)
            with suppress(GitsyncError, TimeoutError):
                async with self._lock, asyncio.timeout(self.seconds / 4):
                    await self._renew()

    async def _renew(self) -> None:
        try:
            await self._write()
        except Conflict:
            self._stored = await self._client.get(layout.name_of(layout.PROCESS, self._suffix), fresh=True)
            if holder_of(self._stored) != self.holder:
                self._valid_until = 0
            await self._write()

    async def _write(self) -> None:
        started, continuing = time.monotonic(), self.valid
        if not continuing:
            self._term += 1
        body = lease_body(self._client, layout.PROCESS, self._suffix, self.holder, self.seconds)
        body["metadata"]["annotations"] = self._notes
        self._stored = await self._client.swap(body, self._stored)
        if self.valid or not continuing:
            self._valid_until = started + self.seconds * 2 / 3


class Liveness:
    """Judges other processes by how long we have seen their Leases stand still."""

    def __init__(self, client: StateClient) -> None:
        self._client = client
        self._seen: dict[str, tuple[str, float]] = {}

    def is_fresh(self, lease: Json) -> bool:
        name, version = lease["metadata"]["name"], lease["metadata"]["resourceVersion"]
        if self._seen.get(name, ("", 0))[0] != version:
            self._seen[name] = (version, time.monotonic())
        unchanged_for = time.monotonic() - self._seen[name][1]
        duration = (lease.get("spec") or {}).get("leaseDurationSeconds", 0)
        return unchanged_for < duration and not is_overdue(lease, self._client.api.server_time())

    def forget_all_but(self, names: set[str]) -> None:
        self._seen = {name: seen for name, seen in self._seen.items() if name in names}

    async def is_alive(self, holder: str) -> bool:
        name = holder.partition("/")[0]
        # A watch that has fallen behind must not make a living process look dead.
        for fresh in (False, True):
            lease = self._client.cached(name) if not fresh else await self._client.get(name, fresh=True)
            if lease and holder_of(lease) == holder and self.is_fresh(lease):
                return True
        return False
