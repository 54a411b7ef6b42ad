"""Recordings, as people save them and as we write them."""

import gzip
from dataclasses import replace

import numpy as np
import pytest
from support import needs
from support.clusters import Past, every_minute, keep, simulate, watch

from rackwatch.core.alerts import BlindSpot
from rackwatch.core.errors import InputError
from rackwatch.core.jobs import Job, Maintenance, NodeState
from rackwatch.core.times import format_time, parse_time
from rackwatch.lab.recording.reader import Recording
from rackwatch.lab.recording.writer import write_recording
from rackwatch.lab.simulator.scenario import Scenario

NOON = parse_time("2026-03-14T12:00:00Z")
TELEMETRY = """time,node,power_w,fan1_rpm
2026-03-14T12:00:00Z,c1,250.5,5600
2026-03-14T12:00:00Z,c2,,5700
2026-03-14T12:05:00Z,c1,251.25,5610
2026-03-14T12:05:00Z,c2,300,5710
"""
HEADER, *ROWS = TELEMETRY.splitlines(keepends=True)
EUROPEAN = TELEMETRY.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": TELEMETRY,
    "semicolons and decimal commas": EUROPEAN,
    "semicolons and decimal points": TELEMETRY.replace(",", ";"),
    "tabs": TELEMETRY.replace(",", "\t"),
    "byte-order mark": "\ufeff" + TELEMETRY,
    "CRLF": TELEMETRY.replace("\n", "\r\n"),
    "header case": "Time, Node ,POWER_W,Fan1 RPM\n" + "".join(ROWS),
    "title rows": "Rack 1, March\n\n" + TELEMETRY,
    "empty rows": TELEMETRY.replace("5700\n", "5700\n\n,,,\n") + "\n",
    "units row": HEADER + ",,W,rpm\n" + "".join(ROWS),
    "any order": HEADER + "".join(ROWS[::-1]),
    "repeated rows": TELEMETRY + "".join(ROWS),
    "offset": TELEMETRY.replace("T12", "T14").replace("Z", "+02:00"),
    "no offset": TELEMETRY.replace("T", " ").replace("Z", ""),
    "dotted dates": TELEMETRY.replace("2026-03-14T", "14.03.2026 ").replace("Z", ""),
    "day first": TELEMETRY.replace("2026-03-14T", "14/03/2026 ").replace("Z", ""),
    "month first": TELEMETRY.replace("2026-03-14T", "3/14/2026 ").replace(":00Z", " PM"),
    "unix": TELEMETRY.replace(format_time(NOON), str(NOON)).replace(
        format_time(NOON + 300), f"{NOON + 300}.0"
    ),
    "missing words": TELEMETRY.replace(",,", ",N/A,"),
    "infinity": TELEMETRY.replace(",,", ",inf,"),
}


@pytest.fixture
def read(tmp_path):
    def read(telemetry=TELEMETRY, **tables):
        for name, text in (tables | {"telemetry": telemetry}).items():
            (tmp_path / f"{name}.csv").write_bytes(text.encode())
        return every_minute(Recording(tmp_path))

    return read


def table(header, *rows):
    return "".join(f"{','.join(map(str, row))}\n" for row in (header.split(), *rows))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_as_people_save_it_reads_as_a_clean_one(spelling, read):
    first, second = read(SPELLINGS[spelling])
    assert (first.time, second.time, first.span_s) == (NOON, NOON + 300, 300)
    assert (first.fleet.nodes, first.signals) == (("c1", "c2"), ("power_w", "fan1_rpm"))
    np.testing.assert_equal(first.values, [[250.5, 5600], [np.nan, 5700]])
    np.testing.assert_equal(second.values, [[251.25, 5610], [300, 5710]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TELEMETRY.replace("2026-03-14T", "03/04/2026 ").replace("Z", ""), "day/month or month"),
        (TELEMETRY.replace("5600", '"5,600"'), "'5,600' .* thousands"),
        (TELEMETRY.replace(",", "\t").replace("5600", "5,600"), "'5,600' .* thousands"),
        (EUROPEAN.replace("5600", "5.600"), "'5.600' .* thousands"),
        (TELEMETRY.replace("250.5", "250 W"), "power_w: '250 W'"),
        (TELEMETRY.replace("250.5", "250,5"), "more cells than the header"),
        (TELEMETRY.replace(format_time(NOON), f"{NOON}000"), "is not a time"),
        (TELEMETRY + ",c1,1,1\n", "no time"),
        (TELEMETRY + ",,1,1\n", "no time"),
        (TELEMETRY + f"{NOON},,1,1\n", "no node"),
        (TELEMETRY.replace("fan1_rpm", "Power_W"), "two columns for 'power_w'"),
        (TELEMETRY.replace("node", "host"), "columns time, node"),
        (HEADER, "no readings"),
        ("", "no header"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_an_unclear_table_is_refused_with_its_cause(text, cause, read):
    with pytest.raises(InputError, match=f"telemetry.csv.*{cause}"):
        read(text)


def test_files_that_are_not_one_recording_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a recording"):
        Recording(tmp_path)
    packed = gzip.compress(TELEMETRY.encode())
    (tmp_path / "telemetry.csv.gz").write_bytes(packed)
    assert Recording(tmp_path).end == NOON + 300
    (tmp_path / "telemetry.csv.gz").write_bytes(packed[:-20])
    with pytest.raises(InputError, match="cannot be read"):
        Recording(tmp_path)
    (tmp_path / "telemetry.parquet").touch()
    with pytest.raises(InputError, match="keep one"):
        Recording(tmp_path)


def test_fast_readings_are_averaged_into_the_minute_that_they_end_in(read):
    rows = [(NOON + second, "c1", second, "idle" * (second == 20)) for second in range(10, 130, 10)]
    first, second = read(table("time node power_w slurm_state", *rows), jobs="job_id,nodes,start\n")
    assert (first.time, first.span_s, first.values[0, 0]) == (NOON + 60, 60, 35)
    assert (second.values[0, 0], first.states[0]) == (95, NodeState.IN_SERVICE)


def test_a_round_of_polling_is_one_step_and_never_seen_early(read):
    rows = [(NOON + 300 * n + 250 + 40 * c, f"c{c}", n) for n in range(9) for c in range(3)]
    minutes = read(table("time node power_w", *rows))
    assert [minute.values[:, 0].tolist() for minute in minutes] == [[n] * 3 for n in range(9)]
    assert all(minute.time >= NOON + 300 * n + 330 for n, minute in enumerate(minutes))


def test_a_stray_date_costs_one_step(read):
    assert len(read(TELEMETRY + "1999-01-01T00:00:00Z,c1,1,1\n")) == 3


def test_a_jobs_end_is_not_known_early(read):
    first, second = read(jobs=table("job_id nodes start end", (7, "c[1-2]", NOON - 9, NOON + 100)))
    assert [job.end for job in first.jobs + second.jobs] == [None, NOON + 100]


def test_sacct_output_is_a_jobs_table(read):
    span = "2026-03-14T11:00:00|Unknown"
    first, _ = read(
        jobs="JobID|User|AllocCPUS|NCPUS|Suspended|NodeList|Start|End|JobName\n"
        f'7|ann|16|16|00:00:00|c[1-2]|{span}|"quoted\n'
        f"7.batch||8|8|00:00:00|c1|{span}|batch\n"
        f"7.0||16|16|00:00:00|c[1-2]|{span}|wrf\n"
        f"8_1|bo|1|1|00:01:00|c2|{span}|a|b|c\nsecond line\n"
        "9|bo|1|1|00:00:00|None assigned|None|2026-03-14T11:00:00|never ran\n"
    )
    assert first.jobs == (
        Job("7", "ann", '"quoted', ("c1", "c2"), 16, NOON - 3600),
        Job("8_1", "bo", "a", ("c2",), 1, NOON - 3600),
    )


def test_the_sacct_output_of_each_slurm_release_is_read(read):
    paths = sorted(needs.data("slurm").glob("*/sacct-D.txt"))
    for path in paths:
        text = path.read_text()
        start = parse_time(text.splitlines()[1].split("|")[6])
        telemetry = table("time node power_w", *((start + 60 * n, "node01", 1) for n in range(4)))
        ids = {job.job_id for minute in read(telemetry, jobs=text) for job in minute.jobs}
        assert {"1", "2", "3_1", "4+0"} <= ids and not any("." in key for key in ids), path
    assert paths


def test_job_ids_with_a_point_are_kept(read):
    jobs = table(
        "job_id nodes start cpus", ("7.pbs", "c1 c2", NOON, "NaN"), ("8.0", "c2", NOON, 4.0)
    )
    assert [(job.job_id, job.nodes, job.cpus) for job in read(jobs=jobs)[0].jobs] == [
        ("7.pbs", ("c1", "c2"), 0),
        ("8", ("c2",), 4),
    ]


def test_without_jobs_of_its_own_nodes_no_node_is_in_service(read, caplog):
    assert not read()[0].states.any()
    assert not read(jobs=table("job_id nodes start", (7, "c1.example.org", NOON)))[0].states.any()
    assert "jobs.csv is left out" in caplog.text


def test_columns_and_racks_that_no_check_reads_are_named(read, caplog):
    pdu = table("time rack power_w", (NOON, "R1", 900))
    (first, _) = read(TELEMETRY.replace("power_w", "Power (W)"), pdu=pdu)
    assert "power_(w)" in first.signals
    assert "check reads: power_(w)" in caplog.text and "racks: R1" in caplog.text


def test_service_nodes_are_known_by_a_whole_word(read):
    compute, service = ["frontier1", "storm2", "c1"], ["login1", "hpc-nfs-2", "c2"]
    telemetry = table("time node power_w", *((NOON, node, 1) for node in compute + service))
    nodes = table("node type", ("login1", "cpu"), ("c2", "storage"))
    (minute,) = read(telemetry, nodes=nodes, jobs="job_id,nodes,start\n")
    assert {node for node in compute + service if minute.states[minute.fleet.row[node]]} == {
        *compute
    }


def test_slurms_states_are_read_in_each_spelling(read):
    words = {
        NodeState.IN_SERVICE: ["idle", "MIXED", "alloc", "ALLOCATED+REBOOT_REQUESTED"],
        NodeState.DOWN: ["down*", "idle*", "IDLE+NOT_RESPONDING"],
        NodeState.DRAINED: ["drng", "MIXED+DRAIN", "idle$"],
        NodeState.POWER_SAVING: ["idle~", "IDLE+POWERED_DOWN"],
        NodeState.BOOTING: ["alloc#", "IDLE+POWERING_UP"],
        NodeState.COMPLETING: ["comp", "allocated+"],
        NodeState.UNKNOWN: ["", "future"],
    }
    pairs = [(word, state) for state in words for word in (*words[state], state.name.lower())]
    rows = [(NOON, f"c{number}", 1, word) for number, (word, _) in enumerate(pairs)]
    (minute,) = read(table("time node power_w slurm_state", *rows), jobs="job_id,nodes,start\n")
    assert minute.states.tolist() == [state for _, state in pairs]


def test_power_state_may_be_a_word(read):
    rows = [(NOON, f"c{n}", word) for n, word in enumerate(["On", "Off", "true", "0", ""])]
    np.testing.assert_equal(
        read(table("time node power_on", *rows))[0].values.T, [[1, 0, 1, 0, np.nan]]
    )


def test_the_nodes_table_takes_hostlists_and_leaves_a_total_out(read):
    nodes = table("node rack cpus", ("c[1-3]", "r1", 64), ("Total", "", 192))
    fleet = read(nodes=nodes)[0].fleet
    assert (fleet.nodes, fleet.racks, fleet.cpus) == (("c1", "c2", "c3"), ("r1",) * 3, (64,) * 3)
    with pytest.raises(InputError, match="c1 twice"):
        read(nodes=table("node rack", ("c1", "r1"), ("c1", "r2")))


def test_maintenance_may_name_all_nodes(read):
    rows = [(NOON, NOON + 60, nodes) for nodes in ("", "ALL", "c1")]
    first, second = read(maintenance=table("start end nodes", *rows))
    assert [window.nodes for window in first.maintenance] == [(), (), ("c1",)]
    assert not second.maintenance


def test_a_racks_power_is_all_its_feeds_or_nothing(read):
    pdu = table(
        "time rack pdu outlet power_w",
        *((NOON, "r1", "A", *cells) for cells in [("", 1000), ("c1", 130)]),
        *((NOON, "r1", "B", *cells) for cells in [("c1", 120), ("switch", 80)]),
        (NOON + 300, "r1", "A", "", 1000),
    )
    first, second = read(nodes=table("node rack", ("c[1-2]", "r1")), pdu=pdu)
    assert (first.pdu_power_w, second.pdu_power_w) == ({"r1": 1200}, {})
    assert first.values[0, first.signals.index("outlet_power_w")] == 250


def test_a_written_recording_gives_the_same_minutes_and_alerts(tmp_path):
    scenario = Scenario(nodes=12, rack_size=6, days=0.5, cadence_min=5, fault_rate=1500, seed=1)
    minutes = list(simulate(scenario))
    start = minutes[50].time
    minutes[50] = replace(
        minutes[50],
        failed_parts={"c01": ("PSU 1", "Fan 2")},
        maintenance=(Maintenance(start, start + 60, ("c02",)),),
        blind_spots=(BlindSpot("slurm", "Silent, again.", "Look."),),
    )
    write_recording(tmp_path / "new", Past(minutes))
    again = every_minute(Recording(tmp_path / "new"))
    for before, after in zip(minutes, again, strict=True):
        np.testing.assert_equal(keep(after, signals=before.signals).values, before.values)
        assert (after.states == before.states).all() and set(after.jobs) == set(before.jobs)
        same = "time span_s fleet pdu_power_w failed_parts firmware maintenance blind_spots"
        assert all(getattr(after, name) == getattr(before, name) for name in same.split())
    assert len(watch(minutes).pages) > 2 and watch(again).alerts == watch(minutes).alerts


def test_a_written_job_keeps_its_name_and_its_split(read, tmp_path):
    job = Job("7", "ann", '=1+1,"x"', ("c2", "c1"), 9, NOON, node_cpus=(8, 1))
    minutes = [replace(m, jobs=(job,), states=m.states + 1) for m in read()]
    write_recording(tmp_path / "new", Past(minutes))
    assert "\"'=1+1" in (tmp_path / "new/jobs.csv").read_text()
    (again,) = every_minute(Recording(tmp_path / "new"))[0].jobs
    assert (again.name, again.nodes, again.node_cpus) == (job.name, ("c1", "c2"), (1, 8))


def test_writing_never_replaces_a_folders_files(read, tmp_path):
    minutes = read()
    with pytest.raises(InputError, match="not empty"):
        write_recording(tmp_path, Past(minutes))
