"""The API server's refusals."""

import orjson

from gitsync.model.errors import GitsyncError
from gitsync.model.objects import Json, dig


class ApiError(GitsyncError):
    """Its text is the server's own, and may quote a secret: pass it through `mask`."""

    def __init__(self, code: int, status: Json, retry_after: float = 0) -> None:
        self.code = code
        self.reason = str(status.get("reason") or "")
        self.message = str(status.get("message") or f"the API server answered {code}")
        self.details: Json = status.get("details") or {}
        self.retry_after = retry_after
        super().__init__(self.message)

    @classmethod
    def from_reply(cls, code: int, content: bytes, retry_after: str) -> "ApiError":
        try:
            status = orjson.loads(content)
        except orjson.JSONDecodeError:
            status = None
        if not isinstance(status, dict):
            status = {"message": content[:300].decode(errors="replace").strip()}
        return cls(code, status, float(retry_after) if retry_after.isdecimal() else 0)

    @property
    def causes(self) -> list[Json]:
        return dig(self.details, "causes") or []

    @property
    def breaks_schema(self) -> bool:
        """An unknown field or a wrong type. The server reports these as its own fault, with a 500."""
        wordings = ("failed to create typed patch object", "failed to convert new object")
        return any(words in self.message for words in wordings)

    @property
    def repeats_a_key(self) -> bool:
        """Only server-side apply minds two list items with one key."""
        return self.breaks_schema and "duplicate entries" in self.message

    @property
    def webhook_down(self) -> bool:
        return "failed calling webhook" in self.message

    @property
    def denied_by_policy(self) -> bool:
        return "denied the request" in self.message or "denied request" in self.message

    @property
    def transient(self) -> bool:
        """The server is busy or broken; the request itself may be fine."""
        return self.code == 429 or (self.code >= 500 and not self.breaks_schema and not self.denied_by_policy)
