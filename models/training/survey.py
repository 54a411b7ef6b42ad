"""The first pass over a stretch: what detectors and archetypes will be fitted on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rackwatch.core.alerts import Kind, Label
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.models.arrays import Array
from rackwatch.models.bundle import Bundle
from rackwatch.models.detectors.interface import PIN_PREFIX, Panel
from rackwatch.models.pipeline import Pipeline
from rackwatch.models.scoring import UNSURE, label_nodes
from rackwatch.models.statistics.screening import make_panel
from rackwatch.models.training.stretches import Stretch
from rackwatch.models.workload.archetypes import settled_signatures

_PROFILE_EVERY_S = 1800


class Survey(NamedTuple):
    panel: Panel
    signatures: Array  # [row, part]
    types: Array  # by row, like the next
    jobs: Array


def survey(stretch: Stretch, labels: Sequence[Label], settings: DetectionConfig) -> Survey:
    pipeline = Pipeline(Bundle(), settings)
    types = np.array(stretch[0].fleet.types)
    excluded = labelled_cells(stretch, [label for label in labels if label.kind in (*Kind, UNSURE)])
    features, context = [], []
    profiles: list[tuple[Array, Array, Array]] = []
    for step, minute in enumerate(stretch):
        pipeline.step(minute)
        phases = pipeline.phases
        features.append(phases.screening.features.T.copy())
        context.append(phases.screening.context.copy())
        excluded[step] |= ~(phases.healthy & phases.frame.awake)
        if minute.time % _PROFILE_EVERY_S < minute.span_s or not profiles:
            rows, signatures = settled_signatures(phases.allocation, phases.segments)
            clean = ~excluded[step, rows]
            rows = rows[clean]
            profiles.append((signatures[clean], types[rows], phases.allocation.main_key[rows]))
    panel = make_panel(phases.frame, np.stack(features), np.stack(context, axis=1))
    pins = tuple(label for label in labels if label.kind.startswith(PIN_PREFIX))
    return Survey(
        replace(panel, exclude=excluded, pins=pins),
        *map(np.concatenate, zip(*profiles, strict=True)),
    )


def labelled_cells(stretch: Stretch, labels: Sequence[Label]) -> Array:
    """`[step, node]`"""
    fleet, times = stretch[0].fleet, np.array([minute.time for minute in stretch])
    cells = np.zeros((len(stretch), len(fleet.nodes)), bool)
    for label in labels:
        rows = [fleet.row[node] for node in label_nodes(label, fleet) if node in fleet.row]
        first, last = np.searchsorted(times, (label.start, label.end + 1))
        cells[first:last, rows] = True
    return cells
