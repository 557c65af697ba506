"""Replaces ${NAME} in parsed objects, so that no value can change their structure."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from gitsync.config.app import App
from gitsync.model import marks
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.fields import FieldPath
from gitsync.model.objects import Manifest, dig
from gitsync.model.redact import hide_values
from gitsync.model.yamltext import Document, decode, load_documents
from gitsync.render.checks import problem_at
from gitsync.render.shell_functions import expand

_OPT_OUTS = (marks.PREFIX + "substitute", "kustomize.toolkit.fluxcd.io/substitute")
_MAX_NESTING = 10
_PAIRED = r"(?:[^{}]++|\{" * _MAX_NESTING + r"[^{}]*+" + r"\})*+" * _MAX_NESTING
_VARIABLE = re.compile(
    rf"""\$(?P<escape>\$)(?=\{{)
    | \$\{{(?P<length>\#(?=\w++\}}))?(?P<name>[A-Za-z_]\w*+)
      (?=:?[-=]|[^{{}}]*+(?:\}}|(?<=\$)\{{))  # braces inside only in a default or as another variable
      (?:(?P<rest>{_PAIRED})\}}|(?=[^{{}}]*+\{{))""",
    re.ASCII | re.VERBOSE,
)
# To Flux every $$ is a $, also where no brace follows.
_FLUX_VARIABLE = re.compile(_VARIABLE.pattern.replace(r"(?=\{)", "", 1), _VARIABLE.flags)
_DEFAULT = re.compile(r":?[-=](.*)", re.DOTALL)
_AS_TEXT = ":text"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{,17}")
_MAY_CHANGE_TYPE = re.compile(r"[-+.0-9]*\$\{")
_TYPED_DEFAULT = re.compile(r"[-=](?:true|false|-?[0-9]+)\}")
# Places that take only text need no quotes.
_TEXT_HOLDERS = frozenset(
    {"metadata", "labels", "annotations", "matchLabels", "selector", "nodeSelector", "data", "stringData"}
    | {"args", "command"}
)

# For each object, by its `written_identity`, the fields whose quotes a program has dropped.
QuotedFields = Mapping[tuple[str, ...], set[FieldPath]]


def written_identity(body: Any) -> tuple[str, ...]:
    """Tells objects apart while their names may still hold variables."""
    keys = (("apiVersion",), ("kind",), ("metadata", "namespace"), ("metadata", "name"))
    return tuple(str(dig(body, *each)) for each in keys)


def may_get_a_type(text: str, variables: Mapping[str, str]) -> bool:
    values = (variables.get(name, "") for name in re.findall(r"\$\{(\w+)", text))
    typed = any(value in ("true", "false") or value.removeprefix("-").isdigit() for value in values)
    return typed or bool(_TYPED_DEFAULT.search(text))


class Variables(NamedTuple):
    values: dict[str, str]
    as_flux: bool
    is_complete: bool  # False with no cluster to read `substituteFrom` in


def variables_of(app: App) -> Variables | None:
    return (
        None
        if app.substitute is None
        else Variables(app.substitute, app.flux is not None, not app.substitute_from)
    )


def substitute(
    manifest: Manifest, given: Variables, document: Document, prefix: FieldPath, quoted: QuotedFields
) -> tuple[Manifest, list[Problem]]:
    problems: list[Problem] = []
    variables = given.values

    def lookup(match: re.Match[str], path: FieldPath, whole: str) -> str:
        name, rest = match["name"], match["rest"]
        if match["escape"]:
            return "$"
        if match["length"] and not given.as_flux:
            return match[0]
        if match["length"] and name in variables:
            return str(len(variables[name].encode()))
        if default := _DEFAULT.fullmatch(rest or ""):
            unset = name not in variables or ((rest[0] == ":" or given.as_flux) and not variables[name])
            return text(default[1], path, whole) if unset else variables[name]
        if given.as_flux and rest and rest.startswith(":?") and variables.get(name):
            return variables[name]
        if name in variables and rest in ("", _AS_TEXT):
            return variables[name]
        if (
            given.as_flux
            and rest
            and name in variables
            and (changed := expand(variables[name], rest)) is not None
        ):
            return changed
        if not given.is_complete and name not in variables:
            return match[0]
        # What looks like a variable may be a piece of a password.
        shown = f"${{{name}}}" if hide_values(whole) == whole else "a ${VARIABLE}"
        if rest is None:
            cause, fix = f"has unpaired braces in {shown}", "Pair them"
        elif name in variables:
            cause, fix = f"applies a shell function to {shown}", "Use a variable of its own"
        else:
            cause, fix = f"uses {shown}, which is not set", "Add it to the app's `substitute`"
        opt_out = (
            f" The annotation `{_OPT_OUTS[1]}: disabled` keeps all of this object's." if given.as_flux else ""
        )
        problems.append(
            problem_at(manifest, path, cause, f"{fix}, or write $${{ to keep it as it is.{opt_out}")
        )
        return ""

    def text(value: str, path: FieldPath, whole: str = "") -> str:
        pattern = _FLUX_VARIABLE if given.as_flux and not whole else _VARIABLE
        return (
            pattern.sub(lambda match: lookup(match, path, whole or value), value) if "$" in value else value
        )

    def walk(value: Any, path: FieldPath) -> Any:
        if isinstance(value, dict):
            return {text(key, (*path, key)): walk(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str) or "$" not in value:
            return value
        result = text(value, path)
        if given.as_flux and _MAY_CHANGE_TYPE.match(value) and not re.search(r"\n|: | #", value):
            # Flux writes the value into YAML, where it may be a list, a fraction or a quoted text.
            parsed = _as_yaml(result)
            return parsed if isinstance(parsed, str) or not stays_text(value, path) else result
        if (result in ("true", "false") or _INTEGER.fullmatch(result)) and not stays_text(value, path):
            return result == "true" if result.isalpha() else int(result)
        return result

    def stays_text(value: str, path: FieldPath) -> bool:
        if f"{_AS_TEXT}}}" in value or path[-1] == "name" or (len(path) > 1 and path[-2] in _TEXT_HOLDERS):
            return True
        if (len(path) > 2 and path[-3] == "env") or path in quoted.get(written_identity(manifest.body), ()):
            return True
        number = document.line_of((*prefix, *path))
        line = _lines(document.data)[number - 1 : number]
        return any(f"{quote}{value}{quote}" in text for text in line for quote in "\"'")

    marked = (
        dig(manifest.body, "metadata", part, key) for part in ("annotations", "labels") for key in _OPT_OUTS
    )
    if "disabled" in marked:
        return manifest, []
    return replace(manifest, body=walk(manifest.body, ())), list(dict.fromkeys(problems))


def _as_yaml(text: str) -> Any:
    try:
        return load_documents(f"value: {text}".encode(), "")[0].value["value"]
    except ManifestError:
        return text


@lru_cache(maxsize=1)
def _lines(data: bytes) -> list[str]:
    return decode(data).split("\n")
