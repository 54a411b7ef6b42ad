"""What the commands and the web page may ask of the pager."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct, convert
from sqlite_utils import Database

from rackwatch.controller.api import Caller, Handler, Public
from rackwatch.controller.paging import acks, cases, dossier, outbox, silences
from rackwatch.controller.paging.routes import FOLLOW_UP, PAGE, RECORD
from rackwatch.controller.paging.wording import ack_fields, trial_fields
from rackwatch.controller.store.alerts import AlertFilter, get_alert
from rackwatch.controller.store.reading import reading
from rackwatch.core.alerts import Kind
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand, fold
from rackwatch.core.times import format_time

Remark = Annotated[str, Meta(max_length=1000)]
MAX_PUBLIC_ALERTS = 1000  # any user may ask, and the work is done in the controller


class AckRequest(Struct, forbid_unknown_fields=True):
    id: str
    note: Remark = ""


class SilenceRequest(Struct, forbid_unknown_fields=True):
    length_s: int
    nodes: str = ""
    kind: Kind | None = None
    hard_limits: bool = False
    reason: Remark = ""


class Requests:
    def __init__(self, db: Database, config: Callable[[], Config]) -> None:
        self._db, self._config = db, config

    def handlers(self) -> dict[str, Handler]:
        return {
            "ack": self.ack,
            "silence": self.silence,
            "unsilence": self.unsilence,
            "test_page": self.test_page,
            "alerts": Public(self.alerts, writes=False),
            "show": Public(self.show, writes=False),
        }

    def ack(self, caller: Caller, arguments: dict[str, Any]) -> acks.Ack:
        request = convert(arguments, AckRequest)
        alert = get_alert(self._db.conn, request.id)
        if alert.end is not None:
            raise InputError(f"{alert.id} recovered at {format_time(alert.end)}: it needs no ack")
        ack = acks.Ack(alert.id, caller.user, self._now(), request.note)
        acks.add(self._db, ack)
        if case := cases.find(self._db, alert.id):
            fields = ack_fields(alert, ack.user, ack.note)
            severity = FOLLOW_UP if case.paged else RECORD
            outbox.add(self._db, ack.time, severity, fields, self._config().paging.observe_only)
        return ack

    def silence(self, caller: Caller, arguments: dict[str, Any]) -> silences.Silence:
        request, now = convert(arguments, SilenceRequest), self._now()
        nodes = set(expand(request.nodes))
        known = {node for rack in self._config().racks.values() for node in rack.node_names}
        if nodes - known:
            raise InputError(f"{fold(nodes - known)} is in no rack: check the hostlist")
        if request.nodes and not nodes:
            raise InputError(f"{request.nodes!r} names no node: check the hostlist")
        silence = silences.Silence(
            nodes=fold(nodes),
            kind=request.kind or "",
            hard_limits=request.hard_limits,
            start=now,
            end=now + request.length_s,
            user=caller.user,
            reason=request.reason,
        )
        return silences.add(self._db, silence)

    def unsilence(self, caller: Caller, arguments: dict[str, Any]) -> None:
        silences.end(self._db, convert(arguments.get("id"), int), caller.user, self._now())

    def test_page(self, caller: Caller, _: dict[str, Any]) -> int:
        """Sent even in observe-only mode, since somebody asked. Gives its place in the outbox."""
        return outbox.add(self._db, self._now(), PAGE, trial_fields(caller.user, self._now()))

    def alerts(self, caller: Caller, arguments: dict[str, Any]) -> list[dossier.Listed]:
        wanted = convert(arguments, AlertFilter)
        with reading(self._config()) as conn:
            return dossier.listing(conn, wanted, self._now(), MAX_PUBLIC_ALERTS, caller)

    def show(self, caller: Caller, arguments: dict[str, Any]) -> dossier.Dossier:
        with reading(self._config()) as conn:
            return dossier.dossier(conn, convert(arguments.get("id"), str), caller)

    def _now(self) -> int:
        return int(self._config().clock.now())
