"""The entry point. Subcommands load on demand, so a quick one never waits for numpy."""

import importlib
import logging
import pkgutil
import sys
from typing import Any

import click
from click.shell_completion import CompletionItem

from rackwatch.cli import commands
from rackwatch.core.errors import RackwatchError


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.strip("_").replace("_", "-") for module in self._modules()]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for name, module in zip(self.list_commands(ctx), self._modules(), strict=True):
            if name == cmd_name:
                found: click.Command = importlib.import_module(
                    f"{commands.__name__}.{module.name}"
                ).command
                return found
        return None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Names alone: their help would load every command."""
        names = [CompletionItem(n) for n in self.list_commands(ctx) if n.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except (RackwatchError, OSError) as error:
            click.echo(f"rackwatch: {error}", err=True)
            sys.exit(getattr(error, "exit_code", 1))

    @staticmethod
    def _modules() -> list[pkgutil.ModuleInfo]:
        return list(pkgutil.iter_modules(commands.__path__))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rackwatch")
def main() -> None:
    """Explained fault alerts for HPC clusters."""
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("rackwatch").setLevel(logging.INFO)
