"""The tables of job context."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database

_SCHEMA = (
    # One row for each run. `end_is_exact` is 0 while the end is only known to within a poll.
    """CREATE TABLE jobs (
        id INTEGER PRIMARY KEY, job_id TEXT NOT NULL, alias TEXT NOT NULL, user TEXT NOT NULL,
        name TEXT NOT NULL, nodes TEXT NOT NULL, cpus INTEGER NOT NULL, node_cpus TEXT NOT NULL,
        node_gpus TEXT NOT NULL, submitted INTEGER NOT NULL, start INTEGER NOT NULL, end INTEGER,
        suspended INTEGER NOT NULL, batch_host TEXT NOT NULL,
        end_is_exact INTEGER NOT NULL DEFAULT 0, hook_heard_at REAL NOT NULL DEFAULT 0,
        reviewed INTEGER NOT NULL DEFAULT 0, epilog_heard INTEGER NOT NULL DEFAULT 0)""",
    "CREATE INDEX jobs_by_id ON jobs (job_id)",
    "CREATE INDEX jobs_by_alias ON jobs (alias) WHERE alias != ''",
    "CREATE INDEX jobs_by_end ON jobs (end, start)",
    "CREATE INDEX jobs_to_review ON jobs (end) WHERE NOT reviewed",
    "CREATE TABLE job_minutes (time INTEGER PRIMARY KEY, whole INTEGER NOT NULL, view BLOB)",
    """CREATE TABLE job_notes (
        id INTEGER PRIMARY KEY, time INTEGER NOT NULL, job_id TEXT NOT NULL, user TEXT NOT NULL,
        text TEXT NOT NULL, awaits_mail INTEGER NOT NULL)""",
    "CREATE INDEX job_notes_to_mail ON job_notes (user, time) WHERE awaits_mail",
    """CREATE TABLE drains (
        alert_id TEXT NOT NULL, node TEXT NOT NULL, time INTEGER NOT NULL, outcome TEXT NOT NULL,
        PRIMARY KEY (alert_id, node))""",
    """CREATE TABLE slurm_status (
        answered_at REAL, failing_since REAL, problem TEXT NOT NULL, cure TEXT NOT NULL)""",
    "INSERT INTO slurm_status VALUES (NULL, NULL, '', '')",
)


def create_tables(db: "Database") -> None:
    for statement in _SCHEMA:
        db.execute(statement)


def prune(db: "Database", before: int) -> None:
    db.execute("DELETE FROM jobs WHERE end < ?", [before])
    db.execute("DELETE FROM job_notes WHERE time < ?", [before])
    # A minute is read by starting from the last whole one.
    db.execute(
        "DELETE FROM job_minutes WHERE time < "
        "(SELECT time FROM job_minutes WHERE whole AND time <= ? ORDER BY time DESC LIMIT 1)",
        [before],
    )
