import sysconfig
from pathlib import Path

import click

from rackwatch.cli.options import config_option
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.plugins.slurm.hook_client import KEY_FOLDER
from rackwatch.plugins.slurm.hook_keys import hook_key_path, make_hook_keys


@click.command()
@config_option
@click.option("--nodes", is_flag=True, help="Add the node Epilog, for notes in jobs' output.")
def command(config: Config, nodes: bool) -> None:
    """Print the lines for slurm.conf that install rackwatch-hook, and make its keys.

    Where slurm.conf names a script already, call the hook from that script instead.
    """
    if config.slurm.hook_address is None:
        raise InputError(
            "the controller does not listen for hooks: set `slurm.hook_address` to this host "
            "and a free port, such as tcp://monitor:7472, and reload it"
        )
    if made := make_hook_keys(config):
        click.echo(f"Made new keys in {made[0].parent}: restart the controller.", err=True)
    program = Path(sysconfig.get_path("scripts"), "rackwatch-hook")
    lines = [
        f"# First, on each slurmctld host: install Rackwatch so that slurm can run {program},",
        f"# and give the user slurm alone a copy of {hook_key_path(config, 'slurmctld')}:",
        f"#   install -D -o slurm -m 400 hook-slurmctld.key {KEY_FOLDER}/slurmctld.key",
        f"PrologSlurmctld={program}",
        f"EpilogSlurmctld={program}",
    ]
    if nodes:
        lines += [
            "# First, on every compute node: install Rackwatch at that same path (Slurm drains a",
            f"# node whose Epilog is missing), and copy {hook_key_path(config, 'node')}:",
            f"#   install -D -o root -m 400 hook-node.key {KEY_FOLDER}/node.key",
            f"Epilog={program}",
        ]
    click.echo("\n".join([*lines, "# Then: scontrol reconfigure"]))
