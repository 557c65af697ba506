"""Acts on an app for the browser that has the key, with the user's own rights."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from gitsync.cluster.api import Api
from gitsync.dashboard.address import Address
from gitsync.dashboard.guard import refusal
from gitsync.dashboard.link import Link
from gitsync.dashboard.markup import macro
from gitsync.model.clock import now
from gitsync.model.errors import ClusterUnreachable, GitsyncError
from gitsync.model.objects import Json
from gitsync.model.redact import redact
from gitsync.operations.offers import Offer, Verb
from gitsync.operations.operation import Operation, user_of
from gitsync.operations.operator import Operator
from gitsync.state.client import StateForbidden
from gitsync.state.overview import Overview
from gitsync.state.views import AppView

M = TypeVar("M", bound=BaseModel)

PATIENCE_SECONDS = 15
MAX_SUSPENSION_SECONDS = 366 * 86400
_NO_KEY = "this browser may not act or read logs. Open the address that `gitsync ui` printed"
_CHANGED = "the app has changed since this was shown, so nothing was done. Look again"


class Outdated(GitsyncError):
    pass


class Asked(BaseModel):
    app: str
    state_namespace: str = Field(default="", alias="stateNamespace")


class _Action(Asked):
    verb: Verb
    stage: str = ""
    revision: str = ""
    seconds: float | None = Field(default=None, gt=0, le=MAX_SUSPENSION_SECONDS)
    reason: str = ""
    shown: str = ""  # the digest of what the person has confirmed


class Session:
    """The key goes in a header, which no other site can have sent. A cookie would reach every port."""

    def __init__(self, overview: Overview, link: Link, api: Api) -> None:
        self.key = secrets.token_urlsafe(24)
        self._overview, self._link, self._api = overview, link, api

    def is_key(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self.key.encode())

    async def who(self, request: web.Request) -> web.Response:
        if not self._is_allowed(request):
            return refusal(request, 403, _NO_KEY)
        return web.json_response({"user": await user_of(self._api)})

    def handler(
        self, model: type[M], answer: Callable[[M], Awaitable[Json]], seconds: float = PATIENCE_SECONDS
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            if not self._is_allowed(request):
                return refusal(request, 403, _NO_KEY)
            try:
                async with asyncio.timeout(seconds):
                    return web.json_response(await answer(model.model_validate_json(await request.read())))
            except ValidationError as error:
                return refusal(request, 400, f"the request is malformed: {error.errors()[0]['msg']}")
            except TimeoutError:
                return refusal(
                    request, 503, "the cluster does not answer. Look at the app before you try again"
                )
            except GitsyncError as error:
                codes = {StateForbidden: 403, ClusterUnreachable: 503, Outdated: 409}
                return refusal(request, codes.get(type(error), 422), redact(str(error)))

        return handle

    async def current(self, asked: Asked) -> AppView:
        if trouble := await self._link.confirmed():
            raise ClusterUnreachable(f"nothing was done: {trouble}")
        return Address(asked.app, asked.state_namespace).find(self._overview)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/ui/session", self.who),
            web.post("/api/ui/preview", self.handler(_Action, self._preview)),
            web.post("/api/ui/act", self.handler(_Action, self._act)),
        ]

    def _is_allowed(self, request: web.Request) -> bool:
        return self.is_key(request.headers.get("Authorization", "").removeprefix("Bearer "))

    async def _judged(self, asked: _Action) -> tuple[AppView, Operation]:
        by, view = await user_of(self._api), await self.current(asked)
        offer = Offer(asked.verb, asked.stage, asked.revision)
        return view, offer.judged(Operator(self._overview, view, by, now()), asked.seconds, asked.reason)

    async def _preview(self, asked: _Action) -> Json:
        _, operation = await self._judged(asked)
        return {"html": macro("dialogs.html", "preview", operation), "shown": operation.digest}

    async def _act(self, asked: _Action) -> Json:
        view, operation = await self._judged(asked)
        if asked.shown != operation.digest:
            raise Outdated(_CHANGED)
        await operation.carry_out(self._api, view.state_namespace)
        return {"done": redact(operation.done)}
