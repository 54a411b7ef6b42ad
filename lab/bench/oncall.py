"""`alerts` and `show` as whole commands, and a minute's paging, on a small site and a large one."""

import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import yaml
from sqlite_utils import Database

from rackwatch.controller.paging import outbox
from rackwatch.controller.paging.pager import Pager
from rackwatch.controller.store.alerts import save_alerts
from rackwatch.controller.store.database import writing
from rackwatch.core.alerts import Alert, AlertChange, Event, Evidence, JobShare, Kind, Tier
from rackwatch.core.config.loading import load_config
from rackwatch.core.config.site import Config

COMMANDS = ("alerts", "alerts --json", "alerts --all --kind fan_drop", "alerts --job 7", "show a7")
RACK_SIZE = 40
REPEATS = 5


def run(large: bool) -> Iterator[tuple[str, str]]:
    for racks, stored, still_open in [(3, 100, 10), (250, 100_000, 500)][: 1 + large]:
        with (
            tempfile.TemporaryDirectory() as folder,
            socket.socket(type=socket.SOCK_DGRAM) as receiver,
        ):
            receiver.bind(("127.0.0.1", 0))
            path = _write_config(Path(folder), racks, receiver.getsockname()[1])
            config, size = load_config(path), f"{racks * RACK_SIZE:,} nodes"
            alerts = [_alert(n, racks, is_open=n >= stored - still_open) for n in range(stored)]
            with writing(config) as db:
                save_alerts(db, alerts)
                yield from _paging(config, db, alerts[-still_open:])
                for words in COMMANDS:
                    yield f"{words}: {size}, {stored:,} alerts", f"{_cpu_s(path, words):.2f} s"


def _write_config(folder: Path, racks: int, port: int) -> Path:
    ranges = [f"c[{n * RACK_SIZE:05}-{(n + 1) * RACK_SIZE - 1:05}]" for n in range(racks)]
    bmc = "https://127.0.0.1:1/{node}"
    settings = {
        "state_dir": str(folder),
        "syslog": {"address": f"udp://127.0.0.1:{port}"},
        "racks": {f"r{n}": {"nodes": nodes, "bmc": bmc} for n, nodes in enumerate(ranges)},
    }
    (folder / "site.yaml").write_text(yaml.safe_dump(settings))
    return folder / "site.yaml"


def _alert(number: int, racks: int, is_open: bool) -> Alert:
    start, text = 1_700_000_000 + 300 * number, "Fan 2 runs at 900 rpm, where 8,400 is expected."
    return Alert(
        id=f"a{number}",
        tier=Tier.CRITICAL,
        kind=list(Kind)[number % len(Kind)],
        scope="node",
        nodes=(f"c{number % (racks * RACK_SIZE):05}",),
        start=start,
        end=None if is_open else start + 3600,
        raised_at=start,
        probability=0.99,
        summary=text,
        action=text,
        evidence=(Evidence("III", "fan2_rpm", 900, 8400, text),) * 3,
        jobs=(JobShare(str(number), "ann", 1.0),),
    )


def _paging(config: Config, db: Database, alerts: list[Alert]) -> Iterator[tuple[str, str]]:
    pager = Pager(config, db)
    opening = [AlertChange(Event.OPENED, alert) for alert in alerts]
    for what, changes in (("open at once", opening), ("stay open", [])):
        began = time.process_time()
        with db.atomic():
            pager.record(int(time.time()), changes)
        spent_ms = 1000 * (time.process_time() - began)
        yield f"a minute's paging when {len(alerts)} alerts {what}", f"{spent_ms:.0f} ms"
    began = time.monotonic()
    while not outbox.entry(db.conn, 1).sent_at:
        pager.tick()
    yield "from then until the first page is marked sent", f"{time.monotonic() - began:.2f} s"
    pager.stop()


def _cpu_s(config_path: Path, words: str) -> float:
    command = [sys.executable, "-m", "rackwatch", *words.split(), "--config", str(config_path)]
    times = []
    for _ in range(REPEATS):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, capture_output=True)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return sorted(times)[REPEATS // 2]
