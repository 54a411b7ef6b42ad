"""The controller, what it hears from the agents, and what lies behind it."""

import socket
from collections.abc import Iterator
from urllib.parse import urlsplit

import msgspec

from rackwatch.controller.agents import MAX_SKEW_S
from rackwatch.controller.local_socket import send_request
from rackwatch.controller.scorer import load_bundle
from rackwatch.controller.store import bundles
from rackwatch.controller.store.lock import refuse_network_disk
from rackwatch.controller.store.reading import database_path, reading
from rackwatch.controller.store.state import Status
from rackwatch.controller.timing import slack
from rackwatch.core.config.site import Config
from rackwatch.core.hostlist import fold
from rackwatch.core.times import MINUTE, format_time
from rackwatch.deploy.doctor.finding import Finding

QUIET_S = 2 * MINUTE
STALLED_S = 10 * MINUTE
CHECKED_BYTES = 200 << 20  # reading more than this would keep the doctor for minutes
SAID_ELSEWHERE = ("agent", "agents", "clock", "slurm", "models")  # keys of blind spots


def check_reachable(config: Config) -> Iterator[Finding]:
    address = urlsplit(config.controller.address)
    try:
        socket.create_connection((address.hostname, address.port or 0), 5).close()
    except OSError as error:
        cure = "Start it, set controller.address to its host, and open that port in its firewall."
        yield Finding("controller", "broken", f"{address.geturl()}: {error}", cure)
    else:
        text = f"{address.geturl()} answers; run the doctor on that host for the other links"
        yield Finding("controller", "ok", text)


def check_running(config: Config) -> Iterator[Finding]:
    status = msgspec.convert(send_request(config, "status", {}), Status)
    now = config.clock.now()
    if status.minute is None:
        yield Finding("controller", "note", "running, and waiting for its first minute")
    elif now - status.minute > STALLED_S + slack(config.clock):
        text = f"it has scored no minute since {format_time(status.minute)}"
        yield Finding("controller", "broken", text, "Read `journalctl -u rackwatch-controller`.")
    else:
        yield Finding("controller", "ok", f"it has scored up to {format_time(status.minute)}")
    yield from _agents(config, status, now)
    for spot in {spot.key: spot for spot in status.blind_spots}.values():
        if spot.key.partition(":")[0] not in SAID_ELSEWHERE:
            yield Finding("monitoring", "broken", spot.summary, spot.action)


def _agents(config: Config, status: Status, now: float) -> Iterator[Finding]:
    if changed := config.racks.keys() ^ status.agents.keys():
        text = f"the controller and the configuration differ on {fold(changed)}"
        yield Finding("agents", "broken", text, "Run `systemctl reload rackwatch-controller`.")
    lately = now - QUIET_S - slack(config.clock)
    heard = {rack: agent for rack, agent in status.agents.items() if (agent.heard or 0) > lately}
    if quiet := status.agents.keys() - heard.keys():
        cure = (
            f"On its host, run `systemctl status rackwatch-agent@{min(quiet)}` and the doctor; "
            "check that it has the rack's current key."
        )
        yield Finding("agents", "broken", f"nothing is heard from {fold(quiet)}", cure)
    elif late := [rack for rack, agent in heard.items() if agent.silent]:
        text = f"the minutes of {fold(late)} come too late to be scored"
        yield Finding("agents", "broken", text, "Check the clocks, and the agent's log.")
    else:
        yield Finding("agents", "ok", f"heard from {fold(heard)}")
    skews = {rack: abs(agent.skew_s) for rack, agent in heard.items()}
    if wrong := [rack for rack, skew in skews.items() if skew > MAX_SKEW_S + slack(config.clock)]:
        text = f"{fold(wrong)} and the controller differ by up to {max(skews.values()):.0f} s"
        yield Finding("clocks", "broken", text, "Turn on time synchronisation on both hosts.")
    elif skews:
        yield Finding("clocks", "ok", f"agents are within {max(skews.values()):.1f} s")


def check_database(config: Config) -> Iterator[Finding]:
    refuse_network_disk(config.state_dir)
    with reading(config) as conn:
        stat = database_path(config).stat()
        part = "" if stat.st_size < CHECKED_BYTES else "(alerts)"
        verdict = conn.execute(f"PRAGMA quick_check{part}").fetchone()[0]
    if verdict != "ok":
        cure = "Put a backup in its place with `rackwatch restore`."
        yield Finding("database", "broken", f"it is damaged: {verdict:.200}", cure)
    elif stat.st_mode & 0o007:
        cure = f"Run `chmod o= {database_path(config)}*`."
        yield Finding("database", "broken", "every user may read it", cure)
    else:
        checked = "its alerts table" if part else database_path(config)
        yield Finding("database", "ok", f"{checked} passes SQLite's quick check")


def check_models(config: Config) -> Iterator[Finding]:
    name = bundles.STARTER
    if database_path(config).exists():
        with reading(config) as conn:
            name = bundles.chosen_bundle(bundles.read_events(conn))
    load_bundle(config, name)
    yield Finding("models", "ok", f"the bundle {name} loads")
