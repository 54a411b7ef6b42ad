"""`python -m rackwatch.lab.stepped FILE ARGS...` is `rackwatch ARGS...` with a wall clock to set.

FILE holds `at TIME`, which stops the clock there, or `by SECONDS`, which shifts it. A test or a
benchmark that moves a stopped clock on gets the same outcome however loaded the machine is.
"""

import runpy
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from rackwatch.core import clock


def _wall_time(path: Path) -> float:
    how, seconds = path.read_text().split()
    return float(seconds) + (time.time() if how == "by" else 0)


if __name__ == "__main__":
    path = Path(sys.argv.pop(1))
    vars(clock)["time"] = SimpleNamespace(time=lambda: _wall_time(path))
    runpy.run_module("rackwatch", run_name="__main__")
