import base64
import copy
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitsync.model import masks as module
from gitsync.model.redact import LAST_APPLIED, mask_object, protect, protect_object, redact


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@given(st.text().map(lambda text: f"canary{text}end"))
def test_a_protected_value_is_hidden_in_each_form(value):
    protect(value)
    for form in (value, encoded(value), json.dumps(value)[1:-1], quote(value, safe="")):
        assert redact(f"<{form}>") == "<***>"


def test_overlapping_values_leave_no_piece():
    for value in ("abcdefgh", "efghijkl", "abcdef"):
        protect(value)
    assert redact("-abcdefghijkl-abcdef-") == "-***-***-"


def test_one_line_of_a_key_is_hidden_but_short_words_are_not():
    protect("first-line-of-a-key\nsecond-line-of-a-key\n")
    protect("true")
    assert redact("true: second-line-of-a-key") == "true: ***"


def test_the_least_recently_read_value_is_forgotten(monkeypatch):
    monkeypatch.setattr(module, "MAX_VALUES", 4)  # two forms each
    for value in ("secret-1", "secret-2", "secret-1", "secret-3"):
        protect(value)
    assert redact("secret-1 secret-2 secret-3") == "*** secret-2 ***"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:p@ss@example.com/a@b", "https://***@example.com/a@b"),
        ("ssh://git@example.com/a", "ssh://git@example.com/a"),
        ("a\x1b[2J\rb\u202e\n\tc", "a [2J b \n\tc"),
    ],
)
def test_credentials_in_urls_and_terminal_escapes_go(text, shown):
    assert redact(text) == shown


def test_a_secret_shows_its_keys_only_and_its_values_are_hidden_elsewhere():
    body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": {LAST_APPLIED: "{}"}}}
    body |= {"data": {"token": encoded("from-data")}, "stringData": {"pin": 918273645, "short": "a"}}
    original = copy.deepcopy(body)
    protect_object(body)
    masked = mask_object(body)
    assert (masked["data"], masked["stringData"]) == ({"token": "***"}, {"pin": "***", "short": "***"})
    assert masked["metadata"] == {"annotations": {LAST_APPLIED: "***"}}
    assert body == original
    other = {"kind": "Pod", "args": ["--token=from-data", 918273645, 80, None]}
    assert mask_object(other)["args"] == ["--token=***", "***", 80, None]


@pytest.mark.parametrize(
    "slip",
    [
        {"kind": "secret", "stringData": {"pin": "4711"}},
        {"apiVersion": "core/v1", "stringData": {"pin": "4711"}},
        {"stringdata": {"pin": "4711"}},
        {"metadata": {"name": "login", "stringData": {"pin": "4711"}}},
        {"stringData": {"pin:4711": None}},
        {"pin": "4711"},
    ],
)
def test_a_mistyped_secret_is_masked_too(slip):
    shown = str(mask_object({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}} | slip))
    assert "4711" not in shown
    assert "login" in shown
