"""A line's `key=value` fields, which are the same on every transport."""

import re
from collections.abc import Mapping

from rackwatch.plugins.text import printable

MAX_TEXT_BYTES = 880  # leaves room for the header within the 1,024 bytes that every relay takes
_BARE = re.compile(r"[\w.,:/@+\[\]-]+", re.ASCII)
_CUT = "..."


def format_fields(fields: Mapping[str, object]) -> str:
    """Leave out empty fields, and shorten the longest until the line fits."""
    values = {
        key: printable(str(value)[:MAX_TEXT_BYTES])
        for key, value in fields.items()
        if value not in (None, "")
    }
    while len((text := _join(values)).encode()) > MAX_TEXT_BYTES:
        longest = max(values, key=lambda key: len(_quote(values[key]).encode()))
        keep = len(values[longest]) * 9 // 10 - len(_CUT)
        values[longest] = values[longest][:keep] + _CUT
    return text


def _join(values: Mapping[str, str]) -> str:
    return " ".join(f"{key}={_quote(value)}" for key, value in values.items())


def _quote(value: str) -> str:
    if _BARE.fullmatch(value):
        return value
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
