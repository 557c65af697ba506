"""Posts alerts as signed JSON to any address."""

import asyncio
import hmac
import uuid
from datetime import UTC, datetime

import orjson

from gitsync.model.changes import Change
from gitsync.model.events import Alert
from gitsync.model.objects import Json
from gitsync.model.redact import redact
from gitsync.notify.links import page_of
from gitsync.notify.receiver import AlertReceiver

SIGNATURE_HEADER = "X-Gitsync-Signature-256"
MAX_LISTED = 50
MAX_TEXT = 2000


class Webhook(AlertReceiver):
    batch_size = 200

    async def send(self, alerts: list[Alert]) -> None:
        # Redacting a full batch takes too long for the event loop.
        listed = await asyncio.to_thread(lambda: [_alert(alert, self.context.dashboard) for alert in alerts])
        payload = {"id": uuid.uuid4(), "sentAt": datetime.now(UTC), "alerts": listed}
        body, headers = orjson.dumps(payload, option=orjson.OPT_UTC_Z), {}
        if secret := self.settings.secret:
            headers[SIGNATURE_HEADER] = "sha256=" + hmac.digest(secret.read().encode(), body, "sha256").hex()
        await self.client.post(self.url(), body, headers, lambda reply: reply.check("Check url and secret."))


def _alert(alert: Alert, dashboard: str) -> Json:
    commit = alert.commit
    return {
        "event": alert.kind,
        "at": alert.at.astimezone(UTC),
        **_texts(app=alert.app, repo=alert.repo, message=alert.message),
        "url": page_of(dashboard, alert.app) or None,
        "parents": alert.parents,
        "commit": _texts(revision=commit.revision, author=commit.author, subject=commit.subject),
        "changes": [_change(change) for change in alert.changes[:MAX_LISTED]],
        "causes": [_texts(**name._asdict(), cause=cause) for name, cause in alert.causes[:MAX_LISTED]],
        "objects": len(alert.changes) + len(alert.causes),
    }


def _change(change: Change) -> Json:
    fields = [
        _texts(path=field.path, live=field.old, wanted=field.new, manager=field.manager)
        for field in change.fields[:MAX_LISTED]
    ]
    return _texts(**change.object._asdict()) | {"action": change.action, "fields": fields}


def _texts(**values: str | None) -> Json:
    return {
        key: text and redact(text)[:MAX_TEXT].encode(errors="replace").decode()
        for key, text in values.items()
    }
