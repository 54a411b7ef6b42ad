"""A minute's paging, when a few alerts open and in a storm, sent to a socket of our own."""

import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rackwatch.controller.paging import outbox
from rackwatch.controller.paging.pager import Pager
from rackwatch.controller.store.database import writing
from rackwatch.core.alerts import Alert, AlertChange, Event, JobShare, Kind, Tier
from rackwatch.core.config.paging import SyslogConfig
from rackwatch.core.config.racks import RackConfig
from rackwatch.core.config.site import Config


def run(large: bool) -> Iterator[tuple[str, str]]:
    for count in (10, 500, 5000) if large else (10, 500):
        with (
            tempfile.TemporaryDirectory() as folder,
            socket.socket(type=socket.SOCK_DGRAM) as receiver,
        ):
            receiver.bind(("127.0.0.1", 0))
            config = Config(
                racks={"r1": RackConfig(nodes=f"c[1-{count}]", bmc="https://127.0.0.1:1/{node}")},
                state_dir=Path(folder),
                syslog=SyslogConfig(address=f"udp://127.0.0.1:{receiver.getsockname()[1]}"),
            )
            yield from _measure(config, [_alert(number + 1) for number in range(count)])


def _measure(config: Config, alerts: list[Alert]) -> Iterator[tuple[str, str]]:
    opening = [AlertChange(Event.OPENED, alert) for alert in alerts]
    with writing(config) as db:
        pager = Pager(config, db)
        for what, changes in (("open at once", opening), ("stay open", [])):
            began = time.process_time()
            with db.atomic():
                pager.record(int(time.time()), changes)
            spent_ms = 1000 * (time.process_time() - began)
            yield f"a minute in which {len(alerts):,} alerts {what}", f"{spent_ms:.0f} ms of CPU"
        last_page, began = outbox.pages_since(db.conn, 0)[-1].id, time.monotonic()
        while not outbox.entry(db.conn, last_page).sent_at:
            pager.tick()
            time.sleep(0.005)
        yield "until their last page is marked sent", f"{time.monotonic() - began:.2f} s"
        pager.stop()


def _alert(number: int) -> Alert:
    text, now = "Fan 2 runs at 900 rpm, where 8,400 is expected.", int(time.time())
    return Alert(
        id=f"a{number}",
        tier=Tier.CRITICAL,
        kind=list(Kind)[number % len(Kind)],
        scope="node",
        nodes=(f"c{number}",),
        start=now,
        raised_at=now,
        probability=0.99,
        summary=text,
        action=text,
        jobs=(JobShare(str(number), "ann", 1.0),),
    )
