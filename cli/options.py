"""Options that many commands share."""

from functools import partial
from pathlib import Path

import click

from rackwatch.core.config.loading import load_config
from rackwatch.core.config.site import DEFAULT_PATH
from rackwatch.core.times import parse_time

_config = partial(
    click.option,
    "--config",
    type=click.Path(path_type=Path),
    default=DEFAULT_PATH,
    envvar="RACKWATCH_CONFIG",
    show_default=True,
    help="The configuration file.",
)
config_path_option = _config("config_path")
config_option = _config("config", callback=lambda _context, _option, path: load_config(path))
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
TIME = click.types.FuncParamType(parse_time)
TIME.name = "time"
