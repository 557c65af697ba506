"""Makes Helm treat a missing parameter as Argo CD does. Helm's own `missingkey` cannot be set. Pure."""

import re

_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|`[^`]*+`|'(?:[^'\\\n]|\\.)*+'"""
_ACTION = re.compile(r"\{\{(?:" + _QUOTED + r"""|[^"`'{}]++)*+\}\}""")
_FIELDS = re.compile(_QUOTED + r"|(?<![\w$.)])(?P<root>\$\w*+)?+(?P<fields>(?:\.[^\W\d]\w*+)++)")
# In Argo CD these hold only text, so a key that they lack gives the empty text.
_INDEX_OF_TEXTS = re.compile(
    _QUOTED
    + r"|(?P<index>\bindex)(?=\s+\$?\.metadata\.(?:labels|annotations)\s+(?:\"[^\"]*\"|[\w$.]+)\s*[-)|}])"
)
# The part of Helm's complaint that tells of a missing parameter.
MISSING = re.compile(r'at <index \(values \(pick .*"(?P<name>\w+)"\)\) 0>')


def with_argo_cds_fields(text: str, is_strict: bool) -> str:
    def fields(found: re.Match[str]) -> str:
        names = (found["fields"] or "").split(".")[1:]
        # Go's own values, such as a version or a time, have fields and methods in upper case.
        if not names or any(name[0].isupper() for name in names):
            return found[0]
        value = found["root"] or "."
        for name in names:
            value = f'(index (values (pick {value} "{name}")) 0)' if is_strict else f"({value}).{name}"
        return value

    def action(found: re.Match[str]) -> str:
        body = _INDEX_OF_TEXTS.sub(lambda each: "get" if each["index"] else each[0], found[0])
        return _FIELDS.sub(fields, body)

    return _ACTION.sub(action, text)
