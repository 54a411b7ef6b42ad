"""Gathers Rackwatch and all that it needs into one folder, for a site with no internet."""

import json
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from rackwatch.core.errors import InputError, RackwatchError


def build_wheelhouse(folder: Path, source: Path | None, extras: Sequence[str]) -> None:
    if any(folder.glob("*.whl")):
        raise InputError(f"{folder} holds wheels already: name an empty folder")
    origin = source.resolve().as_uri() if source else _installed_from()
    name = f"rackwatch[{','.join(extras)}]" if extras else "rackwatch"
    pip = [sys.executable, "-m", "pip", "wheel", "--disable-pip-version-check"]
    command = [*pip, "--wheel-dir", str(folder), f"{name} @ {origin}"]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise RackwatchError("pip could not build the wheelhouse: its reason is above")


def _installed_from() -> str:
    """Never by name from an index, where `rackwatch` may be somebody else's package."""
    record = metadata.distribution("rackwatch").read_text("direct_url.json")
    if record is None:
        raise InputError("say where Rackwatch's checkout or wheel is, with --source")
    origin = json.loads(record)
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return str(origin["url"])
