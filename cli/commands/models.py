import click
from msgspec import Struct, structs

from rackwatch.cli.client import ask
from rackwatch.cli.options import config_option, json_option
from rackwatch.cli.records import print_rows
from rackwatch.controller.store import bundles
from rackwatch.controller.store.reading import reading
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.times import format_time


class Row(Struct):
    time: int | None
    name: str
    outcome: str
    reason: str
    user: str
    in_use: bool = False
    kept: bool = False


@click.command()
@config_option
@click.option("--rollback", is_flag=True, help="Go back to the bundle before the one in use.")
@click.option("--use", "name", metavar="NAME", help="Put this bundle in use.")
@click.option("--retrain", is_flag=True, help="Train now, and not when it is next due.")
@json_option
def command(config: Config, rollback: bool, name: str | None, retrain: bool, as_json: bool) -> None:
    """List the model bundles and training runs, or change the bundle in use (marked *)."""
    if rollback + (name is not None) + retrain > 1:
        raise InputError("give only one of --rollback, --use and --retrain")
    if retrain:
        ask(config, "retrain")
        click.echo("Training has started. `rackwatch models` will show what came of it.")
    elif rollback or name is not None:
        chosen = ask(config, "use_bundle", name=name)
        click.echo(f"The bundle {chosen} is in use from the next minute.")
    else:
        print_rows(_rows(config), _describe, as_json)


def _rows(config: Config) -> list[Row]:
    with reading(config) as conn:
        events = bundles.read_events(conn)
    rows = [Row(None, bundles.STARTER, "shipped", "it comes with Rackwatch", "")]
    rows += [Row(**structs.asdict(event)) for event in events]
    for row in rows:
        row.kept = row.name == bundles.STARTER or _is_kept(config, row.name)
    next(r for r in reversed(rows) if r.name == bundles.chosen_bundle(events)).in_use = True
    return rows


def _is_kept(config: Config, name: str) -> bool:
    return bool(name) and (bundles.models_folder(config) / name).exists()


def _describe(row: Row) -> str:
    when = format_time(row.time) if row.time else "-"
    notes = (f" (by {row.user})" if row.user else "") + " (deleted)" * bool(
        row.name and not row.kept
    )
    mark = "*" if row.in_use else " "
    return f"{mark} {when:<20}  {row.name or '-':<14}  {row.outcome:<8}  {row.reason}{notes}"
