"""Lengths of time as people write them: 90s, 5m, 1h30m."""

import re
from datetime import datetime

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"(\d+(?:\.\d+)?)(ms|[dhms])"


def parse_duration(text: str) -> float:
    """Seconds. Raises ValueError."""
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(f"{text!r} is not a duration; give a number with a unit, such as 30s, 5m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def format_duration(seconds: float) -> str:
    """Rounded for reading: 0.4s, 12s, 3m5s, 2h, 4d1h."""
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f}".removesuffix(".0") + "s"
    whole = round(seconds)
    for large, small in ("dh", "hm", "ms"):
        if whole >= _UNITS[large]:
            count, rest = divmod(whole, int(_UNITS[large]))
            rest //= int(_UNITS[small])
            return f"{count}{large}" + (f"{rest}{small}" if rest else "")
    return f"{whole}s"


def span_between(start: datetime, end: datetime) -> str:
    """In whole seconds at the finest. Clocks that disagree give 0s."""
    return format_duration(max(int((end - start).total_seconds()), 0))
