"""Job context from Slurm's command line."""

import os
import secrets
import subprocess
from pathlib import Path

from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.core.times import format_time
from rackwatch.plugins.slurm.nodes import parse_node_lines
from rackwatch.plugins.slurm.records import (
    TIMEOUT_S,
    Listing,
    Node,
    Queue,
    Run,
    SlurmError,
    make_queue,
    unreadable,
)
from rackwatch.plugins.slurm.replies import parse_queue

# All but PENDING, which is most of a queue. Jobs that have just ended give exact end times.
_STARTED = "R,S,ST,CF,CG,CD,CA,F,TO,NF,PR,OOM,BF,DL"
_SACCT_FIELDS = ("JobIDRaw", "JobID", "User", "JobName", "NodeList", "AllocCPUS")
_SACCT_TIMES = ("Submit", "Start", "End")
_USER_PREFERENCES = ("SQUEUE_", "SCONTROL_", "SACCT_", "SLURM_CLUSTERS", "SLURM_JSON")


class CommandSource:
    def __init__(self, config: SlurmConfig) -> None:
        """The commands find slurm.conf by themselves."""

    def poll(self) -> tuple[dict[str, Node], Queue]:
        nodes = list_nodes()
        return nodes, parse_queue(run("squeue", "--all", "--json", f"--states={_STARTED}"))

    def accounting(self, start: int, end: int) -> list[Run]:
        return ask_sacct(start, end)


def run(*command: str, token: str = "") -> str:
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(_USER_PREFERENCES)
    }
    environment |= {"SLURM_TIME_FORMAT": "%s", "TZ": "UTC"} | (
        {"SLURM_JWT": token} if token else {}
    )
    program = Path(command[0]).name
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment,
            timeout=TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{program} gave no answer in {TIMEOUT_S} s") from None
    except OSError as error:
        raise SlurmError(
            f"{program} cannot be run ({error.strerror})",
            "Put Slurm's commands on the controller's PATH, or set `slurm.url` for slurmrestd, "
            "or `slurm.source: none` where there is no Slurm.",
        ) from None
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace").strip().rpartition("\n")[2]
        raise SlurmError(f"{program} failed: {said[:200] or f'exit status {done.returncode}'}")
    return done.stdout.decode(errors="replace")  # a job's name may be any bytes


def list_nodes() -> dict[str, Node]:
    return parse_node_lines(run("scontrol", "--all", "--oneliner", "show", "node"))


def ask_sacct(start: int, end: int) -> list[Run]:
    delimiter = f"|{secrets.token_hex(8)}|"  # no job's name can be made to hold it
    text = run(
        *("sacct", "--allusers", "--allocations", "--duplicates", "--noheader", "--parsable"),
        f"--delimiter={delimiter}",
        f"--format={','.join(_SACCT_FIELDS + _SACCT_TIMES)}",
        f"--starttime={format_time(start).removesuffix('Z')}",
        f"--endtime={format_time(end).removesuffix('Z')}",
    )
    return parse_sacct(text, delimiter)


def parse_sacct(text: str, delimiter: str) -> list[Run]:
    cells = text.split(delimiter)[:-1]
    width = len(_SACCT_FIELDS + _SACCT_TIMES)
    try:
        listings = [_sacct_listing(cells[at : at + width]) for at in range(0, len(cells), width)]
    except ValueError as error:
        raise unreadable(error) from None
    return list(make_queue([listing for listing in listings if listing.end]).runs)


def _sacct_listing(cells: list[str]) -> Listing:
    job_id, alias, user, name, hostlist, cpus, *times = cells
    submitted, start, end = (int(time) if time.isdigit() else 0 for time in times)
    return Listing(
        job_id=int(job_id),
        states=(),
        user=user,
        name=name,
        hostlist=hostlist,
        cpus=int(cpus),
        submitted=submitted,
        start=start,
        end=end,
        alias="" if alias.isdigit() else alias,
    )
