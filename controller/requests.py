"""What `status`, `label` and `maintenance` ask of the controller."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, structs
from sqlite_utils import Database

from rackwatch.controller.api import Caller, Handler
from rackwatch.controller.store import alerts, labels, maintenance
from rackwatch.controller.store.labels import Verdict
from rackwatch.controller.store.maintenance import Window
from rackwatch.controller.store.state import Status
from rackwatch.core.alerts import Kind
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand, fold
from rackwatch.core.times import DAY, MINUTE

LONGEST_WINDOW_S = 30 * DAY
Text = Annotated[str, Meta(max_length=1000)]
Number = Annotated[int, Meta(ge=0, le=2**37)]


class _Label(Struct, forbid_unknown_fields=True):
    verdict: Literal["true", "false", "missed"]
    alert_id: str | None = None
    nodes: str = ""
    start: Number | None = None
    end: Number | None = None
    kind: Kind | None = None
    comment: Text = ""


class _Maintenance(Struct, forbid_unknown_fields=True):
    nodes: str  # empty means all
    duration_s: Number
    start: Number | None = None
    reason: Text = ""


class _Id(Struct, forbid_unknown_fields=True):
    id: Number


class Requests:
    def __init__(self, config: Config, db: Database, status: Status) -> None:
        self._config, self._db, self._status = config, db, status

    def requests(self) -> dict[str, Handler]:
        return {
            "status": lambda _caller, _arguments: self._status,
            "label": self._label,
            "unlabel": self._unlabel,
            "maintenance": self._maintenance,
            "end_maintenance": self._end_maintenance,
        }

    def _label(self, caller: Caller, arguments: dict[str, Any]) -> Verdict:
        asked = msgspec.convert(arguments, _Label)
        subject = self._alert(asked, asked.alert_id) if asked.alert_id else self._span(asked)
        kind = "healthy" if asked.verdict == "false" else asked.kind or subject["kind"]
        said: dict[str, Any] = {
            "verdict": asked.verdict,
            "kind": str(kind),
            "comment": asked.comment,
        }
        verdict = Verdict(**subject | said, user=caller.user, time=self._now())
        return labels.save_verdict(self._db, verdict)

    def _alert(self, asked: _Label, alert_id: str) -> dict[str, Any]:
        if asked.verdict == "missed":
            raise InputError("a missed fault has no alert: give its nodes, start and end")
        alert = alerts.get_alert(self._db.conn, alert_id)
        place = {"scope": "node", "target": fold(alert.nodes), "kind": alert.kind}
        return place | {"alert_id": alert.id, "start": alert.start, "end": alert.end}

    def _span(self, asked: _Label) -> dict[str, Any]:
        if not asked.nodes or asked.start is None or asked.end is None:
            raise InputError("name an alert, or else give nodes, a start and an end")
        if not asked.start < asked.end <= self._now() + MINUTE:
            raise InputError("a label must start before it ends, and end in the past")
        place = {"scope": "node", "target": self._known(asked.nodes), "kind": Kind.UNEXPLAINED}
        return place | {"start": asked.start, "end": asked.end}

    def _unlabel(self, _caller: Caller, arguments: dict[str, Any]) -> None:
        number = msgspec.convert(arguments, _Id).id
        if not labels.delete_verdict(self._db, number):
            raise InputError(f"there is no label {number}: `rackwatch label` lists them")

    def _maintenance(self, caller: Caller, arguments: dict[str, Any]) -> Window:
        asked, now = msgspec.convert(arguments, _Maintenance), self._now()
        if not MINUTE <= asked.duration_s <= LONGEST_WINDOW_S:
            raise InputError("a maintenance window lasts from 1 minute to 30 days")
        if asked.start is not None and asked.start < now - MINUTE:
            raise InputError(
                "a window cannot start in the past, which has been scored: "
                "for work that is done, one of a minute from now starts the new regime"
            )
        start, nodes = max(asked.start or now, now), asked.nodes and self._known(asked.nodes)
        window = Window(None, start, start + asked.duration_s, nodes, asked.reason, caller.user)
        return maintenance.save_window(self._db, window)

    def _end_maintenance(self, caller: Caller, arguments: dict[str, Any]) -> Window:
        number, now = msgspec.convert(arguments, _Id).id, self._now()
        for window in maintenance.read_windows(self._db.conn, now + 1):
            if window.id == number:
                # One that has begun is in force for a last minute, so that its regime does start.
                end = min(window.end, now + MINUTE) if window.start <= now else now
                ended = structs.replace(window, end=end, ended_by=caller.user)
                return maintenance.save_window(self._db, ended)
        raise InputError(f"no window {number} is in force or to come: see `rackwatch maintenance`")

    def _known(self, hostlist: str) -> str:
        nodes = set(expand(hostlist))
        strangers = nodes.difference(*(rack.node_names for rack in self._config.racks.values()))
        if strangers or not nodes:
            raise InputError(f"{fold(strangers) or hostlist!r} is in no rack of the configuration")
        return fold(nodes)

    def _now(self) -> int:
        return int(self._config.clock.now())
