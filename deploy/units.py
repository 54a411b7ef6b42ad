"""The files that `rackwatch install` puts on a host, made from those in `systemd/`."""

import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from urllib.parse import urlsplit

import click
from click.shell_completion import BashComplete, ZshComplete
from msgspec import Struct, structs

from rackwatch.core.config.loading import credential_name, load_config, load_config_as_written
from rackwatch.core.config.site import DEFAULT_PATH, DEFAULT_STATE_DIR, Config
from rackwatch.core.errors import InputError
from rackwatch.plugins.curve import CONTROLLER_KEY, agent_key_path, keys_folder

ACCOUNT = "rackwatch"
CONTROLLER = "rackwatch-controller.service"
AGENT = "rackwatch-agent@.service"
UNIT_FOLDER = Path("etc/systemd/system")
SYSUSERS_FILE = Path("etc/sysusers.d/rackwatch.conf")
PAGER_RULE_FILE = Path("etc/rsyslog.d/30-rackwatch.conf")
COMPLETIONS = {
    Path("usr/local/share/bash-completion/completions/rackwatch"): BashComplete,
    Path("usr/local/share/zsh/site-functions/_rackwatch"): ZshComplete,
}
BANNER = "# Written by `rackwatch install`. Make changes with `systemctl edit`, which it keeps.\n"


def program() -> Path:
    return Path(sys.executable).with_name("rackwatch")


def agent_unit(rack: str) -> str:
    return AGENT.replace("@", f"@{rack}")


def services_here(config: Config) -> list[str]:
    """A host runs the services whose secret keys it holds."""
    keys = {CONTROLLER: keys_folder(config) / CONTROLLER_KEY}
    keys |= {agent_unit(rack): agent_key_path(config, rack) for rack in config.racks}
    return [unit for unit, key in keys.items() if key.exists()]


def templates_of(services: list[str]) -> list[str]:
    return sorted({CONTROLLER if unit == CONTROLLER else AGENT for unit in services})


def unit_text(name: str, config_path: Path) -> str:
    config = load_config(config_path)
    paths = {
        Path("/opt/rackwatch/bin/rackwatch"): program(),
        DEFAULT_PATH: config_path,
        DEFAULT_STATE_DIR: config.state_dir,
    }
    # In two steps, since a site's path may begin with a shipped one.
    template = _shipped(name)
    for number, shipped in enumerate(paths):
        template = template.replace(str(shipped), f"{{{number}}}")
    text = template.format(*map(_plain, paths.values()))
    more = [
        f"LoadCredential={credential_name(file)}:{_plain(config_path.parent / file)}\n"
        for file in secret_files(name, config_path)
        if (config_path.parent / file).is_file()
    ]
    if name == CONTROLLER and config.controller.admin_group != ACCOUNT:
        more.append(f"SupplementaryGroups={config.controller.admin_group}\n")
    return BANNER + text.replace("LoadCredential=", "".join(more) + "LoadCredential=")


def secret_files(name: str, config_path: Path) -> list[Path]:
    """Those named by relative paths, which systemd hands over as credentials."""
    return [file for file in named_files(name, config_path) if str(file)[0] not in "/~"]


def named_files(name: str, config_path: Path) -> dict[Path, str]:
    """Every file that a service reads, as written, with the name of its setting."""
    sections = structs.asdict(load_config_as_written(config_path))
    del sections["state_dir"]
    agents = {key: sections.pop(key) for key in ("agent", "racks")}
    return dict(_files_in(agents if name == AGENT else sections))


def _files_in(value: object) -> Iterator[tuple[Path, str]]:
    if isinstance(value, Struct):
        value = structs.asdict(value)
    if isinstance(value, dict):
        for name, member in value.items():
            if isinstance(member, Path) and name.endswith("_file"):
                yield member, name
            yield from _files_in(member)


def pager_rule(receiver: str) -> str:
    """The rsyslog rule that forwards to `HOST` or `HOST:PORT`."""
    try:
        url = urlsplit("//" + receiver.removeprefix("tcp://"))
        host, port = url.hostname or "", url.port or 514
        usable = not url.path and all(char.isalnum() or char in ".-_:" for char in host)
    except ValueError:
        usable = False
    if not usable or not host:
        raise InputError(f"--pager {receiver!r}: write HOST or HOST:PORT, of a TCP syslog receiver")
    return _shipped("rsyslog.conf").replace(
        'target="pager.example.org" port="514"', f'target="{host}" port="{port}"'
    )


def host_files(config_path: Path) -> dict[Path, str]:
    """Each file's content, by its path below the root folder."""
    files = {UNIT_FOLDER / name: unit_text(name, config_path) for name in (CONTROLLER, AGENT)}
    files[SYSUSERS_FILE] = _shipped("sysusers.conf")
    for path, shell in COMPLETIONS.items():
        files[path] = shell(click.Group(), {}, "rackwatch", "_RACKWATCH_COMPLETE").source()
    return files


def _shipped(name: str) -> str:
    return (resources.files("rackwatch.systemd") / name).read_text()


def _plain(path: Path) -> str:
    text = str(path.absolute())
    if not all(char.isalnum() or char in "/._-+@" for char in text):
        raise InputError(f"{text!r} cannot stand in a unit: use a path without spaces or symbols")
    return text
