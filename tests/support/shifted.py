"""`python shifted.py FILE ARGS...` is `rackwatch ARGS...` with its wall clock set by FILE.

The file holds `at TIME`, which stops the clock there, or `by SECONDS`, which shifts it.
"""

import sys
import time
from pathlib import Path

from rackwatch.cli.main import main
from rackwatch.core import clock


class SetTime:
    @staticmethod
    def time():
        how, seconds = Path(sys.argv[1]).read_text().split()
        return float(seconds) + (time.time() if how == "by" else 0)


if __name__ == "__main__":
    clock.time = SetTime
    main(sys.argv[2:], prog_name="rackwatch")
