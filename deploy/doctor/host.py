"""The files and units on this host."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from rackwatch.core.config.site import Config
from rackwatch.core.hostlist import fold
from rackwatch.deploy import install, units
from rackwatch.deploy.doctor.finding import Finding
from rackwatch.deploy.units import AGENT, CONTROLLER
from rackwatch.plugins import curve

PUBLIC_SETTINGS = ("ca_file", "cert_file")


def check_configuration(config: Config, path: Path, services: list[str]) -> Iterator[Finding]:
    nodes = sum(len(rack.node_names) for rack in config.racks.values())
    yield Finding("configuration", "ok", f"{path}: {nodes:,} nodes in {fold(config.racks)}")
    for template in units.templates_of(services):
        for written, setting in units.named_files(template, path).items():
            file = path.parent / written.expanduser()
            if not file.exists():
                yield Finding("configuration", "broken", f"{setting} {file} is missing", "Make it.")
            elif setting not in PUBLIC_SETTINGS and file.stat().st_mode & 0o004:
                text = f"every user may read the secret in {file}"
                yield Finding("configuration", "broken", text, f"Run `chmod o-r {file}`.")
            elif _is_out_of_reach(path, written):
                text = f"the services cannot read {file}"
                cure = f"Name it by a relative path, or let the group {units.ACCOUNT} read it."
                yield Finding("configuration", "broken", text, cure)


def _is_out_of_reach(config_path: Path, written: Path) -> bool:
    read_in_place = written.is_absolute() and install.is_installed(config_path)
    return read_in_place and not install.account_can_read(written)


def check_keys(config: Config, services: list[str]) -> Iterator[Finding]:
    here = [rack for rack in config.racks if units.agent_unit(rack) in services]
    agents = {rack: curve.agent_keys(config, rack) for rack in here}
    if services and CONTROLLER not in services:
        yield Finding("keys", "ok", f"this host runs the agents of {fold(here)}")
        return
    controller, allowed = curve.controller_keys(config).public, curve.allowed_keys(config)
    refused = config.racks.keys() - allowed.values()
    for rack, keys in agents.items():
        if keys.controller != controller or allowed.get(keys.public) != rack:
            refused.add(rack)
    if refused:
        text = f"the controller would refuse the agent of {fold(refused)}"
        cure = "Run `rackwatch enrol RACK`, after `rackwatch keys --revoke RACK` if it has a key."
        yield Finding("keys", "broken", text, cure)
    else:
        yield Finding("keys", "ok", "every rack has one")


def check_units(config_path: Path, services: list[str]) -> Iterator[Finding]:
    if not install.is_installed(config_path):
        text = "no unit runs this configuration, so nothing restarts a dead service"
        yield Finding("systemd", "note", text, "Run `rackwatch install`.")
        return
    for name in (CONTROLLER, AGENT):
        if (install.ROOT / units.UNIT_FOLDER / name).read_text() != units.unit_text(
            name, config_path
        ):
            text = f"{name} is older than the configuration or the program"
            yield Finding("systemd", "broken", text, "Run `rackwatch install` again.")
    asked = subprocess.run(["systemctl", "is-active", *services], capture_output=True, text=True)
    states = dict(zip(services, asked.stdout.split(), strict=False))
    down = [unit for unit in services if states.get(unit) != "active"]
    if down:
        cure = f"Read `journalctl -u {down[0]}`, then run `rackwatch install`."
        yield Finding("systemd", "broken", f"not running: {fold(down)}", cure)
    else:
        yield Finding("systemd", "ok", f"{len(services)} services are running")
