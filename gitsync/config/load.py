"""From a file to validated settings, or to everything that is wrong with it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gitsync.config.app import App
from gitsync.config.applying import Cluster
from gitsync.config.base import Section
from gitsync.config.checks import Fault, Location, app_faults, settings_faults
from gitsync.config.dependencies import relation_faults
from gitsync.config.fleets import fleet_faults
from gitsync.config.reading import Reader, Whole
from gitsync.config.settings import Settings
from gitsync.config.stages import Stage
from gitsync.model.errors import ManifestError, Problem, UsageError
from gitsync.model.fields import ABSENT, format_path, get_field
from gitsync.model.redact import redact
from gitsync.model.yamltext import MAX_BYTES, Document, load_documents

S = TypeVar("S", bound=Section)

_ANY_APP = {"name": "any", "repo": "."}
_SHAPE = "A configuration starts with `version: 1` and lists its apps under `apps:`."
_MAPPING = "it must be a mapping, with `key: value` lines indented under it"
_PLAIN_WORDS = {
    "missing": "this setting is required; add it",
    "string_type": "it must be text; put it in quotes",
    "tuple_type": "it must be a list; write [a, b], or start each item with `- `",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "bool_type": "it must be true or false",
    "bool_parsing": "it must be true or false",
    "float_type": "it must be a duration, such as 30s, 5m or 1h30m",
    "too_short": "it is empty; give at least one item",
    "int_parsing": "it must be a whole number",
}


def load_settings(path: Path) -> Settings:
    """Raises UsageError with every problem, each at its file and line."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read the configuration {path}: {error.strerror}") from None
    return parse_settings(data, path)


def parse_settings(data: bytes, path: Path) -> Settings:
    """The settings that a file at `path` with this content holds."""
    try:
        document = _only_document(data, str(path))
        reader = Reader(data, path.absolute().parent)
        settings = _settings(document.value, reader)
        if settings is None or reader.faults:
            raise ManifestError(_problems(reader.faults, document, str(path)))
    except ManifestError as error:
        raise UsageError(redact(str(error))) from None
    return settings


def read_app(
    values: dict[str, Any], *, as_written: bool, clusters: Sequence[Cluster] = ()
) -> tuple[App | None, list[Fault]]:
    """One app's settings: as a person wrote them, or as a translation made them."""
    reader = Reader(b"", Path("/"))
    app = _app(reader.section(App, values, ()) if as_written else values, (), reader)
    return app, [*reader.faults, *(_faults(app, clusters) if app else ())]


def _faults(app: App, clusters: Sequence[Cluster]) -> Iterator[Fault]:
    return fleet_faults(app, clusters) if app.is_fleet else app_faults(app)


def _app(entry: Any, at: Location, reader: Reader) -> App | None:
    """A stage's settings merge with the app's, as an app's do with the defaults."""
    if not (isinstance(entry, dict) and isinstance(entry.get("stages"), list)):
        return _validated(App, entry, at, reader)
    stages, own = [], {field.alias or name for name, field in Stage.model_fields.items()}
    for index, stage in enumerate(entry["stages"]):
        if isinstance(stage, dict):
            given = {key: _merged(entry.get(key), value) for key, value in stage.items() if key not in own}
            checked = _validated(App, _ANY_APP | given, (*at, "stages", index), reader)
            names = checked.model_fields_set - _ANY_APP.keys() if checked else ()
            stage = {key: value for key, value in stage.items() if key in own}
            stage["overrides"] = {name: getattr(checked, name) for name in sorted(names)}
        stages.append(stage)
    return _validated(App, entry | {"stages": stages}, at, reader)


def _only_document(data: bytes, file: str) -> Document:
    documents = load_documents(data, file)
    if not documents:
        raise ManifestError([Problem("the configuration is empty", _SHAPE, f"{file}:1")])
    document = documents[0]
    if not isinstance(document.value, dict) or "apiVersion" in document.value:
        raise ManifestError(
            [Problem("this is not a gitsync configuration", _SHAPE, f"{file}:{document.line}")]
        )
    if len(documents) > 1:
        where = f"{file}:{documents[1].line}"
        raise ManifestError([Problem("a second document starts here", "Remove the --- above it.", where)])
    if document.warnings:  # A second `apps:` would silently drop the first one's apps.
        raise ManifestError(
            [Problem(text.partition("; ")[0], "Keep only one.") for text in document.warnings]
        )
    return document


def _settings(values: dict[str, Any], reader: Reader) -> Settings | None:
    values = dict(values)
    defaults = values.pop("defaults", None) or {}
    if not isinstance(defaults, dict):
        reader.faults.append((("defaults",), _MAPPING))
        defaults = {}
    defaults = reader.section(App, defaults, ("defaults",))
    values = reader.section(Settings, values, ())

    entries = values.pop("apps") if isinstance(values.get("apps"), list) else []
    settings = _validated(Settings, values, (), reader)
    if settings:
        reader.faults += settings_faults(settings)
    if not entries:
        _app(_ANY_APP | defaults, ("defaults",), reader)

    apps: dict[int, App] = {}
    for index, entry in enumerate(entries):
        at, entry = ("apps", index), _merged(_defaults_for(entry, defaults), entry)
        if app := _app(entry, at, reader):
            apps[index] = app
            faults = _faults(app, settings.clusters if settings else ())
            reader.faults += (((*at, *location), cause) for location, cause in faults)
        elif isinstance(entry, dict) and isinstance(entry.get("name"), str):
            apps[index] = App(name=entry["name"], repo="")  # So that depending on it is no second fault.
    reader.faults += relation_faults(apps)
    return settings and settings.model_copy(update={"apps": tuple(apps.values())})


def _defaults_for(entry: Any, defaults: dict[str, Any]) -> dict[str, Any]:
    """An app's own `ref` replaces a default range, and its own range a default `ref`."""
    own = entry if isinstance(entry, dict) else {}
    replaced = ("ref",) if own.get("semver") else ("semver", "tagFilter") if own.get("ref") else ()
    return {key: value for key, value in defaults.items() if key not in replaced}


def _merged(default: Any, own: Any) -> Any:
    if not isinstance(default, dict) or not isinstance(own, dict) or isinstance(own, Whole):
        return own
    return default | {key: _merged(default.get(key), value) for key, value in own.items()}


def _validated(model: type[S], values: Any, at: Location, reader: Reader) -> S | None:
    """Without its faulty settings, if that is possible, so that the rest is still checked."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        details = error.errors(include_url=False)
    reader.faults += _in_plain_words(details, values, at, reader)
    if not isinstance(values, dict):
        return None
    faulty = {detail["loc"][0] for detail in details if detail["loc"]}
    try:
        return model.model_validate({key: value for key, value in values.items() if key not in faulty})
    except ValidationError:
        return None


def _in_plain_words(
    details: list[ErrorDetails], values: Any, at: Location, reader: Reader
) -> Iterator[Fault]:
    seen = set()
    for detail in details:
        location = detail["loc"]
        # Pydantic adds a step, and an error, for each type that a value might have had.
        while detail["type"] != "missing" and location and get_field(values, location) is ABSENT:
            location = location[:-1]
        known = reader.incomplete if detail["type"] == "value_error" else reader.explained
        if location in seen or (*at, *location) in known or ("defaults", *location) in known:
            continue
        seen.add(location)
        message = detail["msg"].removeprefix("Value error, ").replace("Input should be", "it must be")
        yield (*at, *location), _PLAIN_WORDS.get(detail["type"], message)


def _problems(faults: Iterable[Fault], document: Document, file: str) -> list[Problem]:
    """In the file's order. A fault that many apps inherit stands once, at its default."""
    found: dict[tuple[int, str], None] = {}
    for location, cause in faults:
        app = None
        if location[0] == "apps" and len(location) > 2:
            inherited = ("defaults", *location[2:])
            if (
                get_field(document.value, location) is not ABSENT
                or get_field(document.value, inherited) is ABSENT
            ):
                app = get_field(document.value, (*location[:2], "name"))
            else:
                location = inherited
        named = isinstance(app, str) and location[2] != "name"
        subject = f"app {app}: {format_path(location[2:])}" if named else format_path(location)
        found[document.line_of(location), f"{subject}: {cause}"] = None
    return [Problem(text, where=f"{file}:{line}") for line, text in sorted(found)]
