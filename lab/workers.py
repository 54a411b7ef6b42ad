"""Where training's independent tasks run: in local processes, or as Slurm jobs."""

import multiprocessing
import operator
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.models.training.train import Runner, run_here

_MOST_PROCESSES = 4  # training has no more tasks at once
_ATTEMPTS = 3
_TASK_MINUTES = 30


@contextmanager
def workers(slurm: bool = False) -> Iterator[Runner]:
    processes = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)
    if slurm:
        # Under the working folder, because compute nodes must see it too.
        with tempfile.TemporaryDirectory(dir=Path.cwd(), prefix=".rackwatch-tasks-") as folder:
            yield partial(_run_on_slurm, Path(folder))
    elif processes == 1:
        yield run_here
    else:
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
            yield (
                lambda tasks: (
                    list(pool.map(operator.call, tasks)) if len(tasks) > 1 else run_here(tasks)
                )
            )


def _run_on_slurm(folder: Path, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    import submitit
    from submitit.core.utils import UncompletedJobError

    try:
        executor = submitit.SlurmExecutor(folder)
    except RuntimeError:
        raise InputError("--slurm needs sbatch and srun: run it on a login node") from None
    executor.update_parameters(job_name="rackwatch", time=_TASK_MINUTES, cpus_per_task=1)

    def result(task: Callable[[], Any], job: submitit.Job[Any], attempts: int) -> Any:
        try:
            return job.result()
        except UncompletedJobError as error:
            if attempts == 1:
                raise RackwatchError(f"Slurm job {job.job_id} failed: {error}") from None
            return result(task, executor.submit(task), attempts - 1)

    jobs = [executor.submit(task) for task in tasks]
    try:
        return [result(task, job, _ATTEMPTS) for task, job in zip(tasks, jobs, strict=True)]
    except BaseException:
        for job in jobs:
            job.cancel(check=False)
        raise
