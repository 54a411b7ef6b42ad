"""`rackwatch job`: a run's energy, its nodes beside each other, and the alerts that touched it."""

from sqlite3 import Connection
from statistics import median

from msgspec import Struct

from rackwatch.controller.jobs.energy import NodeUse, node_uses, total_energy
from rackwatch.controller.jobs.ledger import runs_of
from rackwatch.controller.jobs.notes import Finding, findings, paged_alerts
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.jobs import Job
from rackwatch.plugins.slurm.records import Run
from rackwatch.plugins.text import printable

MAX_RUNS = 100


class JobReport(Struct, frozen=True):
    run: Run
    seconds: int
    shared: bool  # with another job, whose energy is then counted too
    energy_kwh: float | None
    measured_share: float  # of its node-seconds, 0 to 1
    median_power_w: float | None  # over its nodes
    uses: list[NodeUse]
    findings: list[Finding]


def job_reports(
    db: Connection, config: Config, job_id: str, only_user: str | None = None
) -> list[JobReport]:
    """One for each run, oldest first. Another user's job reads just as one that never ran."""
    runs = [
        run for run in runs_of(db, printable(job_id.strip())) if only_user in (None, run.job.user)
    ]
    if not runs:
        whose = "" if only_user is None else " of yours"
        raise InputError(
            f"Rackwatch has seen no job {job_id!r}{whose}: give the id of one that has started, "
            "such as 1234, 1234_5 or 1234+1"
        )
    if len(runs) > MAX_RUNS:
        raise InputError(
            f"job {job_id} has {len(runs):,} runs, and a report takes {MAX_RUNS}: "
            f"name one, such as {runs[-1].alias or runs[-1].job.job_id}"
        )
    return [_report(db, config, run) for run in runs]


def _report(db: Connection, config: Config, run: Run) -> JobReport:
    job, now = run.job, int(config.clock.now())
    end = max(now, job.start) if job.end is None else job.end
    uses = node_uses(db, config, job, end)
    powers = [use.mean_power_w for use in uses if use.mean_power_w is not None]
    energy = total_energy(uses, end - job.start)
    return JobReport(
        run=run,
        seconds=end - job.start,
        shared=_was_shared(db, job, end),
        energy_kwh=energy.kwh,
        measured_share=energy.measured_share,
        median_power_w=median(powers) if powers else None,
        uses=uses,
        findings=findings(job, paged_alerts(db, [job])),
    )


def _was_shared(db: Connection, job: Job, end: int) -> bool:
    others = db.execute(
        "SELECT nodes FROM jobs WHERE (end IS NULL OR end > ?) AND start < ? AND job_id != ?",
        [job.start, end, job.job_id],
    )
    own = set(job.nodes)
    return any(not own.isdisjoint(nodes.split(",")) for (nodes,) in others)
