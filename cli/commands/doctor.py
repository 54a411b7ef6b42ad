import json
import sys
from pathlib import Path

import click
import msgspec

from rackwatch.cli.options import config_path_option, json_option
from rackwatch.deploy.doctor.rounds import examine
from rackwatch.plugins.text import printable

COLOURS = {"ok": "green", "note": "yellow", "broken": "red"}


@click.command()
@config_path_option
@click.option(
    "--rack",
    "racks",
    multiple=True,
    metavar="NAME",
    help="Try this rack's devices, and not those of every agent on this host. May be repeated.",
)
@json_option
def command(config_path: Path, racks: tuple[str, ...], as_json: bool) -> None:
    """Try every link from the BMCs to syslog, and name the broken one and its cure.

    It also lists the kinds of fault that each type of node cannot show. It pages nobody, and
    exits 1 if a link is broken.
    """
    broken = False
    for finding in examine(config_path, racks):
        broken |= finding.state == "broken"
        if as_json:
            click.echo(json.dumps(msgspec.to_builtins(finding)))
            continue
        state = click.style(f"{finding.state:<7}", fg=COLOURS[finding.state])
        click.echo(f"{state}{finding.link:<14}{printable(finding.text)}")
        if finding.cure:
            click.echo(f"{'':<21}{printable(finding.cure)}")
    sys.exit(int(broken))
