"""One BMC and the nodes that it serves, as a device for the agent."""

from rackwatch.core.hostlist import fold
from rackwatch.plugins.redfish.client import Client
from rackwatch.plugins.redfish.discovery import Overrides
from rackwatch.plugins.redfish.documents import last_step
from rackwatch.plugins.redfish.health import PartsRecord
from rackwatch.plugins.redfish.plan import NodePlan, Plan
from rackwatch.plugins.redfish.planner import Planner
from rackwatch.plugins.redfish.poll import Poll
from rackwatch.plugins.source import Blind, Gap, Rack, Reading


class Bmc:
    def __init__(
        self, client: Client, systems: dict[str, str], overrides: Overrides, rack: Rack
    ) -> None:
        """`systems` gives each node's System, or "" where their order has to tell."""
        self.client = client
        self.nodes = tuple(systems)
        self.name = fold(self.nodes)
        self._systems = systems
        self._rack = rack
        file_name = client.address.file_name
        self._planner = Planner(client, overrides, rack.folder / "plans" / file_name, rack.clock)
        self._parts = PartsRecord(rack.folder / "parts" / file_name)
        self._poll: Poll | None = None

    def read(self) -> Reading:
        interval_s = self._rack.agent.sample_interval_s
        try:
            self._planner.work(interval_s / 2 if self._planner.plan else interval_s)
        except Gap:
            if not self._planner.plan:
                raise
        plan = self._planner.plan
        if plan is None:
            return Reading(pending=True)
        if plan.incomplete:
            self._planner.doubt()
        if self._poll is None or self._poll.plan is not plan:
            nodes = self._assign(plan)
            self._poll = Poll(self.client, plan, nodes, self._planner, self._parts, self._rack)
        return self._poll.read()

    def close(self) -> None:
        self.client.close()

    def _assign(self, plan: Plan) -> dict[str, NodePlan]:
        found = {last_step(node.system) or node.id: node for node in plan.nodes}
        wanted = [last_step(system) for system in self._systems.values()]
        if not any(wanted) and len(wanted) == len(found):
            wanted = list(found)
        if not found.keys() >= set(wanted) or len(set(wanted)) < len(wanted):
            self._planner.doubt()
            raise Blind(
                "bmc-systems",
                "The nodes configured at a BMC's address do not match the systems that it serves.",
                "See them with `rackwatch probe NODE`. Give each node its own address, "
                "such as https://BMC/redfish/v1/Systems/ID.",
            )
        return {node: found[system] for node, system in zip(self.nodes, wanted, strict=True)}
