"""Turns the API server's refusals into a file, a line, a field and a fix."""

import difflib
import re

from gitsync.cluster.errors import ApiError
from gitsync.cluster.schemas import Schema, Schemas
from gitsync.engine import kinds
from gitsync.engine.desired import Desired
from gitsync.engine.validate.unreadable import unreadable_value
from gitsync.model.errors import Problem
from gitsync.model.fields import FieldPath, format_path, get_field, parse_path
from gitsync.model.objects import Json, dig

MAX_QUOTED = 60
CREATE_NAMESPACE = "Create it, add it to this app, or set createNamespace: true (--create-namespace)"

_SCHEMA_ERROR = re.compile(r"(?:^|: )\s*(\.(?:[^\s\[]|\[[^\]]*\])*): (.+)$", re.MULTILINE)
_INVALID = re.compile(
    r'(Invalid value|Unsupported value|Duplicate value|Not found): ("(?:[^"\\]|\\.)*"|-?[\d.]+)(?:: |$)'
)
_DUMPED = re.compile(r"^Invalid value: .*[}\]]: |^Invalid value: \w+: ", re.DOTALL)
_DENIAL = re.compile(r"""(?:Policy '|webhook ")([^'"]+).*?denied (?:the )?request:? *(.*)""", re.DOTALL)
_SILENT_WEBHOOK = re.compile(
    r'failed calling webhook "([^"]+)": (?:failed to call webhook: )?(?:Post "[^"]*": )?(.*)'
)
_IMMUTABLE = (
    "is immutable",
    "updates to statefulset spec",
    "may not change once set",
    "may not be changed in an update",
    "cannot change roleRef",
    "pod updates may not change",
    "are forbidden",
)
_EXPECTED = {
    "numeric": ("must be a number", "Write it without quotes"),
    "string": ("must be text", "Put the value in quotes"),
    "boolean": ("must be true or false", "Write it without quotes"),
    "list": ("must be a list", "Start each item with `- `"),
    "map": (
        "must be a mapping of `key: value` lines",
        "Check the indentation, and remove any `- ` before it",
    ),
}


async def explain(error: ApiError, desired: Desired, schemas: Schemas) -> list[Problem]:
    if found := schema_faults(error, desired.body):
        unknown = any("not declared" in complaint for _, complaint in found)
        schema = await schemas.of(desired.resource) if unknown else None
        return [_schema_problem(desired, path, complaint, schema) for path, complaint in found]
    if error.denied_by_policy:
        denial = _DENIAL.search(error.message)
        cause = f"policy {denial[1]} refused it: {denial[2]}" if denial else error.message
        return [desired.problem(cause, "Change it to meet the policy")]
    if error.code == 422 and (causes := [cause for cause in error.causes if cause.get("message")]):
        return list(dict.fromkeys(_invalid(desired, cause) for cause in causes))
    return [_other(error, desired)]


def schema_faults(error: ApiError, body: Json) -> list[tuple[FieldPath, str]]:
    """Each unknown or wrongly typed field, with the server's complaint."""
    found = _SCHEMA_ERROR.findall(error.message.partition(")")[2]) if error.breaks_schema else []
    return [
        (field_of(text, body), complaint) for text, complaint in found if "duplicate entries" not in complaint
    ]


def says_immutable(cause: Json) -> bool:
    return any(words in cause.get("message", "") for words in _IMMUTABLE)


def field_of(text: str, body: Json) -> FieldPath:
    """The server writes a key such as `app.kubernetes.io/name` as if it were three fields."""
    try:
        steps = parse_path(text)
    except ValueError:
        return ()
    path: FieldPath = ()
    while steps:
        parent = get_field(body, path)
        joined = ((count, ".".join(map(str, steps[:count]))) for count in range(len(steps), 1, -1))
        count, step = next(
            (each for each in joined if isinstance(parent, dict) and each[1] in parent), (1, None)
        )
        path, steps = (*path, step or steps[0]), steps[count:]
    return path


def _schema_problem(desired: Desired, path: FieldPath, complaint: str, schema: Schema | None) -> Problem:
    if "not declared" in complaint:
        return desired.problem(
            f"is not a field of a {desired.id.kind}", _where_it_belongs(path, schema), path
        )
    if expected := re.match(r"expected (\w+)", complaint):
        return desired.problem(*_EXPECTED.get(expected[1], (f"must be a {expected[1]}", "")), path)
    if missing := re.search(
        r'element (\d+): .*omits (?:key field "(\w+)"|all key fields \[?"?(\w+))', complaint
    ):
        return desired.problem(f"has no `{missing[2] or missing[3]}`", "Add it", (*path, int(missing[1])))
    if "element" in complaint:
        return desired.problem("has an item of the wrong shape", "Each item needs `key: value` lines", path)
    return desired.problem(f"is not valid: {complaint.partition(', got')[0]}", "Correct it", path)


def _where_it_belongs(path: FieldPath, schema: Schema | None) -> str:
    fallback = "Check its spelling and indentation, or remove it"
    if schema is None or not path:
        return fallback
    name, siblings = str(path[-1]), schema.at(path[:-1]).fields()
    by_lower_case = {each.lower(): each for each in siblings}
    near = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.75)
    if near and near[0] == name.lower():
        return f"Did you mean `{by_lower_case[near[0]]}`?"
    for length in range(len(path) - 2, max(len(path) - 5, -1), -1):
        if not near and name in schema.at(path[:length]).fields():
            place = f"under {format_path(path[:length])}" if length else "at the top"
            return f"It belongs {place}: indent it less"
    if not near and (homes := [each for each, inner in siblings.items() if name in inner.fields()]):
        return f"It belongs under `{'containers' if 'containers' in homes else homes[0]}`: move it there"
    return f"Did you mean `{by_lower_case[near[0]]}`?" if near else fallback


def _invalid(desired: Desired, cause: Json) -> Problem:
    field, message = cause.get("field") or "", cause["message"]
    path = field_of(field, desired.body) if field != "<nil>" else ()
    if "`selector` does not match template `labels`" in message:
        if not dig(desired.body, "spec", "selector"):
            return desired.problem("is required", "Add it", ("spec", "selector"))
        selector = dig(desired.body, "spec", "selector", "matchLabels") or {}
        wanted = ", ".join(f"`{key}: {value}`" for key, value in selector.items()) or "the labels it asks for"
        return desired.problem(
            "does not match spec.selector", f"Give the template {wanted}, or change the selector", path
        )
    if says_immutable(cause):
        return desired.problem("cannot change once the object exists", "Undo the change", path)
    if desired.id.type == kinds.CLAIM and "can not be less than" in message:
        return desired.problem("cannot shrink", "Undo the change, or make a claim with another name", path)
    if message.startswith("Required value"):
        detail = message.partition(": ")[2]
        return desired.problem("is required" + (f": {detail}" if detail else ""), "Add it", path)
    if known := _INVALID.match(message):
        # A value that may be secret is never quoted, and neither is a dump of half the object.
        value = "" if desired.sensitive or len(known[2]) > MAX_QUOTED else f" {known[2]}"
        reason = message[known.end() :].partition(" (e.g.")[0] or known[1].lower()
        return desired.problem(f"has a value{value} that is not valid: {reason}", "Correct it", path)
    return desired.problem(
        f"is not valid: {_DUMPED.sub('', message).removeprefix('Forbidden: ')}", "Correct it", path
    )


def _other(error: ApiError, desired: Desired) -> Problem:
    message = error.message.rpartition("is forbidden: ")[2]
    if error.code == 404 and error.details.get("kind") == "namespaces":
        return desired.problem(f"namespace {desired.id.namespace} does not exist", CREATE_NAMESPACE)
    if error.code == 403 and message.startswith("User ") and " cannot " in message:
        refusal = re.sub(r'^User |resource | in API group ""|"', "", message)
        return desired.problem(
            f"not allowed: {refusal}", "Ask for that right, or remove the object from this app"
        )
    if silent := _SILENT_WEBHOOK.search(message):
        cause = f"admission webhook {silent[1]} does not answer: {silent[2]}"
        return desired.problem(cause, "Repair or remove the webhook")
    if "exceeded quota" in message:
        return desired.problem(message, "Ask for less, remove something else, or have the quota raised")
    if error.code == 413:
        return desired.problem("is too large for the API server", "Split it into objects of under 1 MiB")
    if error.breaks_schema or error.code == 400:
        return unreadable_value(message, desired)
    return desired.problem(message)
