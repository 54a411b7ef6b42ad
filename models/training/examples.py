"""Fusion's training examples: each minute of each episode, as it looked at that minute."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rackwatch.core.alerts import Kind, Label
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.times import HOUR
from rackwatch.models.arrays import Array
from rackwatch.models.bundle import Bundle
from rackwatch.models.fusion.episodes import Episode
from rackwatch.models.fusion.model import FEATURES, OVERWHELMING
from rackwatch.models.minute import Fleet
from rackwatch.models.pipeline import Pipeline
from rackwatch.models.scoring import AFTER_S, UNSURE, label_nodes
from rackwatch.models.training.faults import FAULT_KINDS
from rackwatch.models.training.injection import inject
from rackwatch.models.training.stretches import Stretch

HEALTHY = "healthy"
INJECTION_RATE = 600  # in 1,000 node-days: many examples, yet most nodes are well at any time
WARM_UP_S = 3 * HOUR
_MOST_ROWS = 8  # of one episode


class Examples(NamedTuple):
    rows: Array  # [row, feature]
    episodes: Array  # by row: a number shared by the rows of one episode
    kinds: Array  # by row: the fault behind it, or "" for none

    @staticmethod
    def join(parts: Sequence["Examples"]) -> "Examples":
        offsets = np.cumsum([0, *(part.episodes.max(initial=-1) + 1 for part in parts)])
        return Examples(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.episodes + n for part, n in zip(parts, offsets, strict=False)]),
            np.concatenate([part.kinds for part in parts]),
        )

    def where(self, chosen: Array) -> "Examples":
        return Examples(*(column[chosen] for column in self))


def trial(
    stretch: Stretch,
    labels: Sequence[Label],
    bundle: Bundle,
    settings: DetectionConfig,
    seed: int,
    kinds: Collection[Kind] = tuple(FAULT_KINDS),
) -> Examples:
    """Inject faults into the stretch and run it. `labels` are what people know of it."""
    minutes, injected = inject(stretch, stretch[0].time + WARM_UP_S, INJECTION_RATE, seed, kinds)
    pipeline = Pipeline(bundle, settings)
    seen: dict[Episode, list[tuple[float, ...]]] = {}
    for minute in minutes:
        pipeline.step(minute)
        for episode in pipeline.judged:
            if not (episode.check.hard or episode.check.standing):
                seen.setdefault(episode, []).append(episode.features)
    fleet = stretch[0].fleet
    known = [(label, label_nodes(label, fleet)) for label in (*injected, *labels)]
    rows, numbers, causes = [], [], []
    for number, (episode, prefixes) in enumerate(seen.items()):
        cause = _cause(episode, prefixes, known, fleet)
        if cause != UNSURE:
            for place in np.unique(np.linspace(0, len(prefixes) - 1, _MOST_ROWS).astype(int)):
                rows.append(prefixes[place])
                numbers.append(number)
                causes.append(cause)
    features = np.array(rows, np.float32).reshape(-1, len(FEATURES))
    return Examples(features, np.array(numbers, np.int32), np.array(causes, "U24"))


def _cause(
    episode: Episode,
    prefixes: list[tuple[float, ...]],
    known: list[tuple[Label, frozenset[str]]],
    fleet: Fleet,
) -> str:
    of_rack = episode.check.of_rack
    nodes = {n for n, rack in zip(fleet.nodes, fleet.racks, strict=True) if rack == episode.subject}
    for label, members in known:
        near = label.start <= episode.last_hit and episode.start <= label.end + AFTER_S
        if near and (nodes <= members if of_rack else episode.subject in members):
            if label.kind == HEALTHY:
                return ""
            if label.kind in (*Kind, UNSURE):
                return label.kind if episode.start <= label.end else UNSURE
    # History holds faults that nobody labelled. A glaring one must not be taught as normal.
    evidence, _, mean_score, *_ = prefixes[-1]
    return UNSURE if evidence >= 1 and mean_score >= OVERWHELMING else ""
