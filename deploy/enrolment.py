"""Brings a new site, or one more rack, to where its services can start."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from rackwatch.agent.enrolment import pin_certificates
from rackwatch.core.config.loading import load_config, parse_config
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import fold
from rackwatch.deploy import install
from rackwatch.deploy.config_text import PASSWORD_FILE, with_rack
from rackwatch.deploy.layout import place
from rackwatch.deploy.units import CONTROLLER, agent_unit, services_here
from rackwatch.plugins.curve import agent_key_path, keys_folder, make_keys
from rackwatch.plugins.files import write_atomically


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists: edit it, add a rack with `rackwatch enrol`, or remove it")


def create_site(path: Path, text: str, password: str | None) -> Iterator[str]:
    """Yield a sentence for each step taken. Nothing is written unless the text is valid."""
    config = _checked(text, path)
    install.make_public_folder(path.absolute().parent)
    install.make_public_folder(config.state_dir)
    if password is not None:
        write_atomically(path.with_name(PASSWORD_FILE), password.encode() + b"\n")
    write_atomically(path, text.encode(), 0o644)
    nodes = sum(len(rack.node_names) for rack in config.racks.values())
    yield f"Wrote {path}: {nodes:,} nodes in {fold(config.racks)}."
    yield f"Made {len(make_keys(config))} keys in {keys_folder(config)}."
    yield from _pin(config, config.racks)


def enrol_rack(path: Path, rack: str, nodes: str | None, bmc: str | None) -> Iterator[str]:
    config = load_config(path)
    if CONTROLLER not in services_here(config):
        raise InputError(f"{keys_folder(config)} lacks the controller's key: enrol on its host")
    if rack in config.racks and (nodes or bmc):
        raise InputError(f"{path} has {rack} already: edit it there, and leave out the options")
    if rack not in config.racks:
        config = _add(config, path, rack, nodes, bmc)
        yield f"Added {rack} to {path}."
    if agent_key_path(config, rack) in make_keys(config):
        yield f"Made {agent_key_path(config, rack)}."
    yield from _pin(config, [rack])
    if install.is_installed(path) and agent_unit(rack) in services_here(config):
        install.start_agent(rack)
        yield f"Reloaded the controller, and started {agent_unit(rack)}."


def _add(config: Config, path: Path, rack: str, nodes: str | None, bmc: str | None) -> Config:
    if not nodes:
        raise InputError(f"{path} has no rack {rack}: give its nodes with --nodes")
    bmcs = place([(nodes, rack, None)], bmc or _shared_pattern(config)).get(rack, {})
    try:
        text = with_rack(path.read_text("utf-8-sig"), rack, bmcs)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8: save it so, or add the rack by hand") from None
    config = _checked(text, path)
    write_atomically(path.resolve(), text.encode(), path.stat().st_mode & 0o777)
    return config


def _shared_pattern(config: Config) -> str | None:
    first, *others = (rack.bmc for rack in config.racks.values())
    is_pattern = isinstance(first, str) and "{node}" in first
    return str(first) if is_pattern and all(bmc == first for bmc in others) else None


def _checked(text: str, path: Path) -> Config:
    try:
        return parse_config(text.encode(), path)
    except InputError as error:
        raise InputError(f"nothing was written, since this would be wrong in {error}") from None


def _pin(config: Config, racks: Iterable[str]) -> Iterator[str]:
    outcomes = pin_certificates(replace(config, racks={rack: config.racks[rack] for rack in racks}))
    failed = [outcome for outcome in outcomes if not outcome.ok]
    yield f"Pinned the certificates of {len(outcomes) - len(failed)} of {len(outcomes)} devices."
    if failed:
        names = fold(outcome.name for outcome in failed)
        yield f"{failed[0].name}: {failed[0].text}"
        yield f"For all that were not pinned: rackwatch trust '{names}'"
