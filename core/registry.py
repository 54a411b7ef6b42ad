"""Finds sources, schedulers, sinks and detectors by name. Ours register as any package's would."""

from importlib.metadata import entry_points
from typing import Any

from rackwatch.core.errors import InputError


def names(group: str) -> list[str]:
    return sorted(entry_points(group=f"rackwatch.{group}").names)


def load(group: str, name: str) -> Any:
    for entry in entry_points(group=f"rackwatch.{group}", name=name):
        return entry.load()
    raise InputError(f"{name!r} is not among the installed {group}: use {', '.join(names(group))}")
