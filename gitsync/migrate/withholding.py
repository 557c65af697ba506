"""Keeps secrets that were written into Helm values, variables, patches and URLs out of the output."""

import re
from collections.abc import Iterator
from typing import Any

from gitsync.migrate.outcome import Draft
from gitsync.migrate.resource import Part
from gitsync.model.errors import ManifestError
from gitsync.model.fields import ABSENT, FieldPath, format_path, with_field
from gitsync.model.objects import Json
from gitsync.model.redact import MASK, redact
from gitsync.model.yamltext import load_documents
from gitsync.source.urls import display

_SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|dsn|stringdata|connectionstring|webhook(?:url)?"
    r"|(?:api|access|secret|private|license|encryption|master|signing|tls|ssh|app)key(?:base)?)s?$"
)
_SECRET_TEXT = re.compile(
    r"PRIVATE KEY-----|AGE-SECRET-KEY-|hooks\.slack\.com/|\b(?:gh[pousr]_|glpat-|xox[abp]-|AKIA)[\w-]{12}"
    r"|(?i:password|secret|token|api_?key)[\"']?\s*[=:] *[^\s{$]"
)
_TARGET_KEYS = ("group", "version", "kind", "namespace", "name", "labelSelector", "annotationSelector")
_WITHHELD = "may be a secret, so it was left out; move it to a file encrypted with SOPS"


def take_url(draft: Draft, part: Part, key: str) -> str:
    url = part.take(key, "")
    if (shown := display(url)) != url:
        draft.doubt(part, key, "the credentials in the URL were left out; give them as a secret")
    return shown


def without_secrets(draft: Draft, part: Part, key: str, values: Json) -> Json:
    for path in reversed(list(_secret_paths(values, (), suspect=False))):
        draft.doubt(part, key, f"{format_path(path)} {_WITHHELD}")
        values = with_field(values, path, ABSENT)
    return values


def take_patches(draft: Draft, part: Part) -> None:
    """Reads `patches` as a kustomization has them."""
    for item in part.each("patches"):
        if not (text := item.take("patch", "")):
            continue
        target = item.at("target").take_keys(*_TARGET_KEYS)
        try:
            patch = [document.value for document in load_documents(text.encode(), "patch")]
        except ManifestError:
            draft.doubt(item, "patch", "it is not valid YAML")
            continue
        if any(_secret_paths(patch, (), suspect=target.get("kind") == "Secret")):
            draft.doubt(item, "patch", f"part of it {_WITHHELD}")
        else:
            draft.add("patches", [{"patch": text} | ({"target": target} if target else {})])


def _secret_paths(value: Any, path: FieldPath, suspect: bool) -> Iterator[FieldPath]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _secret_paths(item, (*path, index), suspect)
    elif isinstance(value, dict):
        for key, item in value.items():
            # An environment variable or a JSON patch says what its value is in a key beside it.
            name = str(value.get("name") or value.get("path") or "") if key == "value" else key
            inside = suspect or _is_secret_name(name, item) or (key, value.get("kind")) == ("data", "Secret")
            yield from _secret_paths(item, (*path, key), inside and not _only_refers(key))
    elif value not in (None, "") and not isinstance(value, bool):
        text = str(value)
        if suspect or _SECRET_TEXT.search(text) or redact(text).count(MASK) > text.count(MASK):
            yield path


def _is_secret_name(name: str, value: Any) -> bool:
    letters = re.sub(r"[^a-z]", "", name.lower())
    return bool(_SECRET_NAME.search(letters)) and not (
        letters.startswith("webhook") and isinstance(value, dict)
    )


def _only_refers(key: str) -> bool:
    return bool(re.search(r"^existing|[pP]ullSecrets?$|Ref$|^(?:secretN|n)ame$", key))
