"""Keeps secrets that were written into Helm values, variables, patches and URLs out of the output."""

import re
from collections.abc import Iterator
from typing import Any

from gitsync.apps.declared.draft import Doubt, Draft
from gitsync.model.errors import ManifestError
from gitsync.model.fields import ABSENT, FieldPath, format_path, get_field, with_field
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
_WITHHELD = "may be a secret, so it was left out; move it to a file encrypted with SOPS"


def withhold_secrets(draft: Draft) -> None:
    def replace(path: FieldPath, value: Any, text: str) -> None:
        draft.fields = with_field(draft.fields, path, value)
        draft.doubts.append(Doubt(draft.resource, (), text))

    start: FieldPath
    for path in (("repo",), ("helm", "repo")):
        if isinstance(url := get_field(draft.fields, path), str) and display(url) != url:
            replace(path, display(url), "the credentials in the URL were left out; give them as a secret")
    for start in (("helm", "values"), ("substitute",)):
        values = get_field(draft.fields, start)
        for inner in reversed([] if values is ABSENT else list(_secret_paths(values, (), suspect=False))):
            replace((*start, *inner), ABSENT, f"{format_path(inner)} {_WITHHELD}")
    for start in (
        ("helm", "parameters"),
        ("argocd", "jsonnet", "extVars"),
        ("argocd", "jsonnet", "tlas"),
        ("patches",),
    ):
        items = get_field(draft.fields, start)
        for number, item in reversed([] if items is ABSENT else list(enumerate(items))):
            if cause := _why_withheld(item):
                replace((*start, number), ABSENT, f"{format_path((*start, number))} {cause}")


def _why_withheld(item: dict[str, Any]) -> str:
    content: Any = item.get("patch", item)
    try:
        if isinstance(content, str):
            content = [document.value for document in load_documents(content.encode(), "patch")]
    except ManifestError:
        return "is not valid YAML"
    is_for_secret = item.get("target", {}).get("kind") == "Secret"
    return _WITHHELD if any(_secret_paths([content], (), suspect=is_for_secret)) else ""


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
