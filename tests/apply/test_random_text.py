import pytest

from gitsync.engine.plan.random_text import could_render_as


def pem(*lines):
    return "\n".join(["ca: |", "-----BEGIN CERTIFICATE-----", *lines, "-----END CERTIFICATE-----"])


@pytest.mark.parametrize(
    ("one", "other", "live", "fits"),
    [
        ("aaaaaaaa=", "bbbbbbbb=", "set by\nhand", True),
        ("u:aaaaaaaa@db", "u:bbbbbbbb@db", "u:by:hand@db", True),
        ("u:aaaaaaaa@db", "u:bbbbbbbb@db", "u:cccccccc@db?tls=off", False),
        ("aaaaaaaa new aaaaaaaa", "bbbbbbbb new bbbbbbbb", "cccccccc old cccccccc", False),
        ("a=1\nb=aaaaaaaa", "a=1\nb=bbbbbbbb", "a=1\nb=cccccccc\ngone=1", False),
        ("2026-12-26T19:20:49Z", "2026-12-26T19:20:50Z", "2025-01-01T01:01:01Z", True),
        (*(f"u:$2a$10${'a' * 20}.{each * 32}" for each in "bc"), f"u:$2a$10${'d' * 53}", True),
        (pem("aaaa", "same"), pem("bbbb", "same"), pem("cccc", "other", "more=="), True),
    ],
)
def test_only_the_fixed_text_must_match(one, other, live, fits):
    assert could_render_as(one, other, live) is fits
