"""Writes the configuration as a person would, and adds to it without losing a comment."""

import json
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import fold
from rackwatch.deploy.layout import Layout

PASSWORD_FILE = "bmc-password"
TEMPLATE = """\
# Rackwatch. After a change: systemctl reload rackwatch-controller 'rackwatch-agent@*'
# This file holds no secret. Secrets are in files beside it, which only root may read;
# after adding or changing one, run `rackwatch install` again.

state_dir: {state_dir}

# Where agents reach the controller. For agents on other hosts: {public_address}
controller:
  address: {controller}

# The BMCs' account, which needs only to read.
{agent}

# Where jobs come from: auto, cli, rest, pyslurm or none.
slurm:
  source: {slurm}

# Where lines go: unix:///dev/log, udp://HOST:514, tcp://HOST:514 or tls://HOST:6514.
syslog:
  address: {syslog}

paging:
  # If true, nobody is paged, and `rackwatch page --log` shows what would have paged.
  observe_only: {observe_only}
  # Heat, fans, power loss, incidents and blind monitoring page. To change that:
  # routes: {{idle_power: crit, fan_drop: {{CONFIRMED: warning}}}}

# Each rack has an agent. Add one with `rackwatch enrol`. A rack may also list its PDUs:
#   pdus: {{a: {{address: "https://r01-pdu-a"}}}}
racks:
{racks}"""


class Answers(Struct, frozen=True, kw_only=True):
    state_dir: Path
    controller: str
    syslog: str
    bmc_user: str | None
    slurm: bool
    observe_only: bool


def first_text(answers: Answers, layout: Layout) -> str:
    account = f"agent:\n  redfish:\n    username: {_quoted(answers.bmc_user or 'monitor')}\n"
    account += f"    password_file: {PASSWORD_FILE}"
    return TEMPLATE.format(
        state_dir=_quoted(str(answers.state_dir.absolute())),
        public_address=f"tcp://{socket.gethostname()}:7470",
        controller=_quoted(answers.controller),
        agent=account if answers.bmc_user else "# " + account.replace("\n", "\n# "),
        slurm="auto" if answers.slurm else "none",
        syslog=_quoted(answers.syslog),
        observe_only=json.dumps(answers.observe_only),
        racks="".join(_rack(name, bmcs, "  ") for name, bmcs in layout.items()),
    )


def with_rack(text: str, name: str, bmcs: Mapping[str, str]) -> str:
    """Put the rack after the last one."""
    root: Any = yaml.compose(text)
    racks = next(value for key, value in root.value if key.value == "racks")
    if racks.flow_style:
        raise InputError(f"racks is written in braces: add {name} by hand, and leave --nodes out")
    lines = (text if text.endswith("\n") else text + "\n").splitlines(keepends=True)
    last = racks.value[-1][0].start_mark
    indent = " " * last.column
    end = last.line + 1
    for number in range(end, len(lines)):
        if lines[number].startswith(indent) and lines[number].strip():
            end = number + 1
        elif lines[number].strip() and not lines[number].startswith("#"):
            break
    return "".join([*lines[:end], _rack(name, bmcs, indent), *lines[end:]])


def _rack(name: str, bmcs: Mapping[str, str], indent: str) -> str:
    nodes_at: dict[str, list[str]] = {}
    for node, address in bmcs.items():
        nodes_at.setdefault(address, []).append(node)
    lines = [f"{_quoted(name)}:", f"  nodes: {_quoted(fold(bmcs))}"]
    if len(nodes_at) == 1:
        lines.append(f"  bmc: {_quoted(next(iter(nodes_at)))}")
    else:
        lines.append("  bmc:")
        lines += [f"    {_quoted(fold(nodes))}: {_quoted(at)}" for at, nodes in nodes_at.items()]
    return "".join(f"{indent}{line}\n" for line in lines)


def _quoted(text: str) -> str:
    return text if text.isidentifier() and yaml.safe_load(text) == text else json.dumps(text)
