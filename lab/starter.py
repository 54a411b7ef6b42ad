"""Builds the starter bundle from simulated clusters: `python -m rackwatch.lab.starter`."""

from functools import partial
from itertools import product

import numpy as np

from rackwatch.core.config.detection import DetectionConfig
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import Scenario
from rackwatch.lab.workers import workers
from rackwatch.models.bundle import STARTER, Bundle
from rackwatch.models.training.examples import Examples, trial
from rackwatch.models.training.fusion import STARTER_EXAMPLES, fit_fusion

_FIRST_SEED = 9000  # no figure is measured on these seeds


def _examples(scenario: Scenario) -> Examples:
    simulation = Simulation(scenario)
    minutes = list(simulation.minutes(simulation.start, simulation.end + 1))
    return trial(minutes, simulation.labels, Bundle(), DetectionConfig(), scenario.seed)


def build_starter() -> None:
    kinds_of_site = product(((1, 2), (5, 6), (15, 6)), (0.2, 0.75), (False, True))
    scenarios = [
        Scenario(nodes=80, days=days, cadence_min=cadence, load=load, bmc_only=bmc_only, seed=seed)
        for seed, ((cadence, days), load, bmc_only) in enumerate(kinds_of_site, _FIRST_SEED)
    ]
    with workers() as run:
        examples = Examples.join(run([partial(_examples, scenario) for scenario in scenarios]))
    examples = examples._replace(rows=examples.rows.astype(np.float16).astype(np.float32))
    fusion, notes = fit_fusion(examples, _FIRST_SEED)
    Bundle(fusion, notes=notes).save(STARTER)
    np.savez_compressed(STARTER_EXAMPLES, **examples._asdict())


if __name__ == "__main__":
    build_starter()
