"""What people ask of an app. Kept apart from its record: the right to ask is no right to forge it."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from math import inf
from typing import Any, Literal

from pydantic import AwareDatetime, Field

from gitsync.config.names import fleet_of
from gitsync.model.objects import Json
from gitsync.state import layout
from gitsync.state.client import StateClient
from gitsync.state.record import Stored


class Trigger(Stored):
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    rerun: bool = False  # run failed Jobs and hooks again, and those that vanished unseen
    regenerate: bool = False  # draw anew the generated values that hold the app
    render: str = ""  # for an app that syncs only when asked: the one revision that may come in
    by: str = Field(default="", max_length=500)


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
    by: str = Field(default="", max_length=500)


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


class Promotion(Stored):
    """Moves one stage to one revision, once. `resume` names none: it ends the hold after a rollback."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    how: Literal["approved", "hotfix", "rollback", "resume"] = "approved"
    candidate: int = 0
    revision: str = ""
    by: str = Field(default="", max_length=500)


Sort = Literal["trigger", "suspend", "approve", "pin", "resume", "adopt", "promote"]
_MODELS: dict[Sort, type[Stored]] = {
    "trigger": Trigger,
    "suspend": Suspension,
    "approve": Approval,
    "pin": Pin,
    "resume": Resumption,
    "adopt": Adoption,
    "promote": Promotion,
}


@dataclass(frozen=True)
class Requests:
    trigger: Trigger | None = None
    suspend: Suspension | None = None
    approve: Approval | None = None
    pin: Pin | None = None
    resume: Resumption | None = None
    adopt: Adoption | None = None
    promote: Promotion | None = None
    suspended_as: str = ""  # where the suspension is its fleet's or its stage's: the arguments that name that

    def suspension(self, now: datetime) -> Suspension | None:
        return self.suspend if self.suspend and self.suspend.in_force(now) else None


def decode_requests(body: Json | None, stage: str = "") -> Requests:
    data = layout.data_of(body) if body else {}
    found: dict[str, Any] = {}
    for sort, model in _MODELS.items():
        # Anyone who may ask can write nonsense here; it must not stop the app.
        with suppress(KeyError, ValueError):
            found[sort] = model.model_validate_json(data[_key(sort, stage)])
    return Requests(**found)


def of_stage(fleets: Json | None, stage: str) -> Requests:
    """From the requests to a fleet. Its own suspension covers each stage."""
    name = layout.sort_of(fleets["metadata"]["name"])[1] if fleets else ""
    own = replace(decode_requests(fleets, stage), suspended_as=f"{name} --stage {stage}" if stage else name)
    return _suspended_by(own, replace(decode_requests(fleets), suspended_as=name))


def of_target(own: Json | None, fleets: Json | None, stage: str) -> Requests:
    return _suspended_by(decode_requests(own), of_stage(fleets, stage)) if fleets else decode_requests(own)


def _suspended_by(own: Requests, above: Requests) -> Requests:
    def end(requests: Requests) -> float:
        suspension = requests.suspend
        return -inf if suspension is None else suspension.until.timestamp() if suspension.until else inf

    return (
        replace(own, suspend=above.suspend, suspended_as=above.suspended_as) if end(above) > end(own) else own
    )


def cached_requests(
    client: StateClient, app: str, stage: str | None, namespace: str | None = None
) -> Requests:
    """`stage` is None unless the app is a target of a fleet."""
    own, fleets = (
        client.cached(layout.name_of(layout.REQUESTS, each), namespace) for each in (app, fleet_of(app))
    )
    return of_target(own, None if stage is None else fleets, stage or "")


async def read_requests(client: StateClient, app: str, stage: str | None = None) -> Requests:
    fleets = None if stage is None else await client.get(layout.name_of(layout.REQUESTS, fleet_of(app)))
    return of_target(await client.get(layout.name_of(layout.REQUESTS, app)), fleets, stage or "")


async def put_request(
    client: StateClient, app: str, sort: Sort, request: Stored | None, stage: str = ""
) -> None:
    """None withdraws the request."""
    await read_requests(client, app)  # Refuses a newer format.
    # Emptied, as leaving the key out would keep one that an editor or a restored backup owns.
    data = {(key := _key(sort, stage)): request.model_dump_json(by_alias=True) if request else ""}
    await client.apply(layout.config_map(layout.REQUESTS, app, client.namespace, data), f"gitsync-{key}")


def _key(sort: Sort, stage: str) -> str:
    return f"{sort}.{stage}" if stage else sort
