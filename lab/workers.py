"""Where training's independent tasks run: in local processes, or as Slurm jobs."""

import multiprocessing
import operator
import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.models.training.train import Runner, run_here

Tasks = Sequence[Callable[[], Any]]

_MOST_PROCESSES = 4  # training has no more tasks at once
_ATTEMPTS = 3
_TASK_MINUTES = 30
_JOB_NAME = "rackwatch"
_LOOK_S = 0.5  # for results, in the shared folder
_ASK_S = 10  # for lost jobs, of slurmctld


@contextmanager
def workers(slurm: bool = False) -> Iterator[Runner]:
    processes = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)
    if slurm:
        if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel"))):
            raise InputError("--slurm needs Slurm's commands: run it on a login node")
        # Under the working folder, because compute nodes must see it too.
        with tempfile.TemporaryDirectory(
            dir=Path.cwd(), prefix=".rackwatch-tasks-", ignore_cleanup_errors=True
        ) as folder:
            yield partial(_run_on_slurm, Path(folder))
    elif processes == 1:
        yield run_here
    else:
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
            yield partial(_run_in_pool, pool)


def _run_in_pool(pool: Executor, tasks: Tasks) -> list[Any]:
    try:
        return list(pool.map(operator.call, tasks)) if len(tasks) > 1 else run_here(tasks)
    except BrokenExecutor:
        raise RackwatchError("a training process was killed: check for free memory") from None


def _run_on_slurm(folder: Path, tasks: Tasks) -> list[Any]:
    import submitit
    from submitit.core.utils import FailedSubmissionError, UncompletedJobError

    executor = submitit.SlurmExecutor(folder)
    executor.update_parameters(job_name=_JOB_NAME, time=_TASK_MINUTES, cpus_per_task=1)
    jobs: dict[int, submitit.Job[Any]] = {}
    attempts: Counter[int] = Counter()
    try:
        while waiting := [n for n in range(len(tasks)) if n not in jobs or not _done(jobs[n])]:
            for number in waiting:
                if attempts[number] == _ATTEMPTS:
                    last = f"job {jobs[number].job_id}: {(jobs[number].stderr() or '')[-500:]}"
                    raise RackwatchError(f"Slurm lost a task {_ATTEMPTS} times, last as {last}")
                attempts[number] += 1
                jobs[number] = executor.submit(tasks[number])
            _wait(list(jobs.values()))
        return [jobs[number].result() for number in range(len(tasks))]
    except (FailedSubmissionError, UncompletedJobError) as error:
        raise RackwatchError(f"a Slurm job failed: {error}") from None
    finally:
        for job in jobs.values():
            if not _done(job):
                job.cancel(check=False)


def _done(job: Any) -> bool:
    return bool(job.paths.result_pickle.exists())


def _wait(jobs: list[Any]) -> None:
    """Until each job has a result or is gone. submitit would ask sacct, which a site may lack."""
    ask_at = time.monotonic() + _ASK_S
    while pending := {job.job_id for job in jobs if not _done(job)}:
        time.sleep(_LOOK_S)
        if time.monotonic() >= ask_at:
            ask = ["squeue", "--noheader", "--me", "--all", f"--name={_JOB_NAME}", "--format=%A"]
            queue = subprocess.run(ask, capture_output=True, text=True)
            if queue.returncode == 0 and pending.isdisjoint(queue.stdout.split()):
                return
            ask_at = time.monotonic() + _ASK_S
