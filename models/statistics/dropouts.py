"""Readings that a node used to give have been missing for longer than is usual here."""

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.models import checks
from rackwatch.models.arrays import Array
from rackwatch.models.checks import CERTAIN, Finding, Reading
from rackwatch.models.preprocess.audit import Audit
from rackwatch.models.preprocess.frame import Frame

_FEWEST_SAMPLES = 4
_GAP_MARGIN = 1.5


def check_dropouts(
    frame: Frame, audit: Audit, unwatched: Array, settings: DetectionConfig
) -> Finding:
    least = max(settings.dropout_minutes, _FEWEST_SAMPLES * frame.span_min)
    gone = audit.missing_min >= least
    if gone.any():
        gone &= audit.established & ~(audit.missing_min < _GAP_MARGIN * audit.usual_gap_min)
    scores = np.where(unwatched, np.nan, gone.any(0) * CERTAIN)

    def read(row: int) -> Reading:
        lost = [frame.layout.signals[sensor] for sensor in np.flatnonzero(gone[:, row])]
        everything = len(lost) == audit.established[:, row].sum() > 1
        missing_min = (audit.missing_min[:, row] * gone[:, row]).max()
        since = frame.time - int(missing_min - frame.span_min) * 60
        detail = "any reading" if everything else ", ".join(lost)
        return Reading(lost[0] if lost else signals.POWER, np.nan, np.nan, detail, since)

    return Finding(checks.DROPOUT, scores, read, frame.span_min)
