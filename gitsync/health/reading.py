"""Reads fields that controllers wrote. Any of them may be missing or have the wrong type."""

from dataclasses import dataclass
from typing import Any

from gitsync.model.objects import Json, dig
from gitsync.model.redact import mask
from gitsync.model.status import Health, Verdict

MAX_QUOTE = 300
MAX_MESSAGE = 750
MAX_NAMES = 5


def mapping(value: Any, *keys: str) -> Json:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def entries(value: Any, *keys: str) -> list[Json]:
    found = dig(value, *keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def text(value: Any, *keys: str) -> str:
    found = dig(value, *keys)
    return found if isinstance(found, str) else ""


def number(value: Any, *keys: str) -> int | None:
    found = dig(value, *keys)
    if isinstance(found, str) and found.isdecimal() and len(found) < 20:
        return int(found)
    return found if type(found) is int else None


def count(value: Any, *keys: str) -> int:
    """Kubernetes leaves out a count that is zero."""
    return number(value, *keys) or 0


def type_of(body: Json) -> tuple[str, str]:
    return text(body, "apiVersion").rpartition("/")[0], text(body, "kind")


def quote(said: str, limit: int = MAX_QUOTE) -> str:
    """One short line. Secrets go first: once cut or rewrapped they could no longer be recognised."""
    line = " ".join(mask(said).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
    return ", ".join(names[:MAX_NAMES]) + more


def because(summary: str, detail: str) -> str:
    detail = quote(detail).rstrip(".")
    return f"{summary}: {detail}" if detail else summary


@dataclass(frozen=True, slots=True)
class Condition:
    type: str
    status: str
    reason: str = ""
    message: str = ""
    generation: int | None = None
    severity: str = ""

    @property
    def true(self) -> bool:
        return self.status == "True"

    @property
    def false(self) -> bool:
        return self.status == "False"

    @property
    def detail(self) -> str:
        return self.message or self.reason

    def __str__(self) -> str:
        reason = f" ({self.reason})" if self.reason and self.reason != self.type else ""
        return because(f"{self.type} is {self.status or 'reported'}{reason}", self.message)


def conditions(holder: Any) -> dict[str, Condition]:
    """The conditions in `holder`, by type. Where a type repeats, the list is a history: the last counts."""
    items = entries(holder, "conditions") or [
        {"type": name, **item}
        for name, item in mapping(holder, "conditions").items()
        if isinstance(item, dict)
    ]
    found = (_condition(item) for item in items if text(item, "type"))
    return {condition.type: condition for condition in found}


def _condition(item: Json) -> Condition:
    status = item.get("status")
    return Condition(
        item["type"],
        str(status).capitalize() if isinstance(status, str | bool) else "",
        text(item, "reason"),
        text(item, "message"),
        number(item, "observedGeneration") or None,
        text(item, "severity"),
    )


def healthy(message: str = "") -> Verdict:
    return Verdict(Health.HEALTHY, message)


def progressing(message: str) -> Verdict:
    return Verdict(Health.PROGRESSING, message)


def degraded(message: str, *, final: bool = False) -> Verdict:
    return Verdict(Health.DEGRADED, message, final)


def suspended(message: str) -> Verdict:
    return Verdict(Health.SUSPENDED, message)
