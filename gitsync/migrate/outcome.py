"""The configuration that an import builds up, and its text."""

from itertools import chain, count
from pathlib import Path

from gitsync.apps.declared.draft import UNKNOWN, Doubt, Draft
from gitsync.apps.declared.resource import Resource
from gitsync.config.load import parse_settings
from gitsync.config.names import DIR, as_dns_label
from gitsync.model.errors import UsageError
from gitsync.model.fields import format_path
from gitsync.model.objects import Json
from gitsync.model.redact import redact
from gitsync.model.yamltext import dump_yaml

_ALWAYS_CLOSED = {"kind": "deny", "schedule": "* * * * *", "duration": "24h"}
_HEADER = """\
# Made by `gitsync import`. Read the notes, then run `gitsync diff -c` on this file before the first sync.
"""


class Outcome:
    def __init__(self, resources: list[Resource]) -> None:
        self.resources = list(resources)
        self.settings: Json = {"version": 1, "listen": "0.0.0.0:9292"}
        self.drafts: dict[str, Draft] = {}

    def of_kind(self, *kinds: str) -> list[Resource]:
        return [resource for resource in self.resources if resource.id.kind in kinds]

    def add(self, draft: Draft) -> None:
        """Gives the app a name of its own. One that gitsync would refuse is left out, with the reason."""
        identity = draft.resource.id
        own = f"{identity.name}-{draft.part}" if draft.part > 1 else identity.name
        wanted = _valid_name(own)
        qualified = _valid_name(f"{identity.namespace}-{wanted}")
        numbered = (f"{wanted[:55]}-{number}" for number in count(2))
        name = next(each for each in chain([wanted, qualified], numbered) if each not in self.drafts)
        if not accepted(draft.resource, {"apps": [_entry(name, draft)]}):
            return
        if name != own:
            draft.resource.notes.append(f"its app is named {name}")
        self.drafts[name] = draft

    def notes(self) -> list[str]:
        lines = [line for resource in self.resources for line in resource.report()]
        doubts = (each for draft in self.drafts.values() for each in draft.doubts if each.text != UNKNOWN)
        lines += (f"{each.resource.label}: {_explained(each)}" for each in doubts)
        lines += (
            f"app {name}: {_parking_note(draft)}" for name, draft in self.drafts.items() if draft.doubts
        )
        return list(dict.fromkeys(map(_one_line, lines)))

    def text(self) -> str:
        parts = [_HEADER, *(f"# - {note}\n" for note in self.notes()), dump_yaml(self.settings), "apps:\n"]
        for name, draft in self.drafts.items():
            parts.append(f"# From {_one_line(draft.resource.label)}\n")
            if draft.doubts:
                parts.append(f"# {_one_line(_parking_note(draft))}\n")
            parts.append(dump_yaml([_entry(name, draft)]))
        text = "".join(parts)
        parse_settings(text.encode(), Path("the imported configuration"))
        return text


def accepted(resource: Resource, settings: Json) -> bool:
    """Whether gitsync would take these settings. If not, the resource is skipped with the reason."""
    try:
        parse_settings(dump_yaml(settings).encode(), Path("settings"))
    except UsageError as error:
        resource.skip("; ".join(line.partition(": ")[2] for line in str(error).splitlines()))
        return False
    return True


def _explained(doubt: Doubt) -> str:
    return ": ".join(filter(None, [format_path(doubt.path), doubt.text]))


def _valid_name(name: str) -> str:
    return name if DIR in name else as_dns_label(name)


def _entry(name: str, draft: Draft) -> Json:
    entry = {
        "name": name,
        **{key: value for key, value in draft.fields.items() if value is not None},
        "adopt": True,
    }
    if draft.doubts:
        entry["windows"] = [_ALWAYS_CLOSED, *entry.get("windows", ())]
    return entry


def _parking_note(draft: Draft) -> str:
    def named(doubt: Doubt) -> str:
        prefix = "" if doubt.resource is draft.resource else f"{doubt.resource.id.kind} "
        return prefix + format_path(doubt.path) if doubt.path else "what its notes name"

    doubts = ", ".join(dict.fromkeys(map(named, draft.doubts)))
    return f"parked by a window that never opens; settle {doubts}, then remove that window"


def _one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in redact(text)).split())
