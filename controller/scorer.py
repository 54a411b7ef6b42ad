"""The live pipeline: which bundle it runs, and how it comes back after a restart."""

import logging
from concurrent.futures import ThreadPoolExecutor

from sqlite_utils import Database

from rackwatch.controller.checkpoint import checkpoint_path, read_checkpoint, write_checkpoint
from rackwatch.controller.history import StoredHistory
from rackwatch.controller.store import bundles
from rackwatch.controller.store.alerts import open_alerts
from rackwatch.controller.store.bundles import STARTER
from rackwatch.core.alerts import AlertChange, BlindSpot, Trace
from rackwatch.core.config.site import Config
from rackwatch.core.errors import RackwatchError
from rackwatch.core.times import DAY, MINUTE, format_time
from rackwatch.models.bundle import Bundle
from rackwatch.models.minute import Minute
from rackwatch.models.pipeline import Pipeline

log = logging.getLogger(__name__)
CHECKPOINT_MINUTES = 15
WARM_UP_NODE_MINUTES = 500_000  # the history that is replayed when there is no checkpoint


def load_bundle(config: Config, name: str) -> Bundle:
    return (
        Bundle.starter() if name == STARTER else Bundle.load(bundles.models_folder(config) / name)
    )


class Scorer:
    def __init__(self, config: Config, db: Database, last: int | None) -> None:
        """Come back to the state that followed the minute `last`."""
        self._config, self._db = config, db
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing = self._writer.submit(self._remove_leftovers)
        self._time, self._unsaved = last, 0
        self.blind_spots: tuple[BlindSpot, ...] = ()
        self._chosen = ""
        self.bundle_name, self.bundle = self._usable_bundle()
        self._pipeline = self._recover(last)
        self._pipeline.adopt(open_alerts(db.conn))

    def step(self, minute: Minute) -> tuple[list[AlertChange], list[Trace]]:
        return self._pipeline.step(minute), self._pipeline.traces()

    def committed(self, time: int) -> None:
        """Only now may a checkpoint hold this minute, or it would be ahead of the database."""
        is_first, self._time, self._unsaved = self._time is None, time, self._unsaved + 1
        if is_first or (self._unsaved >= CHECKPOINT_MINUTES and self._writing.done()):
            self._checkpoint()

    def follow_choice(self) -> None:
        """Change to the bundle that training or an operator has chosen."""
        if bundles.chosen_bundle(bundles.read_events(self._db.conn)) != self._chosen:
            self.bundle_name, self.bundle = self._usable_bundle()
            self._pipeline.use(self.bundle)
            self._save_now()
            log.info("now using the bundle %s", self.bundle_name)

    def configure(self, config: Config) -> None:
        old, self._config = self._config, config
        if config.detection != old.detection:
            snapshot = self._pipeline.snapshot()
            self._pipeline = Pipeline.restore(snapshot, self.bundle, config.detection)
            self._save_now()

    def rewind(self, time: int) -> None:
        """The clock has gone back, so the baselines hold what is now the future. Rebuild them."""
        self._writing.result()
        checkpoint_path(self._config).unlink(missing_ok=True)
        self._pipeline, self._time = self._recover(time), None
        self._pipeline.adopt(open_alerts(self._db.conn))

    def close(self) -> None:
        """For a clean stop only: after a failure the pipeline may be ahead of the database."""
        if self._unsaved:
            self._checkpoint()
        self._writer.shutdown()

    def _usable_bundle(self) -> tuple[str, Bundle]:
        """The chosen one, or else the latest before it that loads."""
        events = bundles.read_events(self._db.conn)
        self._chosen, names = bundles.chosen_bundle(events), bundles.trained_bundles(events)
        self.blind_spots = ()
        for name in reversed(names[1 : names.index(self._chosen) + 1]):
            try:
                return name, load_bundle(self._config, name)
            except (RackwatchError, OSError) as error:
                log.error("cannot use the bundle %s: %s", name, error)
                summary = (
                    f"The model bundle {self._chosen} cannot be loaded; an older one is in use."
                )
                action = "Read the log, then run `rackwatch models` with --retrain or --use."
                self.blind_spots = (BlindSpot("models", summary, action),)
        return STARTER, Bundle.starter()

    def _recover(self, last: int | None) -> Pipeline:
        if last is None:
            return Pipeline(self.bundle, self._config.detection)
        try:
            pipeline, since, bundle_name = self._restore(last)
        except (RackwatchError, OSError) as error:
            if not isinstance(error, FileNotFoundError):
                log.warning("rebuilding baselines from recent history: %s", error)
            nodes = sum(len(rack.node_names) for rack in self._config.racks.values())
            since = last - min(WARM_UP_NODE_MINUTES // max(nodes, 1) * MINUTE, DAY)
            pipeline, bundle_name = Pipeline(self.bundle, self._config.detection), self.bundle_name
        # Their alerts were committed with them, so the changes are not recorded again.
        tail = StoredHistory(self._config, since + 1, last, as_scored=True)
        self._unsaved = 0
        for minute in tail.minutes(tail.start, last + 1):
            pipeline.step(minute)
            self._unsaved += 1
        if bundle_name != self.bundle_name:
            pipeline.use(self.bundle)
        log.info("resumed at %s, replaying %d minutes", format_time(last), self._unsaved)
        return pipeline

    def _restore(self, last: int) -> tuple[Pipeline, int, str]:
        header, snapshot = read_checkpoint(checkpoint_path(self._config))
        if header.time > last:
            raise RackwatchError("the checkpoint is newer than the database")
        name, bundle = self.bundle_name, self.bundle
        if header.bundle != name and not self.blind_spots:
            name, bundle = header.bundle, load_bundle(self._config, header.bundle)
        return Pipeline.restore(snapshot, bundle, self._config.detection), header.time, name

    def _save_now(self) -> None:
        """A tail is replayed under one bundle and one configuration, so a change ends it."""
        self._checkpoint()
        self._writing.result()

    def _checkpoint(self) -> None:
        if self._time is not None:
            state = self._time, self.bundle_name, self._pipeline.snapshot()
            self._writing, self._unsaved = self._writer.submit(self._write, *state), 0

    def _write(self, time: int, bundle_name: str, snapshot: bytes) -> None:
        try:
            write_checkpoint(checkpoint_path(self._config), time, bundle_name, snapshot)
        except OSError as error:
            log.error("cannot write a checkpoint, so the next start will be slower: %s", error)

    def _remove_leftovers(self) -> None:
        path = checkpoint_path(self._config)
        for half_written in path.parent.glob(f".{path.name}.*"):
            half_written.unlink()
