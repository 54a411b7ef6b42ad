from pathlib import Path

import click

from rackwatch.deploy.wheelhouse import build_wheelhouse


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--extra",
    "extras",
    multiple=True,
    type=click.Choice(["snmp", "pyslurm", "deep"]),
    help="Include this extra. May be repeated.",
)
@click.option(
    "--source",
    type=click.Path(exists=True, path_type=Path),
    help="Rackwatch's checkout or wheel. By default, what this copy was installed from.",
)
def command(folder: Path, extras: tuple[str, ...], source: Path | None) -> None:
    """Gather every wheel that an air-gapped site needs.

    Run it on a connected machine with the same distribution, processor family and Python version.
    """
    build_wheelhouse(folder, source, extras)
    name = f"'rackwatch[{','.join(extras)}]'" if extras else "rackwatch"
    click.echo(f"Copy {folder} to the site, and install there with:")
    click.echo(f"  /opt/rackwatch/bin/pip install --no-index --find-links {folder} {name}")
