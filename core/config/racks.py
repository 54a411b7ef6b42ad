"""A rack's nodes and devices, and how its agent polls them."""

from typing import Annotated

from msgspec import Meta

from rackwatch.core.config.section import Section
from rackwatch.core.hostlist import expand


class AgentConfig(Section):
    pass


class RackConfig(Section):
    nodes: Annotated[str, Meta(description="The rack's nodes, as a hostlist.")]
    bmc: Annotated[str, Meta(description="Each BMC's address; `{node}` is the node's name.")]

    @property
    def node_names(self) -> tuple[str, ...]:
        return expand(self.nodes)
