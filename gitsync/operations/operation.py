"""A request, judged against the app's state and ready to be written."""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import CONFIG_MAPS
from gitsync.cluster.errors import ApiError
from gitsync.model.objects import dig
from gitsync.state.client import StateClient
from gitsync.state.record import Stored, Waiting
from gitsync.state.requests import Sort, put_request

AT_ONCE = 20
# They differ each time that the same thing is asked.
_OF_THE_MOMENT = {"id", "since", "until", "by", "reason"}


class Write(NamedTuple):
    app: str
    sort: Sort
    request: Stored | None  # None withdraws it
    stage: str = ""


@dataclass(frozen=True)
class Operation:
    will: str  # what a person is shown before they confirm
    done: str
    writes: Sequence[Write] = ()
    notes: Sequence[str] = ()
    rests_on: object = None  # what else was shown, such as the revision that is rolled back
    lets_in: Sequence[Waiting] = ()

    @property
    def digest(self) -> str:
        """It changes with the revision or the set of objects that the request is about."""
        writes = [each._replace(request=None) for each in self.writes]
        requests = [each.request.model_dump(exclude=_OF_THE_MOMENT) for each in self.writes if each.request]
        return hashlib.sha256(
            repr(
                (writes, requests, self.rests_on, [each.render or each.error for each in self.lets_in])
            ).encode()
        ).hexdigest()[:20]

    async def carry_out(self, api: Api, state_namespace: str) -> None:
        client = StateClient(api, CONFIG_MAPS, state_namespace)
        # The order matters from one sort to the next, and within a handover.
        for sort, writes in groupby(self.writes, lambda each: each.sort):
            todo, size = list(writes), 1 if sort == "adopt" else AT_ONCE
            for start in range(0, len(todo), size):
                await asyncio.gather(*(put_request(client, *each) for each in todo[start : start + size]))


async def user_of(api: Api) -> str:
    """Who the cluster takes us for; empty where it will not say."""
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    try:
        reply = await api.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    except ApiError:
        return ""
    return str(dig(reply.body, "status", "userInfo", "username") or "")[:500]
