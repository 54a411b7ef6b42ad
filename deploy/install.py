"""Makes a host run the services that it holds keys for. Running it again is how to upgrade."""

import grp
import os
import pwd
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from rackwatch.core.config.loading import load_config
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.deploy import units
from rackwatch.deploy.units import ACCOUNT, AGENT, CONTROLLER, UNIT_FOLDER
from rackwatch.plugins.curve import keys_folder
from rackwatch.plugins.files import write_atomically

ROOT = Path("/")
HIDDEN_FROM_SERVICES = ("/home", "/root", "/tmp", "/var/tmp", "/run/user")  # by their hardening
LINK = Path("usr/local/bin/rackwatch")


def install(config_path: Path, pager: str | None) -> Iterator[str]:
    """Yield a sentence for each step taken."""
    config = load_config(config_path)
    _check_host(config, config_path, pager)
    yield from write_files(config_path, pager, ROOT)
    _run("systemd-sysusers", str(ROOT / units.SYSUSERS_FILE))
    _hand_over(config, config_path)
    if pager:
        _run("systemctl", "restart", "rsyslog.service")
    services = units.services_here(config)
    for unit in sorted(_enabled() - {*services}):
        _run("systemctl", "disable", "--now", unit)
        yield f"Stopped {unit}, whose rack or key is no longer here."
    _start(services)
    yield f"Started {', '.join(services)}."


def write_files(config_path: Path, pager: str | None, root: Path) -> Iterator[str]:
    files = units.host_files(config_path)
    if pager:
        files[units.PAGER_RULE_FILE] = units.pager_rule(pager)
    for name, text in files.items():
        path = root / name
        if not path.exists() or path.read_text() != text:
            make_public_folder(path.parent)
            write_atomically(path, text.encode(), 0o644)
            yield f"Wrote {path}"
    link = root / LINK
    if link.is_symlink() or not link.exists():
        make_public_folder(link.parent)
        link.unlink(missing_ok=True)
        link.symlink_to(units.program())


def is_installed(config_path: Path) -> bool:
    """Whether this host's units run this configuration."""
    unit = ROOT / UNIT_FOLDER / AGENT
    return unit.exists() and f"--config {config_path.absolute()} " in unit.read_text()


def start_agent(rack: str) -> None:
    """Bring in one more rack, and disturb no other."""
    _run("systemctl", "reload", CONTROLLER)
    _start([units.agent_unit(rack)])


def make_public_folder(path: Path) -> None:
    """Whatever the umask: hardened sites give root 077, and the services must get in."""
    if not path.is_dir():
        make_public_folder(path.parent)
        path.mkdir()
        path.chmod(0o755)


def _check_host(config: Config, config_path: Path, pager: str | None) -> None:
    if os.geteuid() != 0:
        raise InputError("installing needs root: use sudo, or --root DIR to only write the files")
    if not Path("/run/systemd/system").is_dir():
        raise InputError("systemd is not running here: use --root DIR to only write the files")
    for path in (units.program(), Path(sys.executable), config_path, config.state_dir):
        if any(path.resolve().is_relative_to(folder) for folder in HIDDEN_FROM_SERVICES):
            raise InputError(
                f"the services cannot see {path.resolve()}: keep the program, its Python, the "
                f"configuration and state_dir outside {', '.join(HIDDEN_FROM_SERVICES)}"
            )
    if pager and not (ROOT / units.PAGER_RULE_FILE).parent.is_dir():
        raise InputError("--pager needs rsyslog: install it first")
    if pager and not config.syslog.address.startswith("unix://"):
        raise InputError("--pager forwards from the local rsyslog: remove syslog.address first")
    if (group := config.controller.admin_group) != ACCOUNT:
        try:
            grp.getgrnam(group)
        except KeyError:
            raise InputError(f"controller.admin_group: there is no group {group!r}") from None
    services = units.services_here(config)
    if not services:
        raise InputError(
            f"{keys_folder(config)} holds no key, so nothing would run here: run `rackwatch keys` "
            "on the controller's host, and move each agent's key to that folder on its host"
        )
    for name in units.templates_of(services):
        for file in units.secret_files(name, config_path):
            if not (config_path.parent / file).exists():
                raise InputError(
                    f"{config_path} names {file}, which is not beside it: put it there"
                )


def _hand_over(config: Config, config_path: Path) -> None:
    """Give the state folder to the services' account, and check that they can start."""
    folder = config.state_dir.resolve()
    if folder.stat().st_uid != pwd.getpwnam(ACCOUNT).pw_uid:
        if ACCOUNT not in folder.name:  # a slip such as /var/lib must not be given away
            raise InputError(
                f"state_dir {folder} belongs to another user: if it is for Rackwatch alone, "
                f"run `chown -R {ACCOUNT}: {folder}`, and install again"
            )
        _run("chown", "-hR", f"{ACCOUNT}:", str(folder))
    folder.chmod(0o755)  # any user may reach the socket; each file guards itself
    for path in (units.program(), Path(__file__), config_path):
        if not account_can_read(path):
            raise InputError(
                f"the user {ACCOUNT} cannot read {path}: it holds no secret, "
                "so open it and its folders with `chmod -R a+rX`"
            )


def account_can_read(path: Path) -> bool:
    command = ["setpriv", f"--reuid={ACCOUNT}", f"--regid={ACCOUNT}", "--init-groups"]
    return subprocess.run([*command, "test", "-r", path], capture_output=True).returncode == 0


def _enabled() -> set[str]:
    wanted = ROOT / UNIT_FOLDER / "multi-user.target.wants"
    patterns = (CONTROLLER, units.agent_unit("*"))
    return {path.name for pattern in patterns for path in wanted.glob(pattern)}


def _start(services: list[str]) -> None:
    _run("systemctl", "daemon-reload")
    _run("systemctl", "enable", *services)
    _run("systemctl", "restart", *services)


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RackwatchError(f"`{' '.join(command)}` failed: {' '.join(done.stderr.split())}")
