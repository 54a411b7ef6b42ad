"""For `rackwatch doctor`: tries Slurm, the hook and the draining token, and changes nothing."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct, structs

from rackwatch.controller.store.reading import reading
from rackwatch.core.config.site import Config
from rackwatch.core.errors import RackwatchError
from rackwatch.core.hostlist import fold
from rackwatch.plugins.slurm.hook_client import exchange
from rackwatch.plugins.slurm.hook_keys import hook_key
from rackwatch.plugins.slurm.records import SlurmError
from rackwatch.plugins.slurm.sources import open_source, source_name, take_snapshot
from rackwatch.plugins.slurm.tokens import read_token

RECENT_JOBS = 20
PING_S = 5


class Check(Struct, frozen=True):
    name: str
    ok: bool
    text: str
    cure: str = ""


def check_slurm(config: Config) -> Iterator[Check]:
    if config.slurm.source == "none":
        yield Check("Slurm", True, "not used, so no node counts as idle or has peers")
        return
    yield _check_source(config)
    yield _check_hook(config)
    if config.slurm.drain and config.slurm.drain.token_file:
        try:
            token = read_token(config.slurm.drain.token_file)
        except SlurmError as error:
            yield Check("draining", False, str(error), error.cure)
        else:
            yield Check("draining", True, f"its token is current, and is for {token.user}")


def _check_source(config: Config) -> Check:
    try:
        snapshot = take_snapshot(open_source(config.slurm), config.clock.now())
    except SlurmError as error:
        return Check("Slurm", False, str(error), error.cure)
    monitored = [node for rack in config.racks.values() for node in rack.node_names]
    unknown = [node for node in monitored if node not in snapshot.nodes]
    if len(unknown) == len(monitored):
        text = f"it knows none of the racks' nodes; its own are {fold(snapshot.nodes):.200}"
        return Check("Slurm", False, text, "Name the racks' nodes as Slurm's NodeName does.")
    running = sum(run.job.end is None for run in snapshot.queue.runs)
    text = f"{source_name(config.slurm)} lists {len(snapshot.nodes)} nodes, {running} running jobs"
    if unknown:
        text += f"; not {fold(unknown):.200}, which get hardware checks only"
    return Check("Slurm", True, text)


def _check_hook(config: Config) -> Check:
    address = config.slurm.hook_address
    if address is None:
        return Check("hook", True, "not set up, so jobs are followed by polling alone")
    try:
        reply = exchange(structs.asdict(hook_key(config, "slurmctld")), {"hook": "ping"}, PING_S)
    except (RackwatchError, OSError) as error:
        return Check("hook", False, str(error), "Run `rackwatch hook` as root.")
    if reply is None or "refusal" in reply:
        text = f"the controller does not take the hook's key on {address}"
        return Check("hook", False, text, "Restart the controller, and read its log.")
    heard = _recently_heard(config)
    if heard and not any(heard):
        text = f"slurmctld's hooks reported none of the last {len(heard)} jobs"
        return Check("hook", False, text, "Do as `rackwatch hook` says, then run a job.")
    return Check("hook", True, f"listening; it reported {sum(heard)} of the last {len(heard)} jobs")


def _recently_heard(config: Config) -> list[bool]:
    with suppress(RackwatchError), reading(config) as db:  # the database has a check of its own
        rows = db.execute(
            "SELECT hook_heard_at FROM jobs ORDER BY id DESC LIMIT ?",
            [RECENT_JOBS],
        )
        return [heard_at > 0 for (heard_at,) in rows]
    return []
