import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitsync.model.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("1.5m", 90), ("250ms", 0.25), ("2d", 172800)]
)
def test_a_duration_is_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "m", "-1s", "1w", "1,5m", "5M", "1m30"])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="such as 30s"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-1, "0s"), (0.44, "0.4s"), (9.96, "10s"), (59.6, "1m"), (185, "3m5s"), (7210, "2h"), (349200, "4d1h")],
)
def test_a_duration_is_rounded_for_reading(seconds, text):
    assert format_duration(seconds) == text


@given(st.floats(0, 1e9))
def test_what_we_print_reads_back_to_within_five_percent(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05, abs=0.051)
