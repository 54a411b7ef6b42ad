"""The one change that Rackwatch can make to Slurm. It never resumes a node."""

from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.plugins.slurm.commands import list_nodes, run
from rackwatch.plugins.slurm.records import Node
from rackwatch.plugins.slurm.replies import check_errors
from rackwatch.plugins.slurm.rest import RestSource
from rackwatch.plugins.slurm.sources import source_name
from rackwatch.plugins.slurm.tokens import read_token

_FIRST_API_THAT_DRAINS = 39


class NodeControl:
    """Looks with the monitor's own rights, and acts only with the draining token."""

    def __init__(self, config: SlurmConfig) -> None:
        self._config = config
        self._rest = RestSource(config) if source_name(config) == "rest" else None

    def nodes(self) -> dict[str, Node]:
        return self._rest.nodes() if self._rest else list_nodes()

    def drain(self, node: str, reason: str, token_file: Path) -> None:
        if self._rest and self._rest.version >= _FIRST_API_THAT_DRAINS:
            operator = RestSource(replace(self._config, token_file=token_file, drain=None))
            operator.version = self._rest.version
            change = {"state": ["DRAIN"], "reason": reason}
            check_errors(operator.request("slurm", f"node/{quote(node, safe='')}", change))
        else:
            words = (f"NodeName={node}", "State=DRAIN", f"Reason={reason}")
            run("scontrol", "update", *words, token=read_token(token_file).secret)
