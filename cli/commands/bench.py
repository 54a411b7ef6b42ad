import importlib
import pkgutil

import click

from rackwatch.lab import bench

NAMES = [module.name for module in pkgutil.iter_modules(bench.__path__) if module.name[0] != "_"]


@click.command("bench")
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--large", is_flag=True, help="Use the large inputs, which take much longer.")
def command(names: tuple[str, ...], large: bool) -> None:
    """Time the named parts, or all of them, through the interfaces that users call."""
    for name in names or NAMES:
        click.secho(name, bold=True)
        for what, figure in importlib.import_module(f"{bench.__name__}.{name}").run(large):
            click.echo(f"  {what:<72} {figure}")
