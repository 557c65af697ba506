"""Reads the `sops` section of a file, and puts another in its place. The rest stays byte for byte. Pure.

Both raise ValueError for a section that sops might read in another way than we do.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from gitsync.model.objects import Json, dig
from gitsync.model.yamltext import load_documents

_DOTENV_LINE = re.compile(r"^sops_([^=\n]*)=?(.*)\n?", re.MULTILINE)
_INI_SECTION = re.compile(r"^[ \t]*+\[sops\].*\n?((?:(?![ \t]*+\[).*\n?)*+)", re.MULTILINE)
_INI_PAIR = re.compile(r'^([^=\n]*+)=[ \t]*+("""(?s:.*?)"""|.*)', re.MULTILINE)
_INI_HEADER = re.compile(r"\[\s*+sops\s*+\]")
_INI_NAME = re.compile(r"[\w./:@-]+", re.ASCII)
_FLAT_KEY = re.compile(
    r"(?:key_groups__list_(?P<group>\d+)__map_)?(?P<type>[a-z]+(?:_[a-z]+)*)__list_(?P<index>\d+)__map_"
    r"(?:context__map_(?P<context>.+)|(?P<field>[a-z_]+))"
)
_JSON_OPEN, _JSON_COLON, _JSON_COMMA, _JSON_CLOSE = (
    re.compile(rf"\s*+{s}\s*+") for s in (r"\{", ":", ",", r"\}\s*+\Z")
)


def read_section(text: str, form: str, path: str) -> Json:
    if form == "dotenv":
        return _nested(dict(_DOTENV_LINE.findall(text)))
    if form == "ini":
        pairs = _INI_PAIR.findall("\n".join(_INI_SECTION.findall(text)))
        return _nested({_unquoted(name): _unquoted(value) for name, value in pairs})
    if not isinstance(section := next(filter(None, _sections(text, path)), None), dict):
        raise ValueError
    return section


def with_section(text: str, form: str, path: str, section: Json) -> str:
    if form == "dotenv":
        lines = [f"sops_{name}={value}" for name, value in _flat(section)]
        return "\n".join([_DOTENV_LINE.sub("", text), *lines, ""])
    if form == "ini":
        return _with_ini_section(text, list(_flat(section)))
    pieces, position = [], 0
    for start, end in _yaml_spans(text) if form == "yaml" else _json_spans(text):
        pieces += [text[position:start], json.dumps(section, ensure_ascii=False), "\n"]
        position = end
    text = "".join([*pieces, text[position:]])
    if any(found not in (None, section) for found in _sections(text, path)):  # as through a YAML merge key
        raise ValueError
    return text


def _with_ini_section(text: str, pairs: list[tuple[str, str]]) -> str:
    lines = (f'`{name}` = """{value}"""' for name, value in pairs)
    text = "\n".join([_INI_SECTION.sub("", text), "[sops]", *lines, ""])
    can_be_quoted = all(_INI_NAME.fullmatch(name) and '"""' not in value for name, value in pairs)
    if not can_be_quoted or len(_INI_HEADER.findall(text)) > 1:
        raise ValueError
    return text


def _sections(text: str, path: str) -> list[Any]:
    return [dig(document.value, "sops") for document in load_documents(text.encode(), path)]


def _yaml_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the value of each document's `sops` key starts and ends."""
    depth, start, end, is_key, is_section = 0, 0, 0, True, False
    try:
        events: list[Any] = list(yaml.parse(text, yaml.CBaseLoader))
    except yaml.YAMLError:
        raise ValueError from None
    for event in events:
        if depth == 1:
            start = event.start_mark.index
        # The end of a block has no text, and its mark is at whatever comes next.
        if event.end_mark.index > event.start_mark.index:
            end = event.end_mark.index
        was_inside = depth > 0
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if not was_inside:
            is_key, is_section = True, False
        elif depth == 1:
            if is_section:
                yield start, max(start, end)
            is_section = is_key and isinstance(event, yaml.ScalarEvent) and event.value == "sops"
            is_key = not is_key


def _json_spans(text: str) -> Iterator[tuple[int, int]]:
    def after(sign: re.Pattern[str], position: int) -> int:
        if not (match := sign.match(text, position)):
            raise ValueError
        return match.end()

    decoder, end = json.JSONDecoder(), 0
    while not _JSON_CLOSE.match(text, end):
        name, end = decoder.raw_decode(text, after(_JSON_COMMA if end else _JSON_OPEN, end))
        start = after(_JSON_COLON, end)
        value, end = decoder.raw_decode(text, start)
        if name == "sops":
            yield start, end
        elif str(name).casefold() == "sops" and isinstance(value, dict):  # Go may ignore the case.
            raise ValueError


def _unquoted(text: str) -> str:
    text = text.strip()
    match = re.fullmatch(r'("""|"|`)(.*)\1', text, re.DOTALL)
    return match[2] if match else text


def _nested(flat: dict[str, str]) -> Json:
    """dotenv and INI files spell a path as in `kms__list_0__map_arn`. Values keep their escapes."""
    keys: dict[tuple[str | None, str, str], Json] = {}
    section: Json = {name: value for name, value in flat.items() if "__" not in name}
    for name, value in flat.items():
        if match := _FLAT_KEY.fullmatch(name):
            key = keys.setdefault((match["group"], match["type"], match["index"]), {})
            if match["context"]:
                key.setdefault("context", {})[match["context"]] = value
            elif match["field"] != "context":
                key[match["field"]] = value
    groups: dict[str | None, Json] = {}
    for (group, kind, _), key in keys.items():
        groups.setdefault(group, {}).setdefault(kind, []).append(key)
    return section | groups.pop(None, {}) | {"key_groups": list(groups.values())}


def _flat(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(item, f"{name}__map_{key}" if name else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flat(item, f"{name}__list_{index}")
    else:
        yield name, str(value)
