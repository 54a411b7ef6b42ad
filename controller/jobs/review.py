"""Looks back over each job once its last minute is scored, and tells its owner once."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from sqlite3 import Connection

from rackwatch.controller.jobs.ledger import entries
from rackwatch.controller.jobs.notes import findings, note_line, note_text, paged_alerts
from rackwatch.core.config.slurm import MailConfig
from rackwatch.core.times import DAY, MINUTE
from rackwatch.plugins.mail import MailError, send_mail

log = logging.getLogger(__name__)

NOTES_IN_FULL = 10  # an array may leave thousands
RETRY_S = 5 * MINUTE
KEEP_TRYING_S = 3 * DAY

_Note = tuple[int, str, str]  # its row, its job and its text


def review_ended_jobs(db: Connection, time: int, mail: bool) -> list[str]:
    """Stores a note for each job that an alert touched, and gives the lines for syslog."""
    ended = [entry.run for entry in entries(db, "NOT reviewed AND end <= ?", time)]
    db.execute("UPDATE jobs SET reviewed = 1 WHERE NOT reviewed AND end <= ?", [time])
    alerts = paged_alerts(db, [run.job for run in ended])
    lines = []
    for run in ended:
        if found := findings(run.job, alerts):
            user = run.job.user  # which old accounting may not know
            db.execute(
                "INSERT INTO job_notes VALUES (NULL, ?, ?, ?, ?, ?)",
                [
                    time,
                    run.alias or run.job.job_id,
                    user,
                    note_text(run, found),
                    mail and bool(user),
                ],
            )
            lines.append(note_line(run, found))
    return lines


class Postman:
    """Mails stored notes, one mail for each user, without ever making the minute loop wait."""

    def __init__(self, config: MailConfig, db: Connection) -> None:
        self._config = config
        self._db = db
        self._worker = ThreadPoolExecutor(1, "mail")
        self._sending: tuple[str, list[_Note], Future[None]] | None = None
        self._due: list[str] = []
        self._time = 0
        self._deferred: dict[str, int] = {}

    def close(self) -> None:
        self._due.clear()
        self._worker.shutdown()
        self.tick()  # or the last mail would go again after a restart

    def after_minute(self, time: int) -> None:
        self._time = time
        self._db.execute(
            "UPDATE job_notes SET awaits_mail = 0 WHERE awaits_mail AND time < ?",
            [time - KEEP_TRYING_S],
        )
        users = self._db.execute(
            "SELECT user FROM job_notes WHERE awaits_mail GROUP BY user HAVING min(time) <= ?",
            [time - self._config.batch_minutes * MINUTE],
        )
        self._deferred = {user: until for user, until in self._deferred.items() if until > time}
        self._due = [user for (user,) in users]
        self.tick()

    def tick(self) -> None:
        if self._sending and self._sending[2].done():
            self._finish(*self._sending)
            self._sending = None
        while self._due and not self._sending:
            user = self._due.pop()
            notes = self._db.execute(
                "SELECT id, job_id, text FROM job_notes WHERE awaits_mail AND user = ? ORDER BY id",
                [user],
            ).fetchall()
            if notes and user not in self._deferred:
                sent = self._worker.submit(send_mail, self._config, user, *_compose(notes))
                self._sending = user, notes, sent

    def _finish(self, user: str, notes: list[_Note], sent: Future[None]) -> None:
        if error := sent.exception():
            log.warning("Mail to %r failed: %s", user, error)
            if isinstance(error, MailError) and not error.final:
                self._deferred[user] = self._time + RETRY_S
                return
        rows = [(row,) for row, _, _ in notes]
        self._db.executemany("UPDATE job_notes SET awaits_mail = 0 WHERE id = ?", rows)


def _compose(notes: list[_Note]) -> tuple[str, str]:
    about = f"your job {notes[0][1]}" if len(notes) == 1 else f"{len(notes)} of your jobs"
    texts = [text for _, _, text in notes[:NOTES_IN_FULL]]
    if others := [job for _, job, _ in notes[NOTES_IN_FULL:]]:
        texts.append(f"`rackwatch job ID` has the same for: {', '.join(others)}\n")
    return f"A note from the cluster's monitor on {about}", "\n\n".join(texts)
