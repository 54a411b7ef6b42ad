"""Small made-up panels for the detectors' tests."""

import numpy as np

from rackwatch.models.detectors.interface import Panel

START = 1_767_225_600


def panel(values, cadence_s=300, signals=None, **context):
    steps, nodes, width = values.shape
    context.setdefault("nodes", tuple(f"c{row}" for row in range(nodes)))
    return Panel(
        values=values.astype(np.float32),
        cadence_s=cadence_s,
        signals=signals or tuple(f"m{column}" for column in range(width)),
        end=START + (steps - 1) * cadence_s,
        **context,
    )


def loaded(steps, nodes, seed=0):
    """Four signals in unlike units that follow one wandering load."""
    random = np.random.default_rng(seed)
    load = np.sin(np.arange(steps)[:, None] / 7 + random.uniform(0, 6, nodes))[..., None]
    noise = random.normal(0, 0.15, (steps, nodes, 4))
    return ((load + noise) * [100, 8, 500, 0.3] + [450, 50, 6000, 0.5]).astype(np.float32)
