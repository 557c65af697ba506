"""The words of a commit and of a pull request."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import orjson

from gitsync.apps.sets.templates import Dialect
from gitsync.config.images import Automation
from gitsync.images.decide import Edit
from gitsync.images.history import Step
from gitsync.images.markers import Part
from gitsync.model.errors import ManifestError
from gitsync.model.objects import Json, dig
from gitsync.model.yamltext import load_documents

MAX_LINES = 100
MAX_NAMED = 3

_PROPOSED = re.compile(r"<!-- gitsync proposes: ([\w=-]+) -->")
# Flux gives templates two values that are text and have fields too. Through Helm a value is one or the other.
_AUTOMATION_AS_TEXT = re.compile(r"\.AutomationObject\b(?!\.)")
_FIELD_OF_A_KEY = re.compile(r"(\$\w+)\.(Kind|Name|Namespace|APIVersion)\b")


def title(edits: Sequence[Edit]) -> str:
    tags = {each.policy.rpartition(":")[2]: each.image.tag for each in edits}
    if len(tags) > MAX_NAMED:
        return f"Update {len(tags)} images"
    return ("Update " + ", ".join(f"{name} to {tag}" for name, tag in tags.items()))[:250]


def commit_message(edits: Sequence[Edit]) -> str:
    return "\n".join([title(edits), "", *_listed(edits)])


def description(edits: Sequence[Edit]) -> str:
    """It ends with a record of what is proposed, which outlives the branch."""
    steps = sorted({each.step[:4] for each in edits})
    record = base64.urlsafe_b64encode(orjson.dumps(steps)).decode()
    advice = "If you close this without merging, gitsync waits for newer tags."
    return "\n".join(["```", *_listed(edits), "```", "", advice, "", f"<!-- gitsync proposes: {record} -->"])


def refusals_in(description: str, by: str) -> Iterator[Step]:
    """As if they had been merged, and reverted."""
    if found := _PROPOSED.search(description):
        with suppress(ValueError, TypeError):
            for policy, part, old, new in orjson.loads(base64.urlsafe_b64decode(found[1])):
                yield Step(str(policy), Part(part), str(new), str(old), by)


def _listed(edits: Sequence[Edit]) -> list[str]:
    more = [f"and {len(edits) - MAX_LINES} more"] if len(edits) > MAX_LINES else []
    return [*map(str, edits[:MAX_LINES]), *more]


async def from_template(automation: Automation, edits: Sequence[Edit], files: Mapping[str, bytes]) -> str:
    """Flux's `messageTemplate`, which Helm evaluates. Raises GitsyncError."""
    template = _AUTOMATION_AS_TEXT.sub(".AutomationText", automation.template)
    template = _FIELD_OF_A_KEY.sub(r"(fromJson \1).\2", template)
    [message] = await Dialect(is_go=True).fill(template, [_template_data(automation, edits, files)])
    return str(message).replace("\0", "").strip()


def _template_data(automation: Automation, edits: Sequence[Edit], files: Mapping[str, bytes]) -> Json:
    by_file: dict[str, dict[str, list[Json]]] = {}
    by_object: dict[str, list[Json]] = {}
    changes: dict[Step, Json] = {}
    for edit in edits:
        marker = edit.marker
        setter = ":".join(filter(None, (marker.policy, marker.part)))
        change = changes[edit.step] = {"OldValue": marker.value, "NewValue": edit.new, "Setter": setter}
        key = _object_at(files[marker.file], marker.line)
        by_file.setdefault(marker.file, {}).setdefault(key, []).append(change)
        by_object.setdefault(key, []).append(change)
    older_form = {
        "Images": sorted({str(each.image) for each in edits}),
        "Files": by_file,
        "Objects": by_object,
    }
    return {
        "AutomationObject": {"Namespace": automation.namespace, "Name": automation.name},
        "AutomationText": f"{automation.namespace}/{automation.name}",
        "Values": automation.template_values,
        "Updated": older_form,
        "Changed": {
            "FileChanges": by_file,
            "Objects": by_object,
            "Changes": list(changes.values()),
            "Summary": "\n".join(sorted(set(map(_summary, edits)))),
            "ImageResult": older_form,
        },
    }


def _summary(edit: Edit) -> str:
    part, change = edit.marker.part, f"{edit.marker.value} -> {edit.new}"
    return f"{edit.image if part is Part.DIGEST else edit.image.name} {part} {change}" if part else change


def _object_at(data: bytes, line: int) -> str:
    body = None
    with suppress(ManifestError):
        body = next((each.value for each in reversed(load_documents(data, "")) if each.line <= line), None)
    paths = {"APIVersion": ["apiVersion"], "Kind": ["kind"]}
    paths |= {"Namespace": ["metadata", "namespace"], "Name": ["metadata", "name"]}
    return orjson.dumps({key: str(dig(body, *path) or "") for key, path in paths.items()}).decode()
