"""`python -m rackwatch.lab.stepped FILE ARGS...` is `rackwatch ARGS...` on a stopped clock.

FILE holds the wall time, so a test or a benchmark can move it on when it is ready, and get the
same outcome however loaded the machine is.
"""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

from rackwatch.core import clock

if __name__ == "__main__":
    path = Path(sys.argv.pop(1))
    vars(clock)["time"] = SimpleNamespace(time=lambda: float(path.read_text()))
    runpy.run_module("rackwatch", run_name="__main__")
