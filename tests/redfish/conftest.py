import pytest
from support.devices import HandClock, make_rack

from rackwatch.agent.devices import devices_of
from rackwatch.lab.emulator.rack import EmulatedRack


class Bench:
    """One emulated BMC, and a device that reads it on a clock that the test moves."""

    def __init__(self, folder):
        self.folder, self.clock = folder, HandClock()
        self.readings = {"power_w": 300, "inlet_temp_c": 21, "cpu1_temp_c": 45, "fan1_rpm": 6000}
        self.rack = EmulatedRack(folder, ["c1"], lambda _: self.readings)
        self.service, self.server = self.rack.services["c1"], self.rack.servers["c1"]
        self.service.clock = self.clock
        self.url = self.rack.bmc_pattern.format(node="c1")
        self.config = {"nodes": "c1", "bmc": self.url}
        self.agent = {}
        self.device = None

    def start(self, **redfish):
        """Like a new process after `kill -9`: the device before it is never closed."""
        rack = make_rack(self.folder, self.agent, self.clock, **self.config, redfish=redfish)
        self.device = devices_of(rack)[-1]
        return self.device

    def serve(self, tree):
        self.service.resource = tree.get

    def read(self, after_s=15):
        self.clock.advance(after_s)
        return (self.device or self.start()).read()

    def signals(self, after_s=15):
        return self.read(after_s).signals["c1"]

    def run(self, minutes):
        return [self.read() for _ in range(4 * minutes)][-1]

    def gets(self, ending=""):
        return sum(n for (_, path), n in self.service.requests.items() if path.endswith(ending))


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    with bench.rack:
        yield bench
