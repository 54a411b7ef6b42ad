"""`rackwatch-hook`, the one program for Slurm's four prologs and epilogs.

A hook that fails drains a node or requeues a job, and one that is slow holds them. So this
process only forks and exits 0: all that could fail or hang happens in a detached child.
"""

import os


def main() -> int:
    try:
        detached, tell = os.pipe()
        if os.fork() == 0:
            _work_detached(tell)
        os.close(tell)
        os.read(detached, 1)  # once we exit, Slurm kills whatever is still in our process group
    except OSError:
        pass
    return 0


def _work_detached(tell: int) -> None:
    try:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):  # Slurm waits for as long as our output is open
            os.dup2(nowhere, stream)
        os.close(tell)
        os.closerange(3, 1024)

        from rackwatch.plugins.slurm.hook_client import report

        report(os.environ)
    finally:
        os._exit(0)
