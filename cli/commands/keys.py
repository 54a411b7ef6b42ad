import click

from rackwatch.cli.options import config_option
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.plugins.curve import keys_folder, make_keys, revoke_key
from rackwatch.plugins.slurm.hook_keys import make_hook_keys


@click.command()
@config_option
@click.option("--revoke", metavar="RACK", help="Refuse this rack's key from now on, and make none.")
def command(config: Config, revoke: str | None) -> None:
    """Make the keys that the configuration needs and lacks.

    Copy agent-RACK.key to that rack's agent's host. A running controller follows within seconds.
    """
    if revoke is not None:
        if "/" in revoke or not revoke_key(config, revoke):
            raise InputError(f"{keys_folder(config)} has no key for the rack {revoke!r}")
        click.echo(f"Revoked the key of {revoke}.")
        return
    made = [*make_keys(config), *make_hook_keys(config)]
    for path in made:
        click.echo(f"Made {path}")
    if not made:
        click.echo(f"Every key is in {keys_folder(config)} already.")
