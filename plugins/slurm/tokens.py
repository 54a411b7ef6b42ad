"""Slurm's JWTs. Read for each use, so that a site can rotate the file."""

import base64
import json
import re
import time
from pathlib import Path

from msgspec import Struct

from rackwatch.core.times import format_time
from rackwatch.plugins.slurm.records import SlurmError

RENEW = "Write a new token to the file with `scontrol token`; no restart is needed."


class Token(Struct, frozen=True):
    secret: str
    user: str


def read_token(path: Path) -> Token:
    """Takes the bare token, or the `SLURM_JWT=...` line that `scontrol token` prints."""
    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise SlurmError(
            f"the token in {path} cannot be read ({error.strerror})",
            "Let the controller's user read that file.",
        ) from None
    found = re.search(r"eyJ[\w-]+\.([\w-]+)\.[\w-]+", text, re.ASCII)
    try:
        claims = json.loads(base64.urlsafe_b64decode(found[1] + "==") if found else "")
        user, expiry = str(claims.get("sun", "")), float(claims.get("exp", "inf"))
    except (ValueError, TypeError, AttributeError):
        found = None
    if not found:
        raise SlurmError(f"{path} holds no JWT", RENEW)
    # Older releases answer an expired token just as they answer when slurmctld is down.
    if expiry < time.time():
        raise SlurmError(f"the token in {path} expired at {format_time(expiry)}", RENEW)
    return Token(found[0], user)
