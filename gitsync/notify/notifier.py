"""Passes events to chat, Alertmanager, webhooks and Git hosts, without ever making the sender wait."""

import asyncio
from collections.abc import Callable, Sequence

from gitsync.config.notifications import Notification
from gitsync.model.events import Alert, Event, StageChanged, SyncFinished, SyncStarted
from gitsync.notify.alertmanager import Alertmanager
from gitsync.notify.discord import Discord
from gitsync.notify.lasting import Lasting
from gitsync.notify.receiver import Context, OnDelivery, Receiver
from gitsync.notify.slack import Slack
from gitsync.notify.statuses import CommitStatuses
from gitsync.notify.teams import Teams
from gitsync.notify.webhook import Webhook

_RECEIVERS: dict[str, Callable[[Notification, Context], Receiver]] = {
    "slack": Slack,
    "teams": Teams,
    "discord": Discord,
    "alertmanager": Alertmanager,
    "webhook": Webhook,
    "github": CommitStatuses,
    "gitlab": CommitStatuses,
    "gitea": CommitStatuses,
}


class Notifier:
    """A Listener. `on_delivery(type, "sent" | "failed" | "dropped")` is for metrics."""

    def __init__(
        self,
        notifications: Sequence[Notification],
        on_delivery: OnDelivery | None = None,
        dashboard: str = "",
        lasting: Lasting = dict,
    ) -> None:
        self._context = Context(on_delivery or (lambda _type, _result: None), dashboard, lasting)
        self._receivers: dict[str, Receiver] = {}  # by their settings
        self._retired: list[Receiver] = []
        self.reconfigure(notifications)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Alert | SyncStarted | SyncFinished | StageChanged):
            for receiver in self._receivers.values():
                receiver.offer(event)

    def reconfigure(self, notifications: Sequence[Notification]) -> None:
        """Unchanged receivers carry on. Removed ones still send what they have queued."""
        old = self._receivers
        self._receivers = {
            key: old.pop(key) if key in old else _RECEIVERS[settings.type](settings, self._context)
            for key, settings in {each.model_dump_json(): each for each in notifications}.items()
        }
        self._retired = [
            receiver
            for receiver in (*self._retired, *old.values())
            if receiver.worker and not receiver.worker.done()
        ]
        for receiver in self._retired:
            receiver.hurry()

    async def close(self, timeout: float = 5) -> None:
        """Sends what is queued, and drops what is left after `timeout` seconds."""
        self.reconfigure(())
        retired, self._retired = self._retired, []
        workers = [receiver.worker for receiver in retired if receiver.worker]
        if workers:
            await asyncio.wait(workers, timeout=timeout)
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
        for receiver in retired:
            receiver.drop(receiver.queued())
            await receiver.client.close()
