"""A thread for each device, and what their failures add up to."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from rackwatch.core.alerts import BlindSpot
from rackwatch.core.hostlist import fold
from rackwatch.core.times import MINUTE
from rackwatch.plugins.source import Blind, Device, Gap, Rack, Reading

log = logging.getLogger(__name__)
# BMCs are away for two or three minutes several times a day.
RACK_SILENT_AFTER_S = 5 * MINUTE
DEVICE_SILENT_AFTER_S = 10 * MINUTE
MAX_BLIND_SPOTS = 16
LONGEST_STEP_S = 0.5


class Poller(threading.Thread):
    def __init__(
        self,
        device: Device,
        rack: Rack,
        offset_s: float,
        deliver: Callable[[Reading], None],
        predecessors: Sequence["Poller"],
    ) -> None:
        super().__init__(name=device.name, daemon=True)
        self.device = device
        self.stopping = threading.Event()
        self.blind: Blind | None = None
        self.has_answered = False
        self.silent_s = 0.0  # counted in minutes closed, so a jump of the clock adds nothing
        self._clock = rack.clock
        self._interval_s = rack.agent.sample_interval_s
        self._offset_s = offset_s
        self._deliver = deliver
        self._predecessors = list(predecessors)
        self._complaint = ""

    def run(self) -> None:
        while self._predecessors:
            self._predecessors.pop().join()  # it still holds the device's one session
        self.stopping.wait(self._clock.real_seconds(self._offset_s))
        failures = 0
        while not self.stopping.is_set():
            failures = 0 if self._poll() else failures + 1
            self.stopping.wait(self._clock.real_seconds(self._pause_s(failures)))
        self.device.close()

    def _pause_s(self, failures: int) -> float:
        """Until our next turn. A device that keeps failing is asked only once a minute."""
        period_s = MINUTE if failures > 2 else self._interval_s
        return period_s - (self._clock.now() - self._offset_s) % period_s

    def _poll(self) -> bool:
        try:
            while (reading := self.device.read()).pending and not self.stopping.is_set():
                pass
            self._deliver(reading)
        except Blind as error:
            self.blind = error
            self._complain(str(error))
        except Gap as error:
            self._complain(f"no reading: {error}")
        except Exception as error:  # a fault in one source must not end the other devices' polling
            self._complain(f"its source failed with {type(error).__name__}", traceback=True)
        else:
            if self._complaint:
                log.info("%s: answers again", self.name)
            self.blind, self.has_answered, self.silent_s, self._complaint = None, True, 0, ""
            return True
        return False

    def _complain(self, complaint: str, traceback: bool = False) -> None:
        if complaint != self._complaint:
            log.warning("%s: %s", self.name, complaint, exc_info=traceback)
        self._complaint = complaint


class Polling:
    def __init__(
        self,
        rack: Rack,
        devices: Sequence[Device],
        deliver: Callable[[int, Reading], None],
        previous: "Polling | None" = None,
    ) -> None:
        self._rack = rack
        before = previous._pollers if previous else []
        # Devices take turns, which bounds memory, and early, so that a poll ends in its minute.
        spread_s = min(rack.agent.sample_interval_s * 2 / 3, MINUTE / 3)
        step_s = min(spread_s / (len(devices) + 1), LONGEST_STEP_S)
        self._pollers: list[Poller] = [
            Poller(
                device,
                rack,
                (turn + 1) * step_s,
                partial(deliver, turn),
                [
                    it
                    for it in before
                    if it.name == device.name or {*it.device.nodes} & {*device.nodes}
                ],
            )
            for turn, device in enumerate(devices)
        ]
        for poller in self._pollers:
            poller.start()

    def stop(self, wait_s: float = 0) -> None:
        """A session that cannot be closed in time is taken up again at the next start."""
        for poller in self._pollers:
            poller.stopping.set()
        deadline = time.monotonic() + wait_s
        for poller in self._pollers:
            poller.join(max(deadline - time.monotonic(), 0))

    def close_minute(self) -> tuple[BlindSpot, ...]:
        """One blind spot for each cause, however many devices it hides."""
        causes: dict[str, list[tuple[Blind, Poller]]] = defaultdict(list)
        readers = [poller for poller in self._pollers if poller.device.nodes]
        all_silent = len(readers) > 1 and all(it.silent_s >= RACK_SILENT_AFTER_S for it in readers)
        for poller in self._pollers:
            if cause := poller.blind or self._silence(poller, all_silent):
                causes[cause.key].append((cause, poller))
            poller.silent_s += MINUTE
        return tuple(self._blind_spot(found) for found in causes.values())[:MAX_BLIND_SPOTS]

    def _silence(self, poller: Poller, all_silent: bool) -> Blind | None:
        """A node whose readings stop is the pipeline's to judge. These it would never notice."""
        if all_silent:
            return Blind(
                "devices-silent",
                "No BMC of the rack answers its agent.",
                "Check the rack's power, its management switch and the agent's route to it.",
            )
        judged = poller.has_answered and poller.device.nodes
        if poller.silent_s >= DEVICE_SILENT_AFTER_S and not judged:
            return Blind(
                "device-unreachable",
                "A device gives the agent no readings.",
                "Run `rackwatch doctor` on the agent's host, and check the device's address.",
            )
        return None

    def _blind_spot(self, found: list[tuple[Blind, Poller]]) -> BlindSpot:
        cause = found[0][0]
        nodes = tuple(dict.fromkeys(node for _, it in found for node in it.device.nodes))
        others = fold(poller.name for _, poller in found if not poller.device.nodes)
        which = f" It concerns {others} of rack {self._rack.name}." if others else ""
        return BlindSpot(cause.key, cause.summary + which, cause.action, nodes)
