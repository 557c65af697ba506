"""Compiles and runs CEL. The library is imported with the first expression."""

import difflib
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from gitsync.health.reading import quote
from gitsync.model.objects import Json

if TYPE_CHECKING:
    from cel_expr_python.cel import Env, Expression

MAX_LENGTH = 4096
# Each of these can multiply a value's size, and the library has no budget for memory.
MAX_GROWING_STEPS = 8
MAX_OTHER_FIELDS = 8

_USUAL_NAMES = ("self", "apiVersion", "kind", "metadata", "spec", "status", "data")
_GROWING_STEP = re.compile(r"\+|\.\s*(?:map|replace|join|format)\s*\(")
_UNDECLARED = re.compile(r"undeclared reference to '([a-z]\w*)")
_COMPILE_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*)")
_MIXED_NUMBERS = re.compile(r"'_[<>]=?_' applied to '\((u?int|double), (u?int|double)\)'")
_NO_CONTAINER = " (in container '')"
_MISSING = re.compile(
    r'Key not found in map : "?([^"]*)|No value with name "([^"]*)|Index error|SELECT to non-message'
)


class MissingField(Exception):
    """The expression reads a field that the object does not have yet. Its text is the field's name."""


@dataclass(frozen=True, slots=True)
class Program:
    compiled: "Expression"
    names: tuple[str, ...]

    def holds(self, body: Json) -> bool:
        """Raises MissingField, or ValueError where the expression does not fit the object."""
        try:
            return self._evaluate(body)
        except ValueError:
            # Go writes an empty list or an unset pointer as null, which means no more than a missing field.
            return self._evaluate(_without_nulls(body))

    def _evaluate(self, body: Json) -> bool:
        from cel_expr_python.cel import Type

        # An empty status lets `has(status.x)` answer for an object that is brand new.
        given = {
            "status": {},
            **{key: value for key, value in body.items() if value is not None},
            "self": body,
        }
        try:
            result = self.compiled.eval(data={name: given[name] for name in self.names if name in given})
        except RuntimeError as error:
            raise ValueError(f"cannot be evaluated: {quote(str(error))}") from error
        if result.type() == Type.BOOL:
            return bool(result.value())
        if result.type() != Type.ERROR:
            raise ValueError(f"gives a value of type {result.type().name().lower()}, not true or false")
        cause = str(result.value())
        if missing := _MISSING.search(cause):
            raise MissingField(missing[1] or missing[2] or "a value that it reads")
        raise ValueError(f"cannot be evaluated: {quote(cause.partition(': ')[2] or cause)}")


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


@lru_cache(maxsize=1024)
def compile_expression(source: str) -> Program:
    """Raises ValueError, whose text continues a sentence that starts with the rule's name."""
    if len(source) > MAX_LENGTH:
        raise ValueError(f"is {len(source)} characters long; the limit is {MAX_LENGTH}")
    if len(_GROWING_STEP.findall(source)) > MAX_GROWING_STEPS:
        raise ValueError(f"uses +, map, replace, join and format more than {MAX_GROWING_STEPS} times in all")
    source = source.encode(errors="replace").decode()
    names: tuple[str, ...] = _USUAL_NAMES
    while True:
        try:
            compiled = _environment(names).compile(source)
            break
        except RuntimeError as error:
            causes = [cause for _, _, cause in _COMPILE_ERROR.findall(str(error))]
            if causes and all(map(_MIXED_NUMBERS.search, causes)):
                # Flux compares an integer with a fraction. So does this library, but its checker refuses to.
                return Program(_environment(names).compile(source, disable_check=True), names)
            names = (*names, _other_field(str(error), names))
    if (result := compiled.return_type().name().lower()) not in ("bool", "dyn"):
        raise ValueError(f"gives a value of type {result}, not true or false")
    return Program(compiled, names)


def _other_field(error: str, names: tuple[str, ...]) -> str:
    """A kind may have top-level fields of its own, so an unknown name is one unless it looks like a typo."""
    undeclared = _UNDECLARED.search(error)
    if not undeclared or undeclared[1] in names or len(names) >= len(_USUAL_NAMES) + MAX_OTHER_FIELDS:
        place = _COMPILE_ERROR.search(error)
        cause = f"line {place[1]}, column {place[2]}: {place[3]}" if place else error
        raise ValueError(f"is not valid CEL: {quote(cause.removesuffix(_NO_CONTAINER))}")
    name = undeclared[1]
    if meant := difflib.get_close_matches(name, _USUAL_NAMES, n=1, cutoff=0.75):
        raise ValueError(f"reads {name}; write {meant[0]}, or self.{name} if the object has such a field")
    return name


@lru_cache(maxsize=32)
def _environment(names: tuple[str, ...]) -> "Env":
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_encoders, ext_optional, ext_strings
    except ImportError as error:
        raise ValueError(
            "needs the package cel-expr-python, which is built for Python 3.11 to 3.14"
        ) from error
    return cel.NewEnv(
        variables=dict.fromkeys(names, cel.Type.DYN),
        # The extensions that Flux offers. The one for sets has no Python module.
        config=cel.NewEnvConfigFromYaml("extensions: [{name: sets}]"),
        extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional(), ext_encoders.ExtEncoders()],
    )
