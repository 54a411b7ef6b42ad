"""The list of alerts."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import TypeVar

from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.controller.web.pages.page import Page
from rackwatch.controller.web.source import Source
from rackwatch.core.alerts import Alert, Kind, Tier
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand

PAGE_SIZE = 100
FILTERS = ("state", "tier", "kind", "nodes", "job")

Choice = TypeVar("Choice", bound=StrEnum)


def by_urgency(alerts: Iterable[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: (-alert.tier.rank, -len(alert.nodes), -alert.raised_at))


def listing(source: Source, alerts: Sequence[Alert]) -> dict[str, object]:
    return {"alerts": alerts, "handling": source.handling(alerts)}


def alerts_page(
    source: Source, filters: Mapping[str, str], number: int = 1, size: int = PAGE_SIZE
) -> Page:
    chosen = {name: filters.get(name, "").strip() for name in FILTERS}
    alerts = source.alerts(_wanted(chosen), size + 1, (number - 1) * size)
    context = {"filters": chosen, "number": number, "has_more": len(alerts) > size}
    return Page("alerts.html", "Alerts", listing(source, alerts[:size]) | context)


def choice(choices: type[Choice], text: str) -> Choice:
    try:
        return choices(text)
    except ValueError:
        raise InputError(f"{text!r} is not one of {', '.join(choices)}") from None


def _wanted(filters: Mapping[str, str]) -> AlertFilter:
    tiers = {"": (Tier.CONFIRMED, Tier.CRITICAL), "all": ()}.get(filters["tier"])
    return AlertFilter(
        open={"open": True, "recovered": False}.get(filters["state"]),
        tiers=(choice(Tier, filters["tier"]),) if tiers is None else tiers,
        kinds=[choice(Kind, filters["kind"])] if filters["kind"] else (),
        nodes=expand(filters["nodes"]) if filters["nodes"] else (),
        job_id=filters["job"] or None,
    )
