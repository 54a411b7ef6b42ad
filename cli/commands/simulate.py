from pathlib import Path
from typing import Any

import click

from rackwatch.cli.labelled import write_labelled
from rackwatch.core.errors import InputError
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import Scenario


@click.command("simulate", context_settings={"show_default": True})
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--nodes", type=click.IntRange(1, 100_000), default=Scenario.nodes, help="Compute nodes."
)
@click.option(
    "--days", type=click.FloatRange(0.01, 1000), default=Scenario.days, help="Its length."
)
@click.option(
    "--load", type=click.FloatRange(0, 1), default=Scenario.load, help="Share of nodes busy."
)
@click.option("--cadence", "cadence_min", type=click.IntRange(1, 60), default=1, help="In minutes.")
@click.option(
    "--fault-rate",
    type=click.FloatRange(0, 2000),
    default=Scenario.fault_rate,
    help="Faults in 1,000 node-days.",
)
@click.option(
    "--quiet-days",
    type=click.FloatRange(0),
    default=0,
    help="For these first days, faults are as rare as in real life.",
)
@click.option("--bmc-only", is_flag=True, help="Only what every BMC and Slurm give.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Another seed, another cluster.")
def command(folder: Path, **options: Any) -> None:
    """Write a simulated cluster's recording to DIR, and its faults to DIR.labels.csv."""
    if options["quiet_days"] > options["days"]:
        raise InputError("--quiet-days is more than --days: lower it, or raise --days")
    background = min(Scenario.background_rate, options["fault_rate"])
    write_labelled(folder, Simulation(Scenario(background_rate=background, **options)))
