"""The configuration that an import builds up, and its text."""

from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Any

from gitsync.config.load import parse_settings
from gitsync.config.names import DIR, SECRETS_DIR, as_dns_label
from gitsync.migrate.resource import Part, Resource
from gitsync.model.errors import UsageError
from gitsync.model.fields import format_path
from gitsync.model.objects import Json
from gitsync.model.redact import redact
from gitsync.model.yamltext import dump_yaml

_ALWAYS_CLOSED = {"kind": "deny", "schedule": "* * * * *", "duration": "24h"}
_HEADER = """\
# Made by `gitsync import`. Read the notes, then run `gitsync diff -c` on this file before the first sync.
"""


@dataclass
class Draft:
    """One app on its way into the configuration."""

    resource: Resource
    fields: Json = field(default_factory=dict)
    name: str = ""
    sources: list[Resource] = field(default_factory=list)
    # Why syncing it as imported could do harm.
    doubts: list[str] = field(default_factory=list)

    def set(self, **fields: Any) -> None:
        """Leaves out what is empty."""
        self.fields |= {key: value for key, value in fields.items() if value not in (None, "", [], {})}

    def add(self, key: str, items: list[Any]) -> None:
        self.set(**{key: [*self.fields.get(key, ()), *items]})

    def doubt(self, part: Part, key: str, text: str) -> None:
        part.explain(key, text)
        part.resource.read.add(part.at(key).path)
        self.doubts.append(format_path(part.at(key).path))

    def doubt_unread(self, resource: Resource, harmless: tuple[str, ...]) -> None:
        """A setting that is not known to be harmless may change what is applied."""
        prefix = "" if resource is self.resource else f"{resource.id.kind} "
        self.doubts += (prefix + format_path(path) for path in resource.unread(harmless))


class Outcome:
    def __init__(self, resources: list[Resource]) -> None:
        self.resources = list(resources)
        self.settings: Json = {"version": 1, "listen": "0.0.0.0:9292"}
        self.drafts: dict[str, Draft] = {}
        self._by_name = {(each.id.kind, each.id.namespace, each.id.name): each for each in resources}

    def of_kind(self, *kinds: str) -> list[Resource]:
        return [resource for resource in self.resources if resource.id.kind in kinds]

    def find(self, kind: str, namespace: str, name: str) -> Resource | None:
        return self._by_name.get((kind, namespace, name))

    def add(self, draft: Draft, name: str = "") -> None:
        """Gives the app a name of its own. One that gitsync would refuse is left out, with the reason."""
        identity = draft.resource.id
        draft.doubts += draft.resource.doubts
        wanted = _valid_name(name or identity.name)
        qualified = _valid_name(f"{identity.namespace}-{wanted}")
        numbered = (f"{wanted[:55]}-{number}" for number in count(2))
        draft.name = next(each for each in chain([wanted, qualified], numbered) if each not in self.drafts)
        if not accepted(draft.resource, {"apps": [_entry(draft)]}):
            return
        if draft.name != (name or identity.name):
            draft.resource.notes.append(f"its app is named {draft.name}")
        self.drafts[draft.name] = draft

    def notes(self) -> list[str]:
        lines = [line for resource in self.resources for line in resource.report()]
        lines += (
            f"app {name}: {_parking_note(draft)}" for name, draft in self.drafts.items() if draft.doubts
        )
        return list(dict.fromkeys(map(_one_line, lines)))

    def text(self) -> str:
        parts = [_HEADER, *(f"# - {note}\n" for note in self.notes()), dump_yaml(self.settings), "apps:\n"]
        for draft in self.drafts.values():
            parts.append(f"# From {_one_line(draft.resource.label)}\n")
            if draft.doubts:
                parts.append(f"# {_one_line(_parking_note(draft))}\n")
            parts.append(dump_yaml([_entry(draft)]))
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


def secret_file(part: Part, reference: str, key: str) -> str:
    """Where gitsync will look for one key of the Secret that `reference` names. Secrets are never read."""
    namespace, name = part.resource.id.namespace, part.take(f"{reference}.name", "")
    file = f"{namespace}.{name}.{key}"
    part.explain(reference, f"copy {key} from Secret {namespace}/{name} to {file} in Secret gitsync-secrets")
    return f"{SECRETS_DIR}/{file}"


def _valid_name(name: str) -> str:
    return name if DIR in name else as_dns_label(name)


def _entry(draft: Draft) -> Json:
    entry = {"name": draft.name, **draft.fields, "adopt": True}
    if draft.doubts:
        entry["windows"] = [_ALWAYS_CLOSED, *entry.get("windows", ())]
    return entry


def _parking_note(draft: Draft) -> str:
    doubts = ", ".join(dict.fromkeys(draft.doubts))
    return f"parked by a window that never opens; settle {doubts}, then remove that window"


def _one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in redact(text)).split())
