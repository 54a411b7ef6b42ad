"""The child process that trains a bundle. It only reads the database, and may die at any time."""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from rackwatch.controller.history import StoredHistory
from rackwatch.controller.scorer import load_bundle
from rackwatch.controller.store.labels import read_labels
from rackwatch.controller.store.reading import reading
from rackwatch.core.errors import RackwatchError
from rackwatch.models.training.gate import challenge
from rackwatch.plugins.files import sync


def train(history: StoredHistory, current: str, folder: Path) -> str:
    """Leave a bundle in `folder` if it does no worse than the current one, and say why."""
    config = history.config
    with reading(config) as conn:
        labels = read_labels(conn, history.end)
    incumbent = load_bundle(config, current)
    bundle, reason = challenge(history, incumbent, config.detection, history.end + 1, labels)
    if bundle is not None:
        bundle.save(folder)
        for path in (*folder.rglob("*"), folder):
            sync(path)
    return reason


def _end_with_controller() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the controller's end of the pipe closes
    os.killpg(0, signal.SIGKILL)  # this process leads a group of its own, with its workers


def main() -> int:
    os.nice(15)
    with suppress(OSError):  # when memory runs out, the kernel should take us, not the controller
        Path("/proc/self/oom_score_adj").write_text("1000")
    history, current, scratch = pickle.load(sys.stdin.buffer)  # from our parent, never from a file
    threading.Thread(target=_end_with_controller, daemon=True).start()
    try:
        reason, status = train(history, current, scratch / "bundle"), 0
    except (RackwatchError, OSError) as error:
        reason, status = str(error), 1
    (scratch / "reason").write_text(reason)
    return status


if __name__ == "__main__":
    sys.exit(main())
