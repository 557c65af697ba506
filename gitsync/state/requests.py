"""What people ask of an app. Kept apart from its record: the right to ask is no right to forge it."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import AwareDatetime, Field

from gitsync.model.objects import Json
from gitsync.state import layout
from gitsync.state.client import StateClient
from gitsync.state.record import Stored


class Trigger(Stored):
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    rerun: bool = False  # run failed Jobs and hooks again, and those that vanished unseen
    regenerate: bool = False  # draw anew the generated values that hold the app


class Suspension(Stored):
    since: AwareDatetime
    until: AwareDatetime | None = None
    reason: str = Field(default="", max_length=500)
    by: str = Field(default="", max_length=500)

    def in_force(self, now: datetime) -> bool:
        return self.until is None or now < self.until

    def describe(self) -> str:
        text = "suspended" + (f" by {self.by}" if self.by else "")
        text += f" until {self.until:%Y-%m-%d %H:%M %Z}" if self.until else ""
        return text + (f": {self.reason}" if self.reason else "")


class Approval(Stored):
    hold: str  # a Hold's id


class Pin(Stored):
    revision: str  # honoured only if it is in the app's history
    render: str = ""  # which of that commit's revisions
    by: str = Field(default="", max_length=500)


class Resumption(Stored):
    """Lifts the automatic pin that this commit's failure set."""

    failed_revision: str


class Adoption(Stored):
    """Hands an app over from the tool that managed it, or back."""

    back: bool = False
    by: str = Field(default="", max_length=500)


Sort = Literal["trigger", "suspend", "approve", "pin", "resume", "adopt"]
_MODELS: dict[Sort, type[Stored]] = {
    "trigger": Trigger,
    "suspend": Suspension,
    "approve": Approval,
    "pin": Pin,
    "resume": Resumption,
    "adopt": Adoption,
}


@dataclass(frozen=True)
class Requests:
    trigger: Trigger | None = None
    suspend: Suspension | None = None
    approve: Approval | None = None
    pin: Pin | None = None
    resume: Resumption | None = None
    adopt: Adoption | None = None

    def suspension(self, now: datetime) -> Suspension | None:
        return self.suspend if self.suspend and self.suspend.in_force(now) else None


def decode_requests(body: Json | None) -> Requests:
    data = layout.data_of(body) if body else {}
    found: dict[str, Any] = {}
    for sort, model in _MODELS.items():
        # Anyone who may ask can write nonsense here; it must not stop the app.
        with suppress(KeyError, ValueError):
            found[sort] = model.model_validate_json(data[sort])
    return Requests(**found)


async def read_requests(client: StateClient, app: str) -> Requests:
    return decode_requests(await client.get(layout.name_of(layout.REQUESTS, app)))


async def put_request(client: StateClient, app: str, sort: Sort, request: Stored | None) -> None:
    """None withdraws the request."""
    await read_requests(client, app)  # Refuses a newer format.
    # Emptied, as leaving the key out would keep one that an editor or a restored backup owns.
    data = {str(sort): request.model_dump_json(by_alias=True) if request else ""}
    await client.apply(layout.config_map(layout.REQUESTS, app, client.namespace, data), f"gitsync-{sort}")
