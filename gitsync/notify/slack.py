"""Posts to Slack, through an incoming webhook or as a bot."""

import asyncio

import orjson

from gitsync.model.events import Alert
from gitsync.model.objects import Json, dig
from gitsync.notify import receiver
from gitsync.notify.http import Refused, Reply, Unavailable
from gitsync.notify.message import describe
from gitsync.notify.slack_message import payloads

API = "https://slack.com/api"

_PASSING = (
    "ratelimited",
    "rate_limited",
    "service_unavailable",
    "request_timeout",
    "fatal_error",
    "internal_error",
)
_TOO_LONG = "msg_blocks_too_long"
_NEXT_STEPS = {
    _TOO_LONG: "Run gitsync status for what it would have said.",
    "not_in_channel": "Invite the bot to the channel.",
    "channel_not_found": "Check channel, and invite the bot if it is private.",
    "is_archived": "Choose a channel that is not archived.",
    "missing_scope": "Give the bot the chat:write scope.",
}


class Slack(receiver.AlertReceiver):
    async def send(self, alerts: list[Alert]) -> None:
        waiting = payloads(describe(alerts, self.context.dashboard))
        while waiting:
            payload = waiting.pop(0)
            try:
                await self._post(payload)
            except Refused as error:
                blocks, half = payload["blocks"], len(payload["blocks"]) // 2
                if not (half and _TOO_LONG in str(error)):
                    raise
                waiting[:0] = (payload | {"blocks": part} for part in (blocks[:half], blocks[half:]))
            if waiting:
                await asyncio.sleep(receiver.MIN_GAP)

    async def _post(self, payload: Json) -> None:
        settings = self.settings
        if settings.token:
            url = f"{(settings.api_url or API).rstrip('/')}/chat.postMessage"
            body = orjson.dumps(payload | {"channel": settings.channel})
            await self.client.post(
                url, body, {"Authorization": f"Bearer {settings.token.read()}"}, _check_api
            )
        else:
            await self.client.post(self.url(), orjson.dumps(payload), {}, _check_webhook)


def _check_webhook(reply: Reply) -> None:
    reply.check("Check that the incoming webhook and its channel still exist.")


def _check_api(reply: Reply) -> None:
    """The API reports errors inside HTTP 200."""
    reply.check("Check apiUrl.")
    try:
        answer = orjson.loads(reply.text)
    except orjson.JSONDecodeError:
        raise Refused("the answer is not Slack's. Check apiUrl.") from None
    if dig(answer, "ok"):
        return
    error = str(dig(answer, "error"))[:100]
    if error in _PASSING:
        raise Unavailable(f"Slack said {error}. Check Slack's status.", reply.retry_after)
    raise Refused(f"Slack said {error}. {_NEXT_STEPS.get(error, 'Check the token.')}")
