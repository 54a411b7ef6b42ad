"""NodeSentry's offline stage, from scratch or building on an earlier library of patterns."""

from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import Meta, Struct

from rackwatch.core.times import HOUR
from rackwatch.models.detectors.interface import Fitted, Panel
from rackwatch.models.detectors.nodesentry.reduction import Reduction, fit_reduction
from rackwatch.models.detectors.nodesentry.scorer import PatternScorer
from rackwatch.models.detectors.nodesentry.segments import Segment, cut_segments
from rackwatch.models.detectors.nodesentry.tokens import TOKENS
from rackwatch.models.detectors.sampling import header, learnable
from rackwatch.models.detectors.scaling import Scaling

if TYPE_CHECKING:
    from rackwatch.models.detectors.nodesentry.library import Pattern, PatternLearner

MATCHING_S = HOUR
_MAX_WINDOW = 240
_MAX_LIBRARY = 16  # an update that would pass this starts afresh, which drops stale patterns


class NodeSentry(Struct, frozen=True, forbid_unknown_fields=True):
    patterns: Annotated[int, Meta(ge=1, le=_MAX_LIBRARY)] = 8  # at most; 1 is one model for all
    experts: Annotated[int, Meta(ge=1, le=16)] = 3  # 1 is a dense layer

    def fit(self, panels: Sequence[Panel], seed: int) -> Fitted:
        from rackwatch.models.detectors.nodesentry.library import PatternLearner, pack
        from rackwatch.models.detectors.nodesentry.patterns import describe_each, feature_scaling

        panels = learnable(panels)
        random = np.random.default_rng(seed)
        window = min(_MAX_WINDOW, max(TOKENS, MATCHING_S // panels[0].cadence_s))
        arrays = header(panels, window) | fit_reduction(panels, random)
        segments = cut_segments(panels, Reduction(arrays), window, random)
        scaling = feature_scaling(describe_each([segment.values for segment in segments]))
        learner = PatternLearner(scaling, window, self.experts, seed)
        graphs, library = pack(self._discover(learner, segments))
        arrays |= {"experts": np.array(self.experts), "cadence_s": np.array(panels[0].cadence_s)}
        return Fitted("nodesentry", graphs, arrays | scaling.arrays("feature_") | library)

    def update(self, fitted: Fitted, panels: Sequence[Panel], seed: int) -> Fitted:
        """Fine-tune each pattern on the segments that match it, and cluster the rest anew."""
        from rackwatch.models.detectors.nodesentry.library import PatternLearner, pack, unpack
        from rackwatch.models.detectors.nodesentry.patterns import MIN_MEMBERS

        panels = learnable(panels)
        arrays, known = fitted.arrays, unpack(fitted)
        signals, window = tuple(arrays["signals"].tolist()), int(arrays["window"])
        if set(panels[0].signals) != set(signals) or panels[0].cadence_s != arrays["cadence_s"]:
            return self.fit(panels, seed)
        panels = [panel.with_signals(signals) for panel in panels]
        segments = cut_segments(panels, Reduction(arrays), window, np.random.default_rng(seed))
        if {segment.pinned for segment in segments} - {None, *(one.pinned for one in known)}:
            return self.fit(panels, seed)  # an operator has regrouped the segments

        scaling = Scaling.load(arrays, "feature_")
        learner = PatternLearner(scaling, window, int(arrays["experts"]), seed)
        *matched, strangers = _sort_into(known, learner, segments)
        patterns = [
            learner.fine_tune(pattern, members) if members else pattern
            for pattern, members in zip(known, matched, strict=True)
        ]
        if len(strangers) >= MIN_MEMBERS:
            patterns += self._discover(learner, strangers)
        if len(patterns) > _MAX_LIBRARY:
            return self.fit(panels, seed)
        graphs, library = pack(patterns)
        return Fitted("nodesentry", graphs, {**arrays, **library})

    def load(self, fitted: Fitted) -> PatternScorer:
        return PatternScorer(fitted)

    def _discover(self, learner: "PatternLearner", segments: Sequence[Segment]) -> list["Pattern"]:
        from rackwatch.models.detectors.nodesentry.patterns import cluster

        values, pinned = zip(*segments, strict=True)
        clusters = cluster(learner.features(values), pinned, self.patterns)
        return [
            learner.learn(list(compress(segments, clusters == number)))
            for number in range(clusters.max() + 1)
        ]


def _sort_into(
    patterns: Sequence["Pattern"], learner: "PatternLearner", segments: Sequence[Segment]
) -> list[list[Segment]]:
    """The segments that match each pattern, then those that match none."""
    groups: list[list[Segment]] = [[] for _ in range(len(patterns) + 1)]
    names = [pattern.pinned for pattern in patterns]
    centroids = np.array([pattern.centroid for pattern in patterns])
    features = learner.features([segment.values for segment in segments])
    for segment, own in zip(segments, features, strict=True):
        distances = np.linalg.norm(centroids - own, axis=1)
        nearest = int(distances.argmin())
        match = nearest if distances[nearest] <= patterns[nearest].radius else -1
        groups[names.index(segment.pinned) if segment.pinned else match].append(segment)
    return groups
