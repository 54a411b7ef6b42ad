"""Which nodes stand in which rack. Only the site can say: a wrong guess makes wrong incidents."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand, fold
from rackwatch.lab.recording.tables import Table, connect
from rackwatch.plugins.slurm.records import SlurmError
from rackwatch.plugins.slurm.sources import open_source

ALIASES = dict.fromkeys(("nodes", "nodename", "node_name", "host", "hostname", "hostlist"), "node")
ALIASES |= dict.fromkeys(("cabinet", "rack_name"), "rack")

Row = tuple[str, str, str | None]  # a hostlist, its rack, and its BMCs' address if it has its own
Layout = dict[str, dict[str, str]]  # by rack, then by node: the BMC's address or its pattern


def rows_of_table(path: Path) -> Iterator[Row]:
    with connect() as connection:
        table = Table(connection, path, ("node", "rack"), ALIASES)
        rows = table.rows(table.text("node"), table.text("rack"), table.text("bmc"))
    for nodes, rack, bmc in rows:
        if not nodes:
            continue  # an empty slot
        if not rack:
            raise InputError(f"{path}: {nodes} has no rack: fill it in, or remove the row")
        yield nodes, rack, bmc


def rows_of_options(options: Iterable[str]) -> Iterator[Row]:
    for option in options:
        rack, _, nodes = option.partition("=")
        if not rack or not nodes:
            raise InputError(f"--rack {option!r}: write it as NAME=HOSTLIST, as in r01=c[01-16]")
        yield nodes, rack, None


def slurm_nodes() -> tuple[str, ...]:
    try:
        return tuple(open_source(SlurmConfig()).poll()[0])
    except SlurmError as error:
        raise InputError(
            f"Slurm cannot be asked for its nodes: {error}. Without Slurm, add --no-slurm; "
            "to go on without asking it, name the nodes with --nodes"
        ) from None


def place(rows: Iterable[Row], bmc: str | None) -> Layout:
    layout: Layout = {}
    rack_of: dict[str, str] = {}
    for nodes, rack, own_bmc in rows:
        address = own_bmc or bmc
        if not address:
            raise InputError(f"{nodes} has no BMC: add --bmc, as in --bmc 'https://{{node}}-bmc'")
        if not expand(nodes):
            raise InputError(f"{nodes!r}, in {rack}, names no node: write it like c[01-16],gpu1")
        for node in expand(nodes):
            if rack_of.setdefault(node, rack) != rack:
                raise InputError(f"{node} is in both {rack_of[node]} and {rack}: keep it in one")
            layout.setdefault(rack, {})[node] = (
                address if "://" in address else f"https://{address}"
            )
    return layout


def require(layout: Layout, nodes: Iterable[str]) -> None:
    if homeless := set(nodes).difference(*layout.values()):
        raise InputError(
            f"no rack is given for {fold(homeless)}, and Rackwatch never guesses: place them "
            "with --racks or --rack, or name only the nodes to watch with --nodes"
        )


def keep_only(layout: Layout, nodes: Iterable[str]) -> Layout:
    wanted = set(nodes)
    kept = {rack: {n: bmcs[n] for n in bmcs if n in wanted} for rack, bmcs in layout.items()}
    return {rack: bmcs for rack, bmcs in kept.items() if bmcs}
