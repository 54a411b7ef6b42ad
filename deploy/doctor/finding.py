"""What the doctor says of one link."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    link: str
    state: Literal["ok", "note", "broken"]
    text: str
    cure: str = ""
