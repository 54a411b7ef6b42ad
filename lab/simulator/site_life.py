"""Changes to the whole site that are nobody's fault."""

import numpy as np

from rackwatch.lab.simulator.hardware import Hardware
from rackwatch.lab.simulator.scenario import Scenario
from rackwatch.models.arrays import Array

_NEVER = 10**9


class SiteLife:
    def __init__(self, scenario: Scenario, hardware: Hardware) -> None:
        random = np.random.default_rng([scenario.seed, 4])
        self._hardware, self._seasons = hardware, scenario.ordinary_life

        def at(share: float, least_days: float) -> int:
            happens = scenario.ordinary_life and scenario.days >= least_days
            return int(share * scenario.minutes) if happens else _NEVER

        self.maintenance = (at(0.55, 6), at(0.55, 6) + 480)
        self._shift_c = random.normal(2.5, 0.8, hardware.size)
        self.slurm_outage = (at(0.87, 3), at(0.87, 3) + 45)
        self._capped = (at(0.91, 3), at(0.91, 3) + 600)
        # Firmware rolls out over half a day, a node at a time.
        self.firmware_min = at(0.94, 3) + random.integers(0, 720, hardware.size)

    def inlet_c(self, minutes: Array) -> Array:
        """`[minute, node]`: day and night, the season, chillers cycling, and the maintenance."""
        hardware, day = self._hardware, minutes[:, None] / 1440 * 2 * np.pi
        room = (
            0.7 * np.sin(day) + 0.25 * np.sin(day * 11.3) + self._seasons * 2.5 * np.sin(day / 45)
        )
        racks = 0.35 * np.sin(day * 2.7 + hardware.rack_phase)
        shift = (minutes[:, None] >= self.maintenance[1]) * self._shift_c
        inlet: Array = hardware.inlet_c + room + racks[:, hardware.rack_of] + shift
        return inlet.astype(np.float32)

    def fan_curve(self, minutes: Array) -> Array:
        return np.where(minutes[:, None] >= self.firmware_min, 0.82, 1).astype(np.float32)

    def cpu_cap(self, minutes: Array) -> Array:
        """The share of full CPU power that the site's power cap allows."""
        capped = (minutes >= self._capped[0]) & (minutes < self._capped[1])
        return np.where(capped, 0.65, 2).astype(np.float32)[:, None]
