"""A syntax error in plain words. libyaml's own message quotes the line, which may hold a secret."""

import json
import re

import yaml

from gitsync.model.errors import Problem

NO_BREAK_SPACE = "this line has a no-break space, as text copied from a page does", "Type ordinary spaces."

_NO_BREAK_SPACE = re.compile(r"^ *+(?:-|(?:- )?[\w./-]++:)?\xa0", re.MULTILINE)
_UNREADABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffd-\uffff]")
_FIXES = {
    "mapping values are not": "Check the indentation here and above, and quote a value that holds ': '.",
    "could not find expected ':'": "Write key: value, with a space after the colon.",
    "cannot start any token": "Quote a value that starts with @, ` or %.",
    "unexpected end of stream": "Close the quote that opens here.",
    "unexpected document indicator": "Close the quote that opens here.",
    "escape": "In double quotes a backslash starts an escape; use single quotes.",
    "expected ',' or": "Look for a missing comma, quote or bracket.",
}


def syntax_problem(error: yaml.YAMLError, json_error: ValueError | None, text: str, file: str) -> Problem:
    if not isinstance(error, yaml.MarkedYAMLError):
        line = _line(text, _UNREADABLE.search(text))
        cause = "it is not UTF-8 text, or holds a control character"
        return Problem(cause, "Save the file as UTF-8 text.", f"{file}:{line}")
    if marker := re.search(r"^(?:<{7}|>{7})(?: |\r?$)", text, re.MULTILINE):
        fix = "Keep one side, and delete the <<<<<<<, ======= and >>>>>>> lines."
        return Problem("a merge conflict was never resolved", fix, f"{file}:{_line(text, marker)}")
    if isinstance(json_error, json.JSONDecodeError) and file.lower().endswith(".json"):
        cause = f"this is not valid JSON ({json_error.msg}, column {json_error.colno})"
        return Problem(cause, _FIXES["expected ',' or"], f"{file}:{json_error.lineno}")
    problem = error.problem or ""
    unclosed = problem.startswith(("could not find expected", "found unexpected"))
    mark = (error.context_mark if unclosed else None) or error.problem_mark
    line = mark.line + 1 if mark else 1
    content = "".join(text.split("\n", line)[line - 1 : line])
    if content.startswith("```"):
        return Problem("this is a Markdown code fence", "Delete the ``` lines.", f"{file}:{line}")
    if (space := _NO_BREAK_SPACE.search(text)) and _line(text, space) <= line:
        return Problem(*NO_BREAK_SPACE, f"{file}:{_line(text, space)}")
    if re.match(r"[ -]*\t", content):
        return Problem("this line is indented with a tab", "Indent with spaces.", f"{file}:{line}")
    fix = next((fix for words, fix in _FIXES.items() if words in problem), "Check the indentation here.")
    if "{{" in content:
        fix = "Templates work only in a Helm chart; elsewhere, quote a value that holds {{."
    return Problem(f"this is not valid YAML ({problem})", fix, f"{file}:{line}")


def _line(text: str, match: re.Match[str] | None) -> int:
    return text.count("\n", 0, match.start()) + 1 if match else 1
