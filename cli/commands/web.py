"""`rackwatch web`."""

from importlib.resources import files

import click

from rackwatch.cli.options import config_option
from rackwatch.controller.web.access import sign_in_address
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError


def _print_rules(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        rules = files("rackwatch.controller.web") / "prometheus-rules.yml"
        click.echo(rules.read_text(), nl=False)
        context.exit()


@click.command()
@config_option
@click.option(
    "--prometheus-rules",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_rules,
    help="Print the rules that tell of a dead controller instead.",
)
def command(config: Config) -> None:
    """Print the web page's address, with the token that signs you in."""
    if not config.web.enabled:
        raise InputError("the web page is off: set web.enabled to true")
    click.echo(sign_in_address(config))
