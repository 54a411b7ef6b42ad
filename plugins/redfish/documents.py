"""Lenient reading of Redfish's JSON, a field at a time. Nothing here raises on an odd value."""

import math
import re
from typing import Any

from rackwatch.plugins.text import printable

Json = dict[str, Any]
ROOT = "/redfish/v1/"
MAX_TEXT = 120


def at(value: Any, *steps: str) -> Any:
    for step in steps:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,6}", step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            return None
    return value


def at_pointer(value: Any, pointer: str) -> Any:
    """Follow a JSON pointer, in which -1 is a list's last item."""
    steps = pointer.split("/")[1:]
    return at(value, *(step.replace("~1", "/").replace("~0", "~") for step in steps))


def number(value: Any) -> float | None:
    if value is None or isinstance(value, bool):
        return None
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def text(value: Any) -> str:
    """A device's string, short and with nothing in it that a terminal or a log would obey."""
    if not isinstance(value, str | int):
        return ""
    return printable(str(value)[:MAX_TEXT].strip())


def items(body: Json, field: str) -> list[tuple[str, Json]]:
    """The objects of a list, each with its pointer. Some BMCs give one object for a list."""
    value = body.get(field)
    if isinstance(value, list):
        return [(f"/{field}/{i}", item) for i, item in enumerate(value) if isinstance(item, dict)]
    return [(f"/{field}", value)] if isinstance(value, dict) else []


def link(value: Any) -> str:
    url = (value.get("@odata.id") or value.get("href")) if isinstance(value, dict) else value
    return url if isinstance(url, str) and url.isprintable() and len(url) < 1000 else ""


def links(value: Any) -> list[str]:
    return [url for item in (value if isinstance(value, list) else [value]) if (url := link(item))]


def last_step(url: str) -> str:
    return url.partition("#")[0].rstrip("/").rpartition("/")[2][:MAX_TEXT]


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts `Fan 2` before `Fan 10`."""
    parts = re.findall(r"([0-9]{1,9})|([^0-9]+)", name.lower())
    return [(int(digits or -1), letters) for digits, letters in parts]
