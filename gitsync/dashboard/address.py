"""What a request asks to see."""

from typing import NamedTuple

from aiohttp import web
from yarl import URL

from gitsync.model.errors import UsageError
from gitsync.state.overview import Overview
from gitsync.state.views import AppView

MAX_SEARCH_LENGTH = 300


class Address(NamedTuple):
    app: str = ""  # empty for the list of apps
    state_namespace: str = ""  # needed only where two namespaces record the same name
    search: str = ""
    page: int = 1

    @classmethod
    def of(cls, request: web.Request) -> "Address":
        if "app" not in request.match_info:
            return cls()  # The browser searches that list by itself.
        page = request.query.get("page", "")
        return cls(
            request.match_info["app"],
            request.query.get("stateNamespace", ""),
            request.query.get("q", "")[:MAX_SEARCH_LENGTH],
            int(page) if page.isdecimal() and len(page) < 10 else 1,
        )

    @property
    def url(self) -> str:
        query = {"stateNamespace": self.state_namespace, "q": self.search, "page": self.page}
        given = {key: str(value) for key, value in query.items() if value not in ("", 1)}
        return str((URL("/apps") / self.app).with_query(given))

    def find(self, overview: Overview) -> AppView:
        """Raises UsageError, with the line to show."""
        if self.state_namespace:
            if view := overview.find(self.app, self.state_namespace):
                return view
            raise UsageError(f"there is no app named {self.app} in namespace {self.state_namespace}")
        return overview.app(self.app)
