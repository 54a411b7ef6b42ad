"""Reads alerts back from `--json` output, and sums an evaluation up."""

from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from rackwatch.core.alerts import Alert, alert_from_json
from rackwatch.core.errors import InputError
from rackwatch.models.scoring import Evaluation, Score

# Scoring needs none of these, so another tool's alerts may leave them out.
_UNSCORED = {"probability": 0.0, "summary": "", "action": "", "scope": "node", "evidence": []}


def read_alerts(path: Path) -> list[Alert]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read ({error}): give the output of --json") from None
    alerts = {}
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                fields = msgspec.json.decode(line, type=dict[str, Any])
                alert = alert_from_json({"id": str(number)} | fields | _UNSCORED)
                alerts[alert.id] = alert
        except (msgspec.DecodeError, InputError) as error:
            raise InputError(f"{path}, line {number}: {error}: give the output of --json") from None
    return list(alerts.values())


def summarise(evaluation: Evaluation) -> dict[str, Any]:
    found = Counter(event.kind for event, _ in evaluation.hits)
    missed = Counter(event.kind for event in evaluation.missed)
    false = Counter(page.kind.value for page in evaluation.false_pages)
    return {
        "paper": _figures(evaluation.paper),
        "strict": _figures(evaluation.strict)
        | {
            "critical_precision": evaluation.critical_precision,
            "median_delay_min": evaluation.median_delay_min(),
            "kind_right": evaluation.kind_right(),
        },
        "kinds": {
            kind: {
                "events": found[kind] + missed[kind],
                "found": found[kind],
                "false": false[kind],
                "kind_right": evaluation.kind_right(kind),
                "median_delay_min": evaluation.median_delay_min(kind),
            }
            for kind in sorted(found | missed | false)
        },
    }


def _figures(score: Score) -> dict[str, Any]:
    names = ("precision", "recall", "f1", "right", "false", "missed")
    return {name: getattr(score, name) for name in names}
