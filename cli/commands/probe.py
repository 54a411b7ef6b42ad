from collections import defaultdict
from pathlib import Path

import click
import msgspec

from rackwatch.agent.probe import probe_address, probe_configured
from rackwatch.cli.options import config_path_option, json_option
from rackwatch.core.config.loading import load_config
from rackwatch.core.config.racks import PduConfig, RedfishConfig, SnmpConfig
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.signals import POWER
from rackwatch.plugins.findings import Findings, LeftOut, NodeFindings, PduFindings
from rackwatch.plugins.source import Gap

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NAMES_SHOWN = 6


@click.command("probe")
@click.argument("target", metavar="URL")
@click.option("--username", help="A read-only account. Without one, no credentials are sent.")
@click.option("--password-file", type=FILE, help="Holds its password.")
@click.option("--ca-file", type=FILE, help="Verify the certificate by this CA.")
@click.option("--fingerprint", metavar="SHA256", help="Verify the certificate by its fingerprint.")
@click.option("--password-over-http", is_flag=True, help="Send the password to http:// too.")
@click.option("--old-ciphers", is_flag=True, help="Allow TLS 1.0 and weak ciphers.")
@click.option("--community-file", type=FILE, help="Holds the SNMP v2c community.")
@click.option("--all", "show_all", is_flag=True, help="List each sensor that was left out.")
@config_path_option
@json_option
def command(
    target: str,
    username: str | None,
    password_file: Path | None,
    ca_file: Path | None,
    fingerprint: str | None,
    password_over_http: bool,
    old_ciphers: bool,
    community_file: Path | None,
    show_all: bool,
    config_path: Path,
    as_json: bool,
) -> None:
    """Discover one BMC or PDU and read it once.

    Shows each value, where it came from, and what was left out. In place of a URL, name a node
    or a PDU to reach it with the configuration's settings, SNMP v3 among them.
    """
    try:
        if "://" in target or not config_path.exists():
            redfish = RedfishConfig(
                username=username,
                password_file=password_file,
                ca_file=ca_file,
                password_over_http=password_over_http,
                old_ciphers="probe" if old_ciphers else None,
            )
            snmp = SnmpConfig(community_file=community_file) if community_file else None
            found = probe_address(
                PduConfig(address=target, redfish=redfish, snmp=snmp), fingerprint
            )
        else:
            found = probe_configured(load_config(config_path), target)
    except ValueError as error:
        raise InputError(str(error)) from None
    except Gap as error:
        raise RackwatchError(f"{target}: {error}") from None
    if not (found.nodes or found.pdus):
        cause = next(iter(found.unread.values()), "it lists no system, chassis or PDU")
        raise RackwatchError(f"{target}: {cause}")
    click.echo(msgspec.json.encode(found) if as_json else "\n".join(_lines(found, show_all)))


def _lines(found: Findings, show_all: bool) -> list[str]:
    lines = [line for node in found.nodes for line in _node(node, show_all)]
    lines += [line for pdu in found.pdus for line in _pdu(pdu)]
    if found.requests_per_poll is not None:
        lines.append(f"Requests in each poll: {found.requests_per_poll}")
    unread = list(found.unread.values())
    if unread and not show_all:
        unread = [f"{len(unread)} linked resources; --all lists them"]
    return lines + [f"Not read: {reason}" for reason in unread]


def _node(node: NodeFindings, show_all: bool) -> list[str]:
    title = filter(
        None, (f"Node {node.id}", node.model, node.firmware and f"firmware {node.firmware}")
    )
    rows = [
        (
            name,
            f"{value:g}",
            node.sensors.get(name, ""),
            _short(node.sources.get(name, ""), show_all),
        )
        for name, value in (node.signals | node.status).items()
    ]
    lines = [", ".join(title), *_table(rows)]
    if node.critical_parts:
        lines.append(f"Critical now: {', '.join(node.critical_parts)}")
    return [*lines, *_left_out(node.left_out, show_all), ""]


def _short(source: str, show_all: bool) -> str:
    first, *more = source.split(" + ")
    return source if show_all or not more else f"{first} and {len(more)} more"


def _left_out(sensors: list[LeftOut], show_all: bool) -> list[str]:
    by_reason = defaultdict(list)
    for sensor in sensors:
        by_reason[sensor.reason].append(sensor)
    lines = []
    for reason, group in by_reason.items():
        names = list(dict.fromkeys(sensor.name for sensor in group))
        more = f" and {len(names) - NAMES_SHOWN} more" * (len(names) > NAMES_SHOWN)
        lines.append(f"Left out, as {reason}:")
        rows = [
            (it.name, "" if it.value is None else f"{it.value:g}", it.unit, it.source)
            for it in group
        ]
        lines += _table(rows) if show_all else [f"  {', '.join(names[:NAMES_SHOWN])}{more}"]
    return lines


def _pdu(pdu: PduFindings) -> list[str]:
    total = "none" if pdu.power_w is None else f"{pdu.power_w:g}"
    rows = [(POWER, total, "W", pdu.sources.get(POWER, ""))]
    rows += [
        (f"outlet {name}", f"{w:g}", "W", pdu.sources[name]) for name, w in pdu.outlets.items()
    ]
    return [f"PDU {pdu.id}", *_table(rows), ""]


def _table(rows: list[tuple[str, str, str, str]]) -> list[str]:
    """Never wrapped or cut, so that a source can be pasted into the configuration."""
    a, b, c = (max((len(row[column]) for row in rows), default=0) for column in range(3))
    return [f"  {r[0]:<{a}}  {r[1]:>{b}}  {r[2]:<{c}}  {r[3]}".rstrip() for r in rows]
