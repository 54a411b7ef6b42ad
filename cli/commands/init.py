import sys
from pathlib import Path

import click

from rackwatch.cli.options import config_path_option
from rackwatch.core.config.controller import ControllerConfig
from rackwatch.core.config.paging import SyslogConfig
from rackwatch.core.config.site import DEFAULT_STATE_DIR
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand
from rackwatch.deploy import layout
from rackwatch.deploy.config_text import Answers, first_text
from rackwatch.deploy.enrolment import create_site, refuse_existing
from rackwatch.plugins.text import printable


@click.command()
@config_path_option
@click.option(
    "--racks",
    "table",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV table with the columns node (or a hostlist), rack, and optionally bmc.",
)
@click.option("--rack", "racks", multiple=True, metavar="NAME=HOSTLIST", help="A rack. Repeatable.")
@click.option("--nodes", metavar="HOSTLIST", help="Watch these nodes only, and do not ask Slurm.")
@click.option("--bmc", metavar="PATTERN", help="Each BMC's address, as in 'https://{node}-bmc'.")
@click.option(
    "--bmc-user",
    metavar="NAME",
    help="A read-only account. Its password is asked for, or read from standard input.",
)
@click.option("--no-slurm", is_flag=True, help="This site has no Slurm.")
@click.option("--observe-only", is_flag=True, help="Begin by paging nobody.")
@click.option(
    "--controller",
    default=ControllerConfig().address,
    show_default=True,
    metavar="ADDRESS",
    help="Where agents reach the controller.",
)
@click.option(
    "--syslog",
    default=SyslogConfig().address,
    show_default=True,
    metavar="ADDRESS",
    help="Where lines go.",
)
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_STATE_DIR,
    show_default=True,
    help="A folder on a local disk, for Rackwatch alone.",
)
def command(
    config_path: Path,
    table: Path | None,
    racks: tuple[str, ...],
    nodes: str | None,
    bmc: str | None,
    bmc_user: str | None,
    no_slurm: bool,
    observe_only: bool,
    controller: str,
    syslog: str,
    state_dir: Path,
) -> None:
    """Write a first configuration, make the keys and pin the BMCs' certificates.

    Every node that Slurm knows must be given a rack, since racks are never guessed. Nodes that
    Slurm does not know, such as login and storage nodes, may be listed too.
    """
    refuse_existing(config_path)
    rows = [*(layout.rows_of_table(table) if table else ()), *layout.rows_of_options(racks)]
    placed = layout.place(rows, bmc)
    layout.require(placed, expand(nodes) if nodes else () if no_slurm else layout.slurm_nodes())
    if nodes:
        placed = layout.keep_only(placed, expand(nodes))
    if not placed:
        raise InputError("say which nodes stand in which rack, with --racks or --rack")
    answers = Answers(
        state_dir=state_dir,
        controller=controller,
        syslog=syslog,
        bmc_user=bmc_user,
        slurm=not no_slurm,
        observe_only=observe_only,
    )
    password = _password(bmc_user) if bmc_user else None
    for step in create_site(config_path, first_text(answers, placed), password):
        click.echo(printable(step))
    click.echo("Next: `rackwatch install`.")


def _password(user: str) -> str:
    if sys.stdin.isatty():
        # Twice, since a wrong one sent to every BMC is a step towards locking the account.
        prompt = f"BMC password of {user}"
        return str(click.prompt(prompt, hide_input=True, confirmation_prompt=True, err=True))
    if password := sys.stdin.readline().rstrip("\r\n"):
        return password
    raise InputError("--bmc-user needs a password: give it on standard input")
