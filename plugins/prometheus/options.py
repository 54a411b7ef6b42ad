"""What a rack's `sources: {prometheus: ...}` may say."""

import re
from pathlib import Path
from typing import Any

import msgspec

from rackwatch.core.config.racks import check_address
from rackwatch.core.config.section import Section
from rackwatch.core.errors import InputError
from rackwatch.plugins.prometheus.presets import PRESETS


class Options(Section):
    url: str
    presets: tuple[str, ...] = ("node_exporter",)
    queries: dict[str, str | None] = {}  # by signal; null drops a preset's
    node_label: str = "instance"
    ca_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None  # without a username, it holds a bearer token
    password_over_http: bool = False

    def __post_init__(self) -> None:
        check_address(self.url, ("https", "http"))
        if unknown := set(self.presets) - PRESETS.keys():
            raise ValueError(f"there is no preset {min(unknown)!r}: use {' or '.join(PRESETS)}")
        for signal in self.queries:
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,30}N?[a-z0-9_]{0,30}", signal):
                raise ValueError(f"{signal!r} is not a signal name: write it like ib_errors_per_s")
        if not self.signals:
            raise ValueError("nothing would be read: give presets or queries")
        if not re.fullmatch(r"[A-Za-z_]\w*", self.node_label, re.ASCII):
            raise ValueError(f"{self.node_label!r} is not a label's name: write it like instance")
        if any(not path.is_absolute() for path in (self.ca_file, self.password_file) if path):
            raise ValueError("give ca_file and password_file as absolute paths")
        if self.username and not self.password_file:
            raise ValueError("username needs a password_file")
        if self.password_file and not (self.url.startswith("https") or self.password_over_http):
            raise ValueError("the password would travel in clear: use https, or password_over_http")

    @property
    def signals(self) -> dict[str, str]:
        """Each signal's query."""
        preset = {signal: query for name in self.presets for signal, query in PRESETS[name].items()}
        return {signal: query for signal, query in (preset | self.queries).items() if query}


def read_options(rack: str, given: dict[str, Any]) -> Options:
    try:
        return msgspec.convert(given, Options, strict=False, dec_hook=lambda _, name: Path(name))
    except msgspec.ValidationError as error:
        keys = f" (the keys are {', '.join(Options.__struct_fields__)})" * ("field" in str(error))
        raise InputError(f"racks.{rack}.sources.prometheus: {error}{keys}") from None
