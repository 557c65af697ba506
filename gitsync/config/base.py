"""The building blocks of the settings."""

import os
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel
from pydantic.json_schema import SkipJsonSchema

from gitsync.model.durations import parse_duration
from gitsync.model.errors import UsageError
from gitsync.model.redact import protect

T = TypeVar("T")

# A field that gitsync fills in, and no file may set.
Internal = Annotated[T, SkipJsonSchema()]

_HELD = "secret://"
_held: dict[str, str] = {}


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
    )


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


Duration = Annotated[
    float,
    BeforeValidator(_seconds),
    Field(gt=0),
    WithJsonSchema({"type": ["string", "number"], "examples": ["30s", "5m", "1h30m"]}),
]


class SecretRef(Section):
    """A secret, from the environment or a file. It is read again on each use, so it can rotate."""

    env: str | None = None
    """The name of an environment variable."""
    file: str | None = None
    """The path of a file."""

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("give either {env: NAME} or {file: PATH}")
        return self

    @classmethod
    def holding(cls, name: str, value: str) -> Self:
        """For a value from the cluster, which stays in memory. A new value under the same name rotates it."""
        _held[name] = value
        return cls(file=_HELD + name)

    def read(self) -> str:
        if self.file and self.file.startswith(_HELD):
            place = self.file.removeprefix(_HELD)
            value = _held.get(place, "")
        elif self.file is None:
            value, place = os.environ.get(self.env or "", ""), f"environment variable {self.env}"
        else:
            place = f"file {self.file}"
            try:
                value = Path(self.file).expanduser().read_text(encoding="utf-8-sig")
            except (OSError, UnicodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
                raise UsageError(f"cannot read the secret in {place}: {cause}") from None
        if not (value := value.strip()):
            raise UsageError(f"the secret in {place} is empty or not set")
        protect(value)
        return value
