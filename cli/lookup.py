"""Admins read the database, even with the controller down. Others ask, and see their own jobs."""

import os

from msgspec import convert, structs

from rackwatch.cli.client import ask
from rackwatch.controller.paging.dossier import Dossier, Listed, dossier, listing
from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.controller.store.reading import database_path, reading
from rackwatch.core.config.site import Config


def look_up_alerts(config: Config, wanted: AlertFilter, limit: int | None) -> list[Listed]:
    if is_closed_to_us(config):
        return convert(ask(config, "alerts", **structs.asdict(wanted)), list[Listed])[:limit]
    with reading(config) as conn:
        return listing(conn, wanted, config.clock.now(), limit)


def look_up_alert(config: Config, alert_id: str) -> Dossier:
    if is_closed_to_us(config):
        return convert(ask(config, "show", id=alert_id), Dossier)
    with reading(config) as conn:
        return dossier(conn, alert_id)


def is_closed_to_us(config: Config) -> bool:
    path = database_path(config)
    return path.exists() and not os.access(path, os.R_OK)
