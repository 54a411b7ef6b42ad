"""Reads alerts back from `--json` output, and sums an evaluation up."""

from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from rackwatch.core.alerts import Alert, alert_from_json
from rackwatch.core.errors import InputError
from rackwatch.models.scoring import Evaluation, Score

_SCORED = ("tier", "kind", "nodes", "start", "end", "raised_at")
# Scoring needs none of the rest, so another tool's alerts may leave it out or shape it otherwise.
_UNSCORED = {"probability": 0.0, "summary": "", "action": "", "scope": "node"}


def read_alerts(path: Path) -> list[Alert]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read ({error}): give the output of --json") from None
    alerts = {}
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                fields = msgspec.json.decode(line, type=dict[str, Any])
                key = str(fields.get("id") or f"line {number}")
                scored = {name: fields[name] for name in _SCORED if name in fields}
                alerts[key] = alert_from_json({"id": key} | scored | _UNSCORED)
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
