"""Times are Unix seconds inside the program and UTC ISO 8601 outside it."""

import re
from datetime import UTC, datetime

from rackwatch.core.errors import InputError

MINUTE = 60
HOUR = 3600
DAY = 86400
_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(text: str) -> int:
    """Read Unix seconds or ISO 8601, where no offset means UTC."""
    text = text.strip()
    if re.fullmatch(r"\d{9,10}(\.\d*)?", text):
        return int(float(text))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"{text!r} is not a time: write it as 2026-03-10T20:00:00Z or as Unix seconds"
        ) from None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def parse_duration(text: str) -> int:
    """Read a span such as `90m` or `1d12h`, as seconds."""
    if not re.fullmatch(r"(\d+[smhdw])+", text.strip()):
        raise InputError(f"{text!r} is not a duration: write it as 30m, 4h, 2d or 1h30m")
    return sum(int(count) * _UNITS[unit] for count, unit in re.findall(r"(\d+)(\w)", text))


def format_duration(seconds: float) -> str:
    if seconds < 2 * HOUR:
        return f"{seconds / MINUTE:.0f} min"
    if seconds < 2 * DAY:
        return f"{seconds / HOUR:.1f} h"
    return f"{seconds / DAY:.1f} days"
