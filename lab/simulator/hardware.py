"""The simulated machines. No two are quite alike."""

import numpy as np

from rackwatch.lab.simulator.scenario import Scenario
from rackwatch.models.minute import Fleet

SOCKETS, GPUS, FANS = 2, 4, 4
CPUS = 128
_SERVICE_NODES = ("login1", "store1")


class Hardware:
    def __init__(self, scenario: Scenario) -> None:
        random = np.random.default_rng([scenario.seed, 1])
        gpu_nodes = round(scenario.nodes * scenario.gpu_share)
        service = _SERVICE_NODES if scenario.ordinary_life else ()
        width = max(len(str(scenario.nodes)), 2)
        names = [f"c{n + 1:0{width}}" for n in range(scenario.nodes - gpu_nodes)]
        names += [f"g{n + 1:0{width}}" for n in range(gpu_nodes)]
        types = ["cpu"] * (scenario.nodes - gpu_nodes) + ["gpu"] * gpu_nodes
        size = self.size = scenario.nodes + len(service)
        self.rack_count = -(-scenario.nodes // scenario.rack_size)
        self.rack_of = np.minimum(np.arange(size) // scenario.rack_size, self.rack_count - 1)
        self.racks = [f"r{rack + 1:02}" for rack in range(self.rack_count)]
        self.fleet = Fleet(
            (*names, *service),
            tuple(self.racks[rack] for rack in self.rack_of),
            (*types, *("cpu" for _ in service)),
            (CPUS,) * size,
        )
        self.has_gpus = np.array(self.fleet.types) == "gpu"
        self.in_slurm = np.arange(size) < scenario.nodes

        def around(mean: float, sigma: float, *parts: int) -> np.ndarray:
            return random.normal(mean, sigma, (size, *parts)).astype(np.float32)

        self.board_w = around(170, 7) + 130 * self.has_gpus
        self.cpu_idle_w, self.cpu_full_w = around(130, 4), around(420, 12)
        self.gpu_idle_w, self.gpu_full_w = around(60, 2, GPUS), around(330, 8, GPUS)
        self.cpu_c_per_w = around(0.075, 0.004, SOCKETS) * np.array([1, 1.1], np.float32)
        self.gpu_c_per_w = around(0.11, 0.005, GPUS)
        self.inlet_c = around(20.5, 1.1) + random.normal(0, 0.8, self.rack_count)[self.rack_of]
        self.recirculation_c = around(0.6, 0.3).clip(0)  # at full load
        self.fan_rpm = around(5600, 120, FANS) * np.array([1, 0.83, 1, 0.83], np.float32)
        self.fan_response = random.uniform(0.1, 0.9)  # some sites' fans barely follow load
        self.lag_min = random.uniform(1, 4)
        self.pdu_gain = random.uniform(1.0, 1.08, self.rack_count)
        self.pdu_offset_w = random.uniform(200, 900, self.rack_count)
        self.rack_phase = random.uniform(0, 2 * np.pi, self.rack_count)
