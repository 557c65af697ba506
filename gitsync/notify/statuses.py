"""Shows each app's progress on its commit, at the Git host."""

import re
from typing import NamedTuple

import orjson

from gitsync.config.names import fleet_of
from gitsync.config.notifications import Notification
from gitsync.model.events import Event, StageChanged, SyncFinished, SyncStarted
from gitsync.model.redact import redact
from gitsync.model.status import Outcome
from gitsync.notify.http import Reply, Unavailable
from gitsync.notify.links import page_of
from gitsync.notify.receiver import MAX_QUEUED, Context, Receiver
from gitsync.notify.status_hosts import HOSTS, State, statuses_url

MAX_DESCRIPTION = 140
# GitLab refuses a status with a longer one.
MAX_TARGET_URL = 255

_OUTCOMES: dict[Outcome, tuple[State, str]] = {
    Outcome.RUNNING: ("running", "Syncing"),
    Outcome.HEALTHY: ("success", "Synced and healthy"),
    Outcome.APPLIED: ("success", "Applied; readiness was not awaited"),
    Outcome.FAILED: ("failure", "Failed"),
    Outcome.HELD: ("held", "Held"),
    Outcome.SUPERSEDED: ("superseded", "A newer commit took over before this one was ready"),
}
# GitHub refuses characters of four bytes in a description.
_UNSUPPORTED = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")


class _Status(NamedTuple):
    url: str  # names the repository and the commit
    state: State
    description: str


class CommitStatuses(Receiver):
    def __init__(self, settings: Notification, context: Context) -> None:
        super().__init__(settings, context)
        self._host = HOSTS[settings.type]
        self._latest: dict[str, _Status] = {}
        self._pending: dict[tuple[str, str], bool] = {}  # by stage and URL
        # By app and URL, so that a status which is already out of date is never sent.
        self._waiting: dict[tuple[str, str], _Status] = {}

    def offer(self, event: Event) -> None:
        if not (
            isinstance(event, SyncStarted | SyncFinished | StageChanged)
            and self.hears_of(event.app, fleet_of(event.app))
        ):
            return
        is_commit = re.fullmatch("[0-9a-f]{40}", event.commit.revision)
        if not (is_commit and (url := statuses_url(self.settings, event.repo))):
            return
        status = _Status(f"{url}/{event.commit.revision}", *_describe(event))
        if isinstance(event, StageChanged):
            self._offer_stage(f"{event.app}/{event.stage}", status, event.outcome)
            return
        latest = self._latest.get(event.app)
        if not _is_news(status, latest, event):
            return
        if latest and latest.url != status.url and latest.state in ("running", "held"):
            self._queue(event.app, _Status(latest.url, *_OUTCOMES[Outcome.SUPERSEDED]))
        self._latest[event.app] = status
        self._queue(event.app, status)

    def _offer_stage(self, context: str, status: _Status, outcome: Outcome) -> None:
        """Several commits may be on their way to one stage. Most in a monorepo are nothing to it."""
        was_pending = self._pending.pop((context, status.url), False)
        if status.state in ("running", "held"):
            self._pending[context, status.url] = True
            if len(self._pending) > MAX_QUEUED:
                del self._pending[next(iter(self._pending))]
        if was_pending or outcome not in (Outcome.APPLIED, Outcome.SUPERSEDED):
            self._queue(context, status)

    def _queue(self, app: str, status: _Status) -> None:
        self._waiting[app, status.url] = status
        if len(self._waiting) > MAX_QUEUED:
            del self._waiting[next(iter(self._waiting))]
            self.drop()
        self.start()

    def queued(self) -> int:
        return len(self._waiting)

    async def send_next(self) -> None:
        app, url = next(iter(self._waiting))
        status = self._waiting.pop((app, url))
        if not await self.deliver(self._send(app, status)) and self._latest.get(app) is status:
            # Unlike any real status, so the app's next result is sent even if it is the same.
            self._latest[app] = status._replace(description="")

    async def _send(self, app: str, status: _Status) -> None:
        assert self.settings.token
        host = self._host
        body = {
            "state": host.states[status.state],
            "context": f"gitsync/{app}",
            "description": status.description,
        }
        # A stage, APP/STAGE, is on its app's page.
        if 0 < len(page := page_of(self.context.dashboard, app.partition("/")[0])) <= MAX_TARGET_URL:
            body["target_url"] = page
        headers = {host.token_header: host.token_prefix + self.settings.token.read()}
        await self.client.post(status.url, orjson.dumps(body), headers, _check)


def _describe(event: SyncStarted | SyncFinished | StageChanged) -> tuple[State, str]:
    if isinstance(event, SyncStarted):
        return _OUTCOMES[Outcome.RUNNING]
    state, text = _OUTCOMES[event.outcome]
    if isinstance(event, StageChanged):
        text = event.message
    elif state in ("failure", "held") and event.message:
        text = f"{text}: {event.message}"
    text = _UNSUPPORTED.sub("?", " ".join(redact(text).split()))
    return state, text if len(text) <= MAX_DESCRIPTION else text[: MAX_DESCRIPTION - 3] + "..."


def _is_news(status: _Status, latest: _Status | None, event: SyncStarted | SyncFinished) -> bool:
    same_commit = latest is not None and latest.url == status.url
    if status.state == "superseded":
        return latest is not None and same_commit and latest.state in ("running", "held")
    if latest is None:
        return True
    if same_commit:
        # Retries and drift repairs do not reopen a result: hosts limit the statuses on one commit.
        if status.state == "running":
            return latest.state == "superseded"
        return status != latest
    # In a monorepo most commits leave most apps alone.
    untouched = isinstance(event, SyncFinished) and not any(event.written.values())
    return not (untouched and status.state == latest.state == "success")


def _check(reply: Reply) -> None:
    # Both are GitLab's: the same state twice, and two updates at once.
    if reply.status == 400 and "Cannot transition status" in reply.text:
        return
    if reply.status == 409:
        raise Unavailable(f"{reply}. Check what else updates this commit's statuses.")
    reply.check("Check apiUrl, and that the token may write this repository's commit statuses.")
