"""Where job context comes from, and what Rackwatch may do in return: notes and draining."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from rackwatch.core import registry
from rackwatch.core.alerts import Kind
from rackwatch.core.config.section import Section

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class MailConfig(Section):
    sender: Annotated[str, Meta(description="The address that notes come from.")]
    domain: Annotated[str, Meta(description="A user's address is `USER@` and this domain.")]
    host: Annotated[str, Meta(description="The SMTP relay.")] = "localhost"
    port: Annotated[int, Meta(description="The relay's port.", ge=1, le=65535)] = 25
    starttls: Annotated[bool, Meta(description="Insist on verified TLS to the relay.")] = False
    batch_minutes: Annotated[
        int, Meta(description="How long a user's notes gather into one mail.", ge=0)
    ] = 15

    def __post_init__(self) -> None:
        if "@" not in self.sender or not self.sender.isprintable():
            raise ValueError("`sender` must be an address, such as hpc-support@example.org")
        if "@" in self.domain or len(self.domain.split()) != 1:
            raise ValueError("`domain` must be a bare domain, such as example.org")


class DrainConfig(Section):
    kinds: Annotated[
        tuple[Kind, ...], Meta(description="The kinds of CRITICAL alert that drain their node.")
    ]
    dry_run: Annotated[bool, Meta(description="Only log what would be drained.")] = True
    token_file: Annotated[
        Path | None, Meta(description="Holds a Slurm JWT that may drain, used for nothing else.")
    ] = None
    max_per_hour: Annotated[int, Meta(description="Most drains in any hour.", ge=1)] = 2
    max_total: Annotated[
        int, Meta(description="Most nodes that Rackwatch may have drained at once.", ge=1)
    ] = 5

    def __post_init__(self) -> None:
        for kind in (Kind.MONITORING, Kind.RACK_COMMON_MODE, Kind.CROSS_PLANE_DRIFT):
            if kind in self.kinds:
                raise ValueError(f"{kind} is no fault of one node: take it out of `kinds`")
        if not self.dry_run and self.token_file is None:
            raise ValueError("draining needs a credential of its own: set `token_file`")


class SlurmConfig(Section):
    source: Annotated[
        str,
        Meta(
            description="`cli`, `rest`, `pyslurm` or `none`. `auto` is `rest` if `url` is set, "
            "else `pyslurm` if that is installed, else `cli`."
        ),
    ] = "auto"
    url: Annotated[
        str | None, Meta(description="slurmrestd, as `unix:///PATH` or `https://HOST:PORT`.")
    ] = None
    token_file: Annotated[
        Path | None, Meta(description="Holds slurmrestd's JWT, and is read anew for each query.")
    ] = None
    ca_file: Annotated[
        Path | None, Meta(description="The CA that signed slurmrestd's certificate.")
    ] = None
    hook_address: Annotated[
        str | None,
        Meta(description="Where the controller hears `rackwatch-hook`, as `tcp://HOST:PORT`."),
    ] = None
    mail: Annotated[MailConfig | None, Meta(description="Mails notes to jobs' owners.")] = None
    drain: Annotated[DrainConfig | None, Meta(description="Drains faulty nodes.")] = None

    def __post_init__(self) -> None:
        if self.source not in ("auto", "none", "cli", "rest", "pyslurm"):
            _check_source(self.source)
        if self.source == "rest" and not self.url:
            raise ValueError("`source: rest` needs `url`, such as unix:///run/slurmrestd.sock")
        if self.source == "none" and (self.hook_address or self.mail or self.drain):
            raise ValueError("the hook, mail and draining need Slurm: choose another `source`")
        if self.url:
            _check_url(self.url)
        if self.hook_address:
            _check_hook_address(self.hook_address)
        if self.drain and self.token_file and self.drain.token_file == self.token_file:
            raise ValueError("draining needs a credential of its own: use another `token_file`")


def _check_source(name: str) -> None:
    installed = registry.names("schedulers")
    if name not in installed:
        raise ValueError(f"`source` cannot be {name!r}: use auto, none, {', '.join(installed)}")


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme == "unix" and parts.path and not parts.netloc:
        return
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write `url` as unix:///PATH or https://HOST:PORT")
    if parts.username:
        raise ValueError("`url` may hold no credentials: use `token_file`")
    if parts.scheme == "http" and parts.hostname not in _LOOPBACK:
        raise ValueError("plain HTTP would show the token to the network: use https:// or unix://")


def _check_hook_address(address: str) -> None:
    parts = urlsplit(address)
    if parts.scheme != "tcp" or not parts.port or parts.hostname in (None, "*", "0.0.0.0", "::"):
        raise ValueError("write `hook_address` as tcp://HOST:PORT, with a HOST that hooks reach")
