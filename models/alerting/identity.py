"""Alert ids."""

import base64
import hashlib


def alert_id(*parts: object) -> str:
    """The same minutes give the same ids. Fifty bits keep a million alerts apart."""
    digest = hashlib.sha256(repr(parts).encode()).digest()
    return base64.b32encode(digest)[:10].decode().lower()
