"""The last links: the syslog daemon, and the receiver that its rule forwards to."""

import re
import socket
import subprocess
from collections.abc import Iterator

from rackwatch.controller.paging import outbox
from rackwatch.controller.store.reading import database_path, reading
from rackwatch.core import registry
from rackwatch.core.config.paging import SyslogConfig
from rackwatch.core.config.site import Config
from rackwatch.deploy import install, units
from rackwatch.deploy.doctor.finding import Finding
from rackwatch.plugins.sink import Line


def check_syslog(config: Config) -> Iterator[Finding]:
    address = config.syslog.address
    try:
        sink = registry.load("sinks", config.paging.sink)(config)
        sink.send(Line(int(config.clock.now()), "debug", "doctor", "event=doctor"))
    except OSError as error:
        cure = "Start the syslog daemon there, or correct syslog.address."
        yield Finding("syslog", "broken", f"{address}: {error}", cure)
        return
    if failure := _delivery_error(config):
        text = f"{address} takes our line, but not the controller's: {failure}"
        yield Finding("syslog", "broken", text, "Reload the controller, and read its log.")
    else:
        yield Finding("syslog", "ok", f"sent a line to {address}")


def check_forwarding(config: Config) -> Iterator[Finding]:
    """The local socket takes every line, whether or not anything carries it further."""
    if config.paging.observe_only:
        yield Finding("pager", "note", "paging.observe_only is on, so no alert pages")
    if config.syslog.address != SyslogConfig().address:
        return
    rule = install.ROOT / units.PAGER_RULE_FILE
    receiver = rule.exists() and re.search(r'target="(.+?)"\s+port="(\d+)"', rule.read_text())
    if not receiver:
        text = "pages stay on this host, unless a rule of your own forwards them"
        yield Finding("pager", "note", text, "Run `rackwatch install --pager HOST:PORT`.")
    elif subprocess.run(["systemctl", "is-active", "--quiet", "rsyslog.service"]).returncode:
        text = "rsyslog is not running, so nothing is forwarded"
        yield Finding("pager", "broken", text, "Run `systemctl enable --now rsyslog`.")
    else:
        yield _try_receiver(receiver[1], int(receiver[2]))


def _try_receiver(host: str, port: int) -> Finding:
    try:
        socket.create_connection((host, port), 5).close()
    except OSError as error:
        text = f"rsyslog cannot forward to {host}:{port}, so pages wait in its queue: {error}"
        return Finding("pager", "broken", text, "Check that address, and any firewall between.")
    return Finding("pager", "ok", f"{host}:{port}, which rsyslog forwards to, answers")


def _delivery_error(config: Config) -> str | None:
    if not database_path(config).exists():
        return None
    with reading(config) as conn:
        return next((entry.error for entry in outbox.waiting(conn, 1)), None)
