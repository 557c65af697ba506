"""Reads each value of the file in the light of the setting that it is for."""

import os
import re
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from urllib.parse import unquote

import yaml
from pydantic.json_schema import SkipJsonSchema

from gitsync.config.app import App
from gitsync.config.base import SecretRef, Section
from gitsync.config.checks import Fault, Location
from gitsync.config.names import DIR, OF_A_CLUSTER, is_remote, normalise_path
from gitsync.config.settings import Settings
from gitsync.config.stages import NOT_OF_A_STAGE, Stage
from gitsync.model.fields import ABSENT, get_field
from gitsync.model.redact import protect

LOCAL_FILES = ("knownHosts", "caFile", "gpgKeyFiles", "cosignKeys", "trustedRoot", "kubeconfig")
_USER_AND_PASSWORD = re.compile(r"[a-z+]+://([^/:]*)(?::([^/]*))?@", re.IGNORECASE)
# A token may stand in the user's place. A shorter name is an account's, and also appears in manifests.
MIN_TOKEN_LENGTH = 20
_HOST_AND_PATH = re.compile(r"[\w-]+(?:\.[\w-]+)+/")
_SECRET_FORM = "a secret does not belong in this file; write {env: NAME} or {file: PATH} and keep it there"
# What other tools call our settings.
_SYNONYMS = {
    "branch": "ref",
    "tag": "ref",
    "revision": "ref",
    "targetrevision": "ref",
    "url": "repo",
    "targetnamespace": "namespace",
    "password": "token",
    "cron": "schedule",
}


class Whole(dict[str, Any]):
    """A mapping that replaces its default, where others merge with theirs."""


class _TextLoader(yaml.CSafeLoader):
    """Leaves every scalar as it was typed."""

    yaml_implicit_resolvers = {"<": yaml.CSafeLoader.yaml_implicit_resolvers["<"]}


class Reader:
    """Gives values ready for validation. What it finds wrong goes to `faults` and is left out."""

    def __init__(self, data: bytes, folder: Path) -> None:
        self._data, self._folder = data, folder
        self.faults: list[Fault] = []
        # Settings that are missing only because of a fault that is already reported.
        self.explained: set[Location] = set()
        # The sections that lack them.
        self.incomplete: set[Location] = set()

    def section(self, model: type[Section], values: dict[str, Any], at: Location) -> dict[str, Any]:
        known, result = _keys(model), {}
        for key, value in values.items():
            if model is Stage and key in NOT_OF_A_STAGE and key != "name":
                self.faults.append(((*at, key), "it is the same for all stages; set it on the app"))
            elif key not in known:
                self._unknown(model, key, at)
            elif (value := self._value(known[key], value, (*at, key))) is not ABSENT:
                result[key] = self._placed(model, value, (*at, key))
        return result

    def _value(self, annotation: Any, value: Any, at: Location) -> Any:
        types, optional = _choices(annotation)
        wanted = types[0] if len(types) == 1 else None
        container = get_origin(wanted)
        is_section = isinstance(wanted, type) and issubclass(wanted, Section)
        if value is None:
            # A list whose items are all commented out is empty, not unset.
            if container is tuple:
                return []
            if optional:
                return None
            if container is dict or (is_section and wanted is not SecretRef):
                return {}
            return self._refuse(at, "it has no value; give one or remove the line")
        if wanted is SecretRef:
            return self._secret(value, at)
        if wanted is str:
            return self._text(value, at)
        if container is Literal:  # version: "1"
            return next((choice for choice in get_args(wanted) if str(choice) == value), value)
        if wanted in (int, float) and isinstance(value, bool):
            return self._refuse(at, "true or false makes no sense here; give a number")
        if is_section and isinstance(value, dict):
            return self.section(types[0], value, at)
        if container is tuple and isinstance(value, list):
            items = (self._value(get_args(wanted)[0], item, (*at, index)) for index, item in enumerate(value))
            return [None if item is ABSENT else item for item in items]
        if container is dict and get_args(wanted)[1] is str and isinstance(value, dict):
            return self._texts(value, at)
        return value

    def _text(self, value: Any, at: Location) -> Any:
        if placeholder := _unquoted(value):
            return placeholder
        if isinstance(value, int | float):  # 1.10 is not 1.1, nor `no` false.
            typed = get_field(self._as_typed, at)
            return typed if isinstance(typed, str) else value
        if isinstance(value, str) and (match := _USER_AND_PASSWORD.match(value)):
            user, password = match[1], match[2] or ""
            for secret in (password, user if len(user) >= MIN_TOKEN_LENGTH else ""):
                protect(secret)
                protect(unquote(secret))
        return value

    def _texts(self, values: dict[str, Any], at: Location) -> dict[str, Any]:
        plain = all(isinstance(value, str) and key.isidentifier() for key, value in values.items())
        if not plain or values.keys() & {"true", "false"}:
            typed = get_field(self._as_typed, at)
            values = typed if isinstance(typed, dict) else values
        return {key: _unquoted(value) or value for key, value in values.items()}

    @cached_property
    def _as_typed(self) -> Any:
        # Only after load_documents, which enforces the limits. Without it a number is refused as such.
        with suppress(yaml.YAMLError, ValueError):
            return next(filter(None, yaml.load_all(self._data, _TextLoader)), None)
        return None

    def _secret(self, value: Any, at: Location) -> Any:
        match value:
            case {"env": str(name)} if len(value) == 1 and re.fullmatch(r"[\w{}-]+", name):
                return Whole(value)
            case {"file": str(file)} if len(value) == 1 and file and not re.search(r"://|\n", file):
                return Whole(file=self._absolute(file))
            case {"env": _, "file": _}:
                return self._refuse(at, "give either {env: NAME} or {file: PATH}, not both")
        return self._refuse(at, _SECRET_FORM)

    def _placed(self, model: type[Section], value: Any, at: Location) -> Any:
        """The value with its paths made independent of the working directory."""
        key = at[-1]
        if key in LOCAL_FILES:
            return list(map(self._absolute, value)) if isinstance(value, list) else self._absolute(value)
        if model in (App, Stage) and isinstance(value, str):
            if key == "repo" and value.strip() and not is_remote(value):
                if _HOST_AND_PATH.match(value) and not os.path.isdir(self._absolute(value)):  # noqa: PTH112
                    self.faults.append((at, "it is no directory; if it is a Git URL, start it with https://"))
                return self._absolute(value)
            if key == "path":
                with suppress(ValueError):  # The checks report it.
                    return normalise_path(value)
        return value

    def _absolute(self, path: Any) -> Any:
        if not isinstance(path, str):
            return path
        # Links stay unresolved: a mounted Secret's target changes at each update.
        return os.path.normpath(self._folder / os.path.expanduser(path))  # noqa: PTH111 (never raises)

    def _unknown(self, model: type[Section], key: str, at: Location) -> None:
        known = {name.lower(): name for name in _keys(model)}
        if model is Settings:
            known["defaults"] = "defaults"
        spelling = re.sub(r"[-_ ]", "", key.lower())
        synonym = _SYNONYMS.get(spelling)
        near = synonym if synonym in known else _nearest(spelling, tuple(known))
        if model is Settings and not near and _nearest(spelling, tuple(_keys(App))):
            step = "an app's settings go under `defaults` or in an item of `apps`"
        elif near:
            step = f"did you mean {known[near]}?"
            self.explained.add((*at, known[near]))
            self.incomplete.add(at)
        else:
            step = f"the keys here are {', '.join(known.values())}"
        self.faults.append(((*at, key), f"unknown key; {step}"))

    def _refuse(self, at: Location, cause: str) -> Any:
        self.faults.append((at, cause))
        self.explained.add(at)
        self.incomplete.add(at[:-1])
        return ABSENT


def _unquoted(value: Any) -> str | None:
    """YAML makes a mapping of {dir} or {cluster} without quotes."""
    text = (
        f"{{{next(iter(value))}}}"
        if isinstance(value, dict) and list(value.values()) in ([None], [""])
        else ""
    )
    return text if text == DIR or OF_A_CLUSTER.fullmatch(text) else None


@cache
def _keys(model: type[Section]) -> dict[str, Any]:
    overridden = (
        {key: each for key, each in _keys(App).items() if key not in NOT_OF_A_STAGE} if model is Stage else {}
    )
    return overridden | {
        field.alias or name: field.annotation
        for name, field in model.model_fields.items()
        if SkipJsonSchema not in map(type, field.metadata)
    }


@cache
def _choices(annotation: Any) -> tuple[tuple[Any, ...], bool]:
    """The types that a setting may have, and whether it may be null."""
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    bare = tuple(get_args(option)[0] if get_origin(option) is Annotated else option for option in options)
    return tuple(option for option in bare if option is not NoneType), NoneType in bare


@cache
def _nearest(spelling: str, known: tuple[str, ...]) -> str | None:
    return next(iter(get_close_matches(spelling, known, n=1)), None)
