"""Starts the trainer when it is due, records what came of it, and rolls back on request."""

import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from rackwatch.controller.api import Caller, Handler
from rackwatch.controller.history import StoredHistory, training_span
from rackwatch.controller.scorer import load_bundle
from rackwatch.controller.store import bundles
from rackwatch.controller.store.bundles import BundleEvent, models_folder
from rackwatch.controller.store.state import Status
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.times import DAY, HOUR, MINUTE, format_time
from rackwatch.models.training.schedule import retrain_due
from rackwatch.plugins.files import make_folder, sync

log = logging.getLogger(__name__)
CHECK_EVERY_S = 10 * MINUTE
KEPT_BUNDLES = 8
TOLERATED_FAILURES = 3


class Retrainer:
    def __init__(self, config: Config, db: Database, status: Status) -> None:
        self.config, self._db, self._status = config, db, status
        self._child: subprocess.Popen[bytes] | None = None
        self._scratch = Path()
        self._asked_by = ""
        self._checked = 0
        status.training_since = None
        make_folder(models_folder(config))
        self._tidy()

    def requests(self) -> dict[str, Handler]:
        return {"retrain": self._retrain, "use_bundle": self._use}

    def tick(self) -> None:
        now = self._status.minute
        if self._child is not None:
            if self._child.poll() is not None:
                self._collect(self._child.returncode)
        elif now and self.config.controller.retrain and abs(now - self._checked) >= CHECK_EVERY_S:
            self._checked = now
            span = training_span(self._db.conn, now)
            if span and self._is_due(span, now):
                self._start(span, "")

    def stop(self) -> None:
        if self._child is not None:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)  # its workers too
            self._child.communicate()
            self._child = self._status.training_since = None

    def _is_due(self, span: tuple[int, int], now: int) -> bool:
        events = [event for event in bundles.read_events(self._db.conn) if event.time <= now + HOUR]
        failures = _failures(events)
        if failures and now < failures[-1].time + min(HOUR * 2 ** (len(failures) - 1), DAY):
            return False
        # A rejected bundle or a roll-back also starts a new period, or it would be undone at once.
        settled = [event.time for event in events if event.outcome != "failed"]
        first_time = now - (span[1] - span[0])
        return retrain_due(first_time, max(settled, default=None), now, self.config.detection)

    def _start(self, span: tuple[int, int], user: str) -> None:
        log.info("training on the history from %s to %s", *map(format_time, span))
        self._asked_by = user
        try:
            self._scratch = Path(tempfile.mkdtemp(dir=models_folder(self.config), prefix="."))
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "rackwatch.controller.trainer"],
                stdin=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            self._record("", "failed", f"the trainer could not start: {error}")
            return
        self._status.training_since = self._now()
        order = StoredHistory(self.config, *span), self._status.bundle, self._scratch
        assert self._child.stdin is not None
        with suppress(BrokenPipeError):  # it died at once, which the next tick finds
            self._child.stdin.write(pickle.dumps(order))
            self._child.stdin.flush()

    def _collect(self, exit_status: int) -> None:
        self.stop()
        said, made = self._scratch / "reason", self._scratch / "bundle"
        reason = said.read_text() if said.exists() else ""
        if exit_status:
            self._record("", "failed", reason or f"the trainer ended with status {exit_status}")
        elif not made.exists():
            self._record("", "rejected", reason)
        else:
            name = self._new_name()
            made.rename(models_folder(self.config) / name)
            sync(models_folder(self.config))
            self._record(name, "trained", reason)
        self._tidy()

    def _new_name(self) -> str:
        number = len(bundles.trained_bundles(bundles.read_events(self._db.conn)))
        return f"{number}-{format_time(self._now())[:10]}"

    def _record(self, name: str, outcome: str, reason: str) -> None:
        level = logging.ERROR if outcome == "failed" else logging.INFO
        log.log(level, "training: %s: %s", f"{outcome} {name}".strip(), reason)
        bundles.save_event(
            self._db, BundleEvent(self._now(), name, outcome, reason, self._asked_by)
        )

    def _tidy(self) -> None:
        """Remove old bundles, and whatever a killed trainer or controller left half made."""
        events = bundles.read_events(self._db.conn)
        trained = bundles.trained_bundles(events)
        kept = {*trained[-KEPT_BUNDLES:], bundles.chosen_bundle(events), self._status.bundle}
        for path in models_folder(self.config).iterdir():
            unrecorded = path.name.startswith((".", f"{len(trained)}-"))
            if unrecorded or (path.name in trained and path.name not in kept):
                shutil.rmtree(path, ignore_errors=True)

    def _retrain(self, caller: Caller, _arguments: dict[str, Any]) -> None:
        span = training_span(self._db.conn, self._status.minute or 0)
        if span is None:
            raise InputError("there is no history to train on yet")
        if self._child is not None:
            raise InputError("training is under way already: `rackwatch models` shows its result")
        self._start(span, caller.user)

    def _use(self, caller: Caller, arguments: dict[str, Any]) -> str:
        """With no name, go back to the bundle that was trained before the one in use."""
        events = bundles.read_events(self._db.conn)
        names, current = bundles.trained_bundles(events), bundles.chosen_bundle(events)
        name = arguments.get("name")
        if name is None:
            if current == bundles.STARTER:
                raise InputError("the starter bundle is in use, and there is none before it")
            name = names[names.index(current) - 1]
        if name not in names:
            raise InputError(f"there is no bundle {name!r}: `rackwatch models` lists them")
        load_bundle(self.config, name)
        self.stop()  # what is being trained is judged against the bundle that is leaving
        event = BundleEvent(self._now(), name, "chosen", f"in place of {current}", caller.user)
        bundles.save_event(self._db, event)
        return str(name)

    def _now(self) -> int:
        return int(self.config.clock.now())


def failing_training(events: list[BundleEvent]) -> list[BlindSpot]:
    failures = _failures(events)
    if len(failures) < TOLERATED_FAILURES:
        return []
    summary = f"Training has failed {len(failures)} times in a row: {failures[-1].reason}"
    action = "Read the controller's log. Detection goes on with the models that it has."
    return [BlindSpot("training", summary, action)]


def _failures(events: list[BundleEvent]) -> list[BundleEvent]:
    """Those since the last run that ended well."""
    well = [index for index, event in enumerate(events) if event.outcome != "failed"]
    return events[well[-1] + 1 :] if well else events
