"""Finds a PDU's meters, by the tables in families.yaml."""

import re
from collections.abc import Callable
from importlib.resources import files

import msgspec
import yaml
from msgspec import Struct

ENTERPRISES = "1.3.6.1.4.1"
Walk = Callable[[str], dict[str, int]]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    column: str
    rows: str = r"(\d+)"
    scale: float = 1
    digits: str = ""
    state: str = ""
    zero: str = ""


class Family(Struct, frozen=True, forbid_unknown_fields=True):
    total: Table
    outlets: Table | None = None


class Meter(Struct, frozen=True):
    oid: str
    scale: float
    state_oid: str = ""

    @property
    def oids(self) -> list[str]:
        return [self.oid, self.state_oid] if self.state_oid else [self.oid]

    def watts(self, values: dict[str, int]) -> float | None:
        """A negative value means "not supported"."""
        raw = values.get(self.oid, -1)
        return None if raw < 0 or values.get(self.state_oid) == -1 else raw * self.scale


class Meters(Struct, frozen=True):
    family: str
    totals: list[Meter]  # one for each cord or chained unit
    outlets: dict[str, Meter]


FAMILIES = msgspec.convert(
    yaml.safe_load(files(__package__).joinpath("families.yaml").read_text()), dict[str, Family]
)


def find_meters(walk: Walk, with_outlets: bool) -> Meters | None:
    for name, family in FAMILIES.items():
        if totals := _meters(walk, family.total):
            outlets = _meters(walk, family.outlets) if family.outlets and with_outlets else {}
            return Meters(name, list(totals.values()), outlets)
    return None


def _meters(walk: Walk, table: Table) -> dict[str, Meter]:
    def column(oid: str) -> dict[str, int]:
        return walk(f"{ENTERPRISES}.{oid}") if oid else {}

    rows = {
        row: match.groups()
        for row, raw in column(table.column).items()
        if raw >= 0 and (match := re.fullmatch(table.rows, row))
    }
    if not rows:
        return {}
    digits, zero = column(table.digits), column(table.zero)
    chained = len({steps[:-1] for steps in rows.values()}) > 1
    return {
        "/".join(steps) if chained else steps[-1]: Meter(
            f"{ENTERPRISES}.{table.column}.{row}",
            table.scale / 10 ** min(max(digits.get(row, 0), 0), 9),
            table.state and f"{ENTERPRISES}.{table.state}.{row}",
        )
        for row, steps in rows.items()
        if not zero.get(row)
    }
