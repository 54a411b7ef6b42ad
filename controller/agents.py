"""Watches the agents: whom a minute still waits for, and who has gone silent or astray."""

from collections import deque
from collections.abc import Iterator, Mapping, Set
from statistics import median

from msgspec import structs

from rackwatch.controller.store.state import AgentStatus
from rackwatch.controller.timing import slack
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.config.site import Config
from rackwatch.core.hostlist import fold
from rackwatch.core.times import MINUTE, format_duration, format_time
from rackwatch.core.wire import Heartbeat, RackMinute

MAX_SKEW_S = 30
SHARED_CAUSE_RACKS = 3  # this many that fall silent together are one alert


class Agents:
    def __init__(self, config: Config, statuses: dict[str, AgentStatus]) -> None:
        """Keeps `statuses` up to date. They are stored, so a restart ends and repeats no alert."""
        self._statuses = statuses
        self._instances: dict[str, deque[str]] = {}
        self._sent_all_until: dict[str, int] = {}
        self.configure(config)
        self.listening_since = config.clock.now()

    def configure(self, config: Config) -> None:
        self._config = config
        self._slack = slack(config.clock)
        kept = {rack: self._statuses.get(rack) or AgentStatus() for rack in config.racks}
        self._statuses.clear()
        self._statuses.update(kept)

    def listen_anew(self, now: float) -> None:
        self.listening_since = now
        self._sent_all_until.clear()

    def heard_heartbeat(self, heartbeat: Heartbeat, now: float) -> None:
        status = self._statuses[heartbeat.rack]
        status.heard, status.skew_s = now, round(heartbeat.time - now, 1)
        status.spooled, status.dropped = heartbeat.spooled, heartbeat.dropped
        if not heartbeat.spooled and status.newest and status.newest <= now:
            self._sent_all_until[heartbeat.rack] = status.newest
        instances = self._instances.setdefault(heartbeat.rack, deque(maxlen=8))
        if not instances or instances[-1] != heartbeat.instance:
            if heartbeat.instance in instances:  # after a restart the old one never speaks again
                status.doubled_at = now
            instances.append(heartbeat.instance)

    def heard_minute(self, message: RackMinute, now: float, late: bool) -> None:
        status = self._statuses[message.rack]
        status.heard = now
        status.late += late
        if message.time <= now + MINUTE:
            status.newest = max(message.time, min(status.newest or 0, int(now)))

    def deadline(self, time: int, arrived: Set[str]) -> float:
        """When the minute closes, even if no more racks deliver it."""
        missing = [
            status
            for rack, status in self._statuses.items()
            # An agent that was down has nothing for that time, and waiting would not bring it.
            if rack not in arrived and self._sent_all_until.get(rack, 0) < time
        ]
        if not missing:
            return time
        return max(time, self.listening_since) + self._grace(max(map(self._patience, missing)))

    def close(self, time: int, messages: Mapping[str, RackMinute]) -> list[BlindSpot]:
        for rack, status in self._statuses.items():
            self._count(status, time, messages.get(rack))
        reported = [spot for status in self._statuses.values() for spot in status.blind_spots]
        return [*self._silent(), *self._wrong_clocks(), *self._doubled(time), *reported]

    def _grace(self, patience: int) -> float:
        return self._config.controller.grace_s + patience * self._slack

    def _patience(self, status: AgentStatus) -> int:
        """On a fast clock: none for a dead agent, and most for one that is still starting."""
        if status.silent:
            return int((status.heard or 0) > self._config.clock.now() - self._slack)
        return 1 if (status.heard or 0) > self.listening_since else 3

    def _count(self, status: AgentStatus, time: int, message: RackMinute | None) -> None:
        if message is not None:
            status.missed, status.silent = 0, False
            own = set(self._config.racks[message.rack].node_names) if message.blind_spots else ()
            status.blind_spots = tuple(
                structs.replace(spot, nodes=tuple(node for node in spot.nodes if node in own))
                for spot in message.blind_spots
            )
        elif time > self.listening_since:  # the rest are our own absence
            status.missed += 1
            overdue = status.missed >= self._config.controller.silent_after_min
            status.silent |= overdue and (status.newest or 0) < time
        status.skewed = status.skewed + 1 if self._is_skewed(status, time) else 0

    def _is_skewed(self, status: AgentStatus, time: int) -> bool:
        """A smaller error counts when it is what makes the minutes late."""
        settings = self._config.controller
        is_alive = (status.heard or 0) > time - settings.silent_after_min * MINUTE - self._slack
        makes_late = status.missed > 0 and -status.skew_s > settings.grace_s / 2 + self._slack
        return is_alive and (makes_late or abs(status.skew_s) > MAX_SKEW_S + self._slack)

    def _has_wrong_clock(self, status: AgentStatus) -> bool:
        return status.skewed >= self._config.controller.silent_after_min

    def _nodes(self, racks: list[str]) -> tuple[str, ...]:
        return tuple(node for rack in racks for node in self._config.racks[rack].node_names)

    def _silent(self) -> Iterator[BlindSpot]:
        silent = {
            rack: status
            for rack, status in self._statuses.items()
            if status.silent and not status.skewed
        }
        together = [
            rack
            for rack, status in silent.items()
            if sum(abs(other.missed - status.missed) <= 1 for other in silent.values())
            >= SHARED_CAUSE_RACKS
        ]
        if together:
            yield BlindSpot(
                "agents",
                f"The agents of {len(together)} racks fell silent together: {fold(together)}.",
                "Check the network to the controller, and any host that these agents share.",
                self._nodes(together),
            )
        for rack in sorted(silent.keys() - set(together)):
            yield BlindSpot(
                f"agent:{rack}",
                f"The agent of rack {rack} {_absence(silent[rack])}, so its nodes are unwatched.",
                f"Check `systemctl status rackwatch-agent@{rack}` on its host, and the network.",
                self._nodes([rack]),
            )

    def _wrong_clocks(self) -> Iterator[BlindSpot]:
        racks = [rack for rack, status in self._statuses.items() if self._has_wrong_clock(status)]
        if racks:
            skew = median(self._statuses[rack].skew_s for rack in racks)
            amount = f"{abs(skew):.0f} s" if abs(skew) < 2 * MINUTE else format_duration(abs(skew))
            all_agree = len(racks) == len(self._statuses) > 1
            yield BlindSpot(
                "clock",
                f"The clock of the agent of {fold(racks)} is {amount} "
                f"{'ahead of' if skew > 0 else 'behind'} the controller's.",
                "Check time synchronisation (`timedatectl`) on "
                + ("the controller's host first." if all_agree else "both hosts."),
                self._nodes(racks),
            )

    def _doubled(self, time: int) -> Iterator[BlindSpot]:
        for rack, status in self._statuses.items():
            if status.doubled_at and abs(time - status.doubled_at) < 3 * MINUTE + self._slack:
                yield BlindSpot(
                    f"twice:{rack}",
                    f"Two agents are running for rack {rack}, which doubles the load on its BMCs.",
                    "Stop one of them. The first copy of each minute is the one that is used.",
                )


def _absence(status: AgentStatus) -> str:
    if status.newest is None:
        return "has never delivered a minute"
    return f"is silent or late (its latest minute is {format_time(status.newest)})"
