"""`rackwatch demo`."""

import signal
import sys
from collections.abc import Iterable
from contextlib import suppress

import click
from rich.console import Console
from rich.text import Text

from rackwatch.cli.card import render_card
from rackwatch.controller.web.access import sign_in_address
from rackwatch.core.errors import RackwatchError
from rackwatch.core.times import format_time
from rackwatch.lab.demo.stage import Stage, staged
from rackwatch.lab.demo.story import Cue, Scene, Story, SyslogLine

BROWSING_SPEED = 12


@click.command()
@click.option(
    "--speed",
    type=click.IntRange(20, 600),
    default=180,
    show_default=True,
    help="How many times as fast as real time the clock runs. Lower it on a slow machine.",
)
def command(speed: int) -> None:
    """Watch the real agent and controller find faults in a simulated rack.

    On a terminal it then stays, for you to look at the web page. Otherwise it ends, with status 1
    unless every fault was reported and the jobs' own power jumps were not.
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    click.echo("Starting an emulated rack, its agent and the controller...", err=True)
    with staged(speed) as stage:
        nodes = len(stage.feed.simulation.fleet.nodes)
        console.print(
            f"The agent is polling {nodes} BMCs and a PDU over Redfish, on a clock {speed} times "
            "as fast as yours.\nRackwatch has never seen this rack, and is not told of the faults."
        )
        _invite(console, stage)
        story = Story(stage)
        _tell(console, story.opening())
        succeeded = _sum_up(console, story)
        if sys.stdout.isatty():
            _stay(console, stage, story)
    if not succeeded:
        raise RackwatchError("the demo went wrong; on a slow or busy machine, lower --speed")


def _sum_up(console: Console, story: Story) -> bool:
    console.print()
    outcomes = story.outcomes()
    for outcome in outcomes:
        mark = ("ok     ", "green") if outcome.as_it_should_be else ("WRONG  ", "bold red")
        console.print(Text.assemble(mark, outcome.text))
    for alert in story.unscripted():
        console.print(f"extra  {alert.kind} {alert.id} matches no fault in the script")
    return all(outcome.as_it_should_be for outcome in outcomes)


def _invite(console: Console, stage: Stage) -> None:
    console.print(Text.assemble("\nWeb page: ", (sign_in_address(stage.site.config), "bold")))


def _stay(console: Console, stage: Stage, story: Story) -> None:
    with suppress(KeyboardInterrupt):
        stage.change_speed(BROWSING_SPEED)
        console.print("\nThe clock has slowed, to let you look around. More faults follow.")
        _invite(console, stage)
        console.print(f"Commands: rackwatch status --config {stage.site.config_path}")
        console.print("Ctrl-C ends the demo and removes its files.")
        _tell(console, story.rest())


def _tell(console: Console, scenes: Iterable[Scene]) -> None:
    for scene in scenes:
        if isinstance(scene, Cue):
            console.print(f"\n{format_time(scene.time)}  {scene.text}", style="cyan")
        elif isinstance(scene, SyslogLine):
            console.print(f"syslog: {scene.text}", style="dim")
        else:
            console.print(render_card(scene), soft_wrap=False)
