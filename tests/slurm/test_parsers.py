"""Properties of the parsers: users' text stays text, and nonsense never makes a node idle."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rackwatch.core.jobs import NodeState
from rackwatch.plugins.slurm import replies
from rackwatch.plugins.slurm.commands import parse_sacct
from rackwatch.plugins.slurm.nodes import node_state, parse_node_lines
from rackwatch.plugins.slurm.records import SlurmError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
times = st.integers(1, 2**31)
names = st.text() | st.sampled_from(["a|b", "x\n9|9|bob", ' State=IDLE "', "%j\\"])
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
anything = st.recursive(
    scalars | st.text(max_size=8) | st.sampled_from(["n[1-", "n[9-1]", "@all", "n[1-9999999]"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["set", "number", "nodes", "allocation"]), inner)
    ),
    max_leaves=4,
)
OUT_OF_SERVICE = (
    "DOWN DRAIN FAIL NOT_RESPONDING COMPLETING MAINTENANCE POWERED_DOWN POWERING_UP POWERING_DOWN "
    "REBOOT_ISSUED REBOOT_REQUESTED INVALID_REG FUTURE UNKNOWN SOMETHING_NEW"
)


def old_job(name="x", start=5, state="RUNNING", cores=(1,), threads=1):
    shares = [
        {"nodename": f"n{i}", "sockets": {"0": {"cores": dict.fromkeys(range(n), "allocated")}}}
        for i, n in enumerate(cores)
    ]
    return {
        "job_id": 1,
        "name": name,
        "user_name": "u",
        "nodes": f"n[0-{len(cores) - 1}]",
        "job_state": state,
        "start_time": start,
        "end_time": start + 9,
        "submit_time": start,
        "cpus": threads * sum(cores),
        "job_resources": {"allocated_nodes": shares},
    }


def new_job(name, start, state, cores, threads):
    job = old_job(name, start, state, cores, threads)
    for field in ("start_time", "end_time", "submit_time", "cpus"):
        job[field] = {"set": True, "infinite": False, "number": job[field]}
    shares = [{"name": f"n{i}", "cpus": {"count": n * threads}} for i, n in enumerate(cores)]
    return job | {"job_state": [state], "job_resources": {"nodes": {"allocation": shares}}}


def queue(job):
    return replies.parse_queue(json.dumps({"jobs": [job]}))


@seeded
@given(
    names,
    times,
    st.sampled_from(["RUNNING", "SUSPENDED", "COMPLETED", "TIMEOUT", "COMPLETING"]),
    st.lists(st.integers(1, 16), min_size=1, max_size=4),
    st.sampled_from([1, 2, 4]),
)
def test_old_and_new_json_give_the_same_job(name, start, state, cores, threads):
    (run,) = queue(old_job(name, start, state, cores, threads)).runs
    assert queue(new_job(name, start, state, cores, threads)).runs == (run,)
    assert (run.job.name, run.job.start) == (name, start)
    assert run.job.end == (None if state in ("RUNNING", "SUSPENDED") else start + 9)
    assert run.job.node_cpus == tuple(count * threads for count in cores)


@seeded
@given(
    st.dictionaries(st.sampled_from([*old_job(), "user_id", "gres_detail"]), anything, max_size=2),
    st.booleans(),
)
def test_a_damaged_job_is_a_sound_run_or_an_error(damage, laid_out):
    with contextlib.suppress(SlurmError):
        for run in queue(old_job() | ({} if laid_out else {"job_resources": None}) | damage).runs:
            assert run.job.nodes
            assert run.job.end is None or run.job.end >= run.job.start
            assert len(run.job.node_cpus) in (0, len(run.job.nodes))


@seeded
@given(st.dictionaries(st.sampled_from(["cpus", "cpu_load", "free_mem", "real_memory"]), anything))
def test_a_damaged_node_gives_sound_figures_or_an_error(damage):
    node = {"name": "n", "state": ["IDLE"], "cpu_load": 5, "free_mem": 1, "real_memory": 2}
    with contextlib.suppress(SlurmError):
        read = replies.parse_nodes(json.dumps({"nodes": [node | damage]}))["n"]
        assert 0 <= (read.mem_used_pct or 0) <= 100
        assert 0 <= (read.load or 0) < 2**32 / 100
        assert 0 <= read.cpus < 2**32


@seeded
@given(st.data())
def test_a_reply_that_is_cut_short_is_an_error(data):
    text = json.dumps({"jobs": [old_job()]})
    with pytest.raises(SlurmError):
        replies.parse_queue(text[: data.draw(st.integers(0, len(text) - 1))])


@pytest.mark.parametrize("text", ["{}", "[]", "null", '{"jobs": null}', "<html>", "[" * 10**5])
def test_a_reply_with_no_list_is_not_an_empty_queue(text):
    with pytest.raises(SlurmError):
        replies.parse_queue(text)


@seeded
@given(st.lists(names, max_size=4))
def test_job_names_cannot_disturb_sacct(job_names):
    rows = [[n, n, "u", name, "n1", 2, 5, 6, 7] for n, name in enumerate(job_names)]
    text = "".join("".join(f"{cell}|5f3a|" for cell in row) + "\n" for row in rows)
    assert [run.job.name for run in parse_sacct(text, "|5f3a|")] == job_names


@seeded
@given(names, st.sampled_from(["Reason", "Comment", "Extra"]))
def test_free_text_cannot_change_a_node(text, field):
    line = f"NodeName=n1 CPUTot=4 CPULoad=N/A OS=Linux 6 #1 State=IDLE+DRAIN {field}={text}"
    node = parse_node_lines(line)["n1"]
    assert (node.state, node.cpus, node.load) == (NodeState.DRAINED, 4, None)


@seeded
@given(
    st.sets(st.sampled_from(OUT_OF_SERVICE.split()), min_size=1),
    st.sets(st.sampled_from(["RESERVED", "PLANNED", "CLOUD"])),
)
def test_any_doubtful_flag_keeps_a_node_from_being_idle(doubtful, harmless):
    assert node_state(frozenset({"IDLE"}) | harmless) == NodeState.IN_SERVICE
    assert node_state(frozenset({"IDLE"}) | harmless | doubtful) != NodeState.IN_SERVICE


@pytest.mark.parametrize(
    ("flags", "state"),
    [
        ("DOWN+REBOOT_ISSUED", NodeState.BOOTING),
        ("MIXED+REBOOT_REQUESTED", NodeState.IN_SERVICE),
        ("ALLOCATED+NOT_RESPONDING+POWERING_UP", NodeState.BOOTING),
        ("IDLE+CLOUD+POWERED_DOWN", NodeState.POWER_SAVING),
        ("IDLE+NOT_RESPONDING", NodeState.DOWN),
        ("IDLE+COMPLETING", NodeState.COMPLETING),
    ],
)
def test_node_states(flags, state):
    assert node_state(frozenset(flags.split("+"))) == state


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [
        ("gpu:2(IDX:0,3)", (2,)),
        ("gpu:a100:1(IDX:0),gpu:1g.5gb:3(IDX:1-3),nic:2(IDX:0-1)", (4,)),
        ("gpu:2080:4(IDX:0-3)", (4,)),
        ("gpu:(null):2(IDX:0-1)", (2,)),
        ("gpu(CNT:3)", (3,)),
        ("gpu_mem:40,shard:2(0/4,2/4)", ()),
    ],
)
def test_gpus_are_counted_however_they_are_written(gres, gpus):
    assert queue(old_job() | {"gres_detail": [gres]}).runs[0].job.node_gpus == gpus
