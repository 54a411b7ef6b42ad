"""The agent's loop: close each minute, spool it, and keep the uplink going."""

import ctypes
import logging
import signal
import time
from pathlib import Path

from rackwatch.agent.devices import devices_of, rack_named
from rackwatch.agent.polling import Polling
from rackwatch.agent.spool import Spool
from rackwatch.agent.summary import Summariser, minute_end
from rackwatch.agent.uplink import Uplink
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.config.loading import load_config
from rackwatch.core.config.racks import AgentConfig
from rackwatch.core.errors import RackwatchError
from rackwatch.core.times import DAY, MINUTE, format_duration
from rackwatch.plugins.curve import agent_keys
from rackwatch.plugins.systemd import notify

log = logging.getLogger(__name__)
# Real seconds.
TURN_S = 0.5
WATCHDOG_EVERY_S = 1
LOG_OUT_WAIT_S = 5
CLOCK_JUMP_S = 30

_M_ARENA_MAX = -8


class Agent:
    def __init__(self, config_path: Path, rack: str) -> None:
        _share_one_heap()
        self._config_path = config_path
        config = load_config(config_path)
        self._rack = rack_named(config, rack)
        self._link = config.controller.address, agent_keys(config, rack)
        self._spool = Spool(self._rack.folder / "spool", *_caps(config.agent))
        devices = devices_of(self._rack)
        self._summariser = Summariser(self._rack)
        self._uplink = Uplink(*self._link, rack, self._spool, config.clock)
        self._stopping = self._reloading = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        self._polling = Polling(self._rack, devices, self._summariser.add)
        self._running_minute = minute_end(config.clock.now())
        self._fed_at = time.monotonic()
        self._booted_at = time.time() - time.monotonic()
        log.info("rack %s: polling %d devices for %s", rack, len(devices), self._link[0])

    def run(self) -> None:
        notify("READY=1")
        try:
            while not self._stopping:
                self._turn()
        finally:
            notify("STOPPING=1")
            self._polling.stop(LOG_OUT_WAIT_S)
            self._uplink.close()
            self._spool.close()

    def _on_signal(self, number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            self._reloading = True
        else:
            self._stopping = True

    def _turn(self) -> None:
        clock = self._rack.clock
        self._uplink.exchange(min(clock.real_seconds(self._running_minute - clock.now()), TURN_S))
        self._note_clock_jump()
        if (running := minute_end(clock.now())) != self._running_minute:
            if running > self._running_minute:
                self._close_minute()
            self._running_minute = running
        if self._reloading:
            self._reloading = False
            self._reload()
        if time.monotonic() - self._fed_at >= WATCHDOG_EVERY_S:
            self._fed_at = time.monotonic()
            notify("WATCHDOG=1")

    def _close_minute(self) -> None:
        blind_spots = self._polling.close_minute()
        if self._spool.disk_error:
            summary = f"An agent cannot write its spool: {self._spool.disk_error}."
            action = (
                f"Free space for {self._rack.folder} on the host of rack {self._rack.name}'s agent."
            )
            blind_spots += (BlindSpot("agent-disk", summary, action),)
        for minute in self._summariser.close(blind_spots):
            self._spool.put(minute)

    def _note_clock_jump(self) -> None:
        booted_at = time.time() - time.monotonic()
        if abs(jump_s := booted_at - self._booted_at) > CLOCK_JUMP_S:
            way = "ahead" if jump_s > 0 else "back"
            log.warning("the clock jumped %s by %s", way, format_duration(abs(jump_s)))
        self._booted_at = booted_at

    def _reload(self) -> None:
        notify("RELOADING=1")
        try:
            log.info("reloaded: %s", self._reconfigure())
        except (RackwatchError, OSError) as error:
            log.error("keeping the old configuration: %s", error)
        notify("READY=1")

    def _reconfigure(self) -> str:
        config = load_config(self._config_path)
        rack = rack_named(config, self._rack.name)
        if (rack.folder, rack.clock) != (self._rack.folder, self._rack.clock):
            raise RackwatchError("state_dir and clock change only at a restart")
        link = config.controller.address, agent_keys(config, rack.name)
        devices = devices_of(rack)
        if link != self._link:
            self._link = link
            self._uplink.connect(*link)
        self._rack = rack
        self._spool.max_minutes, self._spool.max_bytes = _caps(config.agent)
        self._polling.stop()
        self._summariser.configure(rack)
        self._polling = Polling(rack, devices, self._summariser.add, previous=self._polling)
        return f"polling {len(devices)} devices"


def _caps(settings: AgentConfig) -> tuple[int, int]:
    return max(round(settings.spool_days * DAY / MINUTE), 1), round(settings.spool_max_mb * 1e6)


def _share_one_heap() -> None:
    """glibc gives threads up to eight heaps for each core, and ours only ever run one at a time."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
