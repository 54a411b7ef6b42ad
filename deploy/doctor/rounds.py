"""The order of the checks, and which of them apply on this host."""

from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from rackwatch.controller.jobs.checks import check_slurm
from rackwatch.core.config.loading import load_config
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.hostlist import fold
from rackwatch.deploy.doctor import controller, host, pager
from rackwatch.deploy.doctor.devices import Devices
from rackwatch.deploy.doctor.finding import Finding
from rackwatch.deploy.units import CONTROLLER, agent_unit, services_here


def examine(config_path: Path, racks: Collection[str]) -> Iterator[Finding]:
    """With no racks named, try the devices of those whose agents run here."""
    config = load_config(config_path)
    if unknown := set(racks) - config.racks.keys():
        raise InputError(f"{config_path} has no rack {fold(unknown)}")
    try:
        services = services_here(config)
    except PermissionError:
        raise InputError("the doctor has to read the keys and secrets: run it with sudo") from None
    devices = Devices(config, racks or [r for r in config.racks if agent_unit(r) in services])
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "configuration": lambda: host.check_configuration(config, config_path, services),
        "keys": lambda: host.check_keys(config, services),
        "systemd": lambda: host.check_units(config_path, services),
        "BMCs": devices.check,
    }
    if CONTROLLER in services or not services:
        checks |= {
            "controller": lambda: controller.check_running(config),
            "Slurm": lambda: _slurm(config),
            "database": lambda: controller.check_database(config),
            "models": lambda: controller.check_models(config),
            "syslog": lambda: pager.check_syslog(config),
            "pager": lambda: pager.check_forwarding(config),
        }
    else:
        checks["controller"] = lambda: controller.check_reachable(config)
    checks["coverage"] = devices.coverage
    for link, check in checks.items():
        try:
            yield from check()
        except (RackwatchError, OSError) as error:  # one broken link must not hide the next
            yield Finding(link, "broken", str(error))


def _slurm(config: Config) -> Iterator[Finding]:
    for check in check_slurm(config):
        yield Finding(check.name, "ok" if check.ok else "broken", check.text, check.cure)
