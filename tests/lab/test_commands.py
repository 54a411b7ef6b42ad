"""simulate, inject, train, replay and evaluate, as outside programs call them."""

import json
import re

import duckdb
import numpy as np
import pytest
from click.testing import CliRunner
from support.clusters import at, every_minute
from support.command import alerts_of, pages_of, rackwatch

from rackwatch.cli.main import main
from rackwatch.core.times import format_time
from rackwatch.lab.recording.context import read_labels
from rackwatch.lab.recording.reader import Recording
from rackwatch.models.scoring import label_nodes

SITE = ["--nodes", 24, "--days", 0.95, "--cadence", 10, "--fault-rate", 900, "--quiet-days", 0.3]
SINCE = format_time(at(480))
FIELDS = """id tier kind scope nodes parent start end raised_at critical_at probability summary
    action evidence jobs attribution"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands") / "site"
    assert rackwatch("simulate", folder, *SITE).stdout == ""
    return folder


@pytest.fixture(scope="module")
def cold(site):
    return rackwatch("replay", site, "--json")


def call(*words):
    """In this process, which is quicker."""
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def test_replay_prints_the_fields_that_outside_programs_rely_on(cold):
    alerts = alerts_of(cold)
    assert len({alert["id"] for alert in alerts}) == len(alerts) and len(pages_of(cold)) > 3
    for alert in alerts:
        assert set(FIELDS.split()) <= alert.keys()
        for name in ("start", "end", "raised_at", "critical_at"):
            assert re.fullmatch(r"None|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", str(alert[name]))
        for evidence in alert["evidence"]:
            assert evidence.keys() >= {"phase", "signal", "observed", "expected", "text"}
        assert all(job.keys() >= {"job_id", "user", "confidence"} for job in alert["jobs"])
    assert any(alert["jobs"] for alert in alerts) and "NaN" not in cold.stdout


def test_a_recording_cut_short_leaves_the_earlier_pages(site, cold, tmp_path):
    cut = format_time(at(1100))
    duckdb.sql(f"FROM '{site}/telemetry.parquet' WHERE time <= '{cut}'").write_parquet(
        str(tmp_path / "telemetry.parquet")
    )
    (tmp_path / "nodes.csv").write_text((site / "nodes.csv").read_text())
    (tmp_path / "pdu.csv").write_text((site / "pdu.csv").read_text())
    duckdb.sql(
        f"""SELECT * REPLACE (if("end" > '{cut}', NULL, "end") AS "end")
        FROM read_csv('{site}/jobs.csv', all_varchar = true) WHERE start <= '{cut}'"""
    ).write_csv(str(tmp_path / "jobs.csv"))
    earlier = [page for page in pages_of(cold) if page["raised_at"] <= cut]
    again = pages_of(rackwatch("replay", tmp_path, "--json"))
    assert len(earlier) > 2
    for before, after in zip(earlier, again, strict=True):
        assert all(before[name] == after[name] for name in ("id", "start", "raised_at"))
        assert after["end"] is None or before == after


def test_a_trained_bundle_replays_as_learn_until_does(site, tmp_path):
    assert call("train", site, "--until", at(480), "--out", tmp_path).exit_code == 0
    frozen = alerts_of(call("replay", site, "--model", tmp_path, "--json"))
    learnt = alerts_of(call("replay", site, "--learn-until", "2026-01-01T09:00+01:00", "--json"))
    assert learnt and learnt == [alert for alert in frozen if alert["raised_at"] >= SINCE]
    cards = call("replay", site, "--model", tmp_path).stdout
    assert all((alert["id"] in cards) for alert in frozen if alert["tier"] != "CANDIDATE")


def test_evaluate_scores_a_replay(site, cold, tmp_path):
    (tmp_path / "alerts.jsonl").write_text(cold.stdout)
    words = "evaluate", tmp_path / "alerts.jsonl", f"{site}.labels.csv", "--recording", site
    scores = json.loads(call(*words, "--since", SINCE, "--json").stdout)
    assert scores["strict"]["precision"] >= 0.7 and scores["strict"]["recall"] >= 0.5
    rows = {line.split()[0] for line in call(*words).stdout.splitlines() if line.strip()}
    assert rows >= {"strict", "paper", *scores["kinds"]}


def test_evaluate_takes_another_tools_alerts_and_a_spreadsheets_labels(site, tmp_path):
    alert = {"tier": "CRITICAL", "kind": "fan_drop", "nodes": ["c01"], "jobs": None}
    alert |= {"id": 1, "start": at(60), "raised_at": "2026-01-01T02:10:00+01:00"}
    (tmp_path / "a").write_text(f"\ufeff{json.dumps(alert)}\r\n\r\n")
    (tmp_path / "l").write_text(
        "Faults\nStart;End;Scope;Target;Kind\n01.01.2026 01:00;01.01.2026 02:00;Node;c01;Fan drop\n"
    )
    done = call("evaluate", tmp_path / "a", tmp_path / "l", "--recording", site, "--json")
    strict = json.loads(done.stdout)["strict"]
    assert (strict["f1"], strict["kind_right"], strict["median_delay_min"]) == (1, 1, 10)


def test_inject_changes_only_what_it_labels(site, tmp_path):
    assert call("inject", site, "--out", tmp_path / "new", "--rate", 1000).exit_code == 0
    labels, changed = read_labels(tmp_path / "new.labels.csv"), set()
    pairs = zip(*(every_minute(Recording(path)) for path in (site, tmp_path / "new")), strict=True)
    for before, after in pairs:
        same = np.isclose(before.values, after.values, equal_nan=True).all(axis=1)
        nodes = {before.fleet.nodes[row] for row in np.flatnonzero(~same)}
        current = [label for label in labels if label.start <= before.time < label.end]
        assert nodes <= {node for label in current for node in label_nodes(label, before.fleet)}
        changed |= nodes
    assert len(changed) > 2 and labels[0].start >= at(680)


@pytest.mark.parametrize(
    "options", ["--nodes 1 --load 1", "--nodes 3 --days 0.01 --cadence 60", "--nodes 2 --bmc-only"]
)
def test_the_smallest_simulations_replay(options, tmp_path):
    assert call("simulate", tmp_path / "a", "--days", 0.05, *options.split()).exit_code == 0
    assert call("replay", tmp_path / "a", "--json").exit_code == 0


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("replay {here}/none", "needs one of telemetry.csv"),
        ("replay {site} --model {here}", "rackwatch train"),
        ("replay {site} --model {here} --learn-until 2026-01-01", "just one"),
        ("replay {site} --learn-until 2027-01-01", "an earlier time"),
        ("replay {site} --learn-until 2025-01-01", "history starts at 2026"),
        ("replay {site} --learn-until yesterday", "write it as"),
        ("train {site} --out {here}", "a new folder"),
        ("simulate {here} --nodes 2 --days 0.1", "a new folder"),
        ("simulate {here}/new --days 1 --quiet-days 2", "raise --days"),
        ("inject {site} --out {site}", "a new folder"),
        ("inject {site} --out {here}/new --since 2027-01-01", "an earlier time"),
        ("evaluate {here}/manifest.json {site}.labels.csv --recording {site}", "line 1"),
        ("evaluate {here}/empty {here}/none --recording {site}", "none cannot be read"),
        ("evaluate {here}/empty {here}/labels --recording {site}", "has no rack 'r99'"),
    ],
)
def test_a_wrong_call_exits_2_with_the_cure_and_writes_nothing(line, cure, site, tmp_path):
    labels = f"start,end,scope,target,kind\n{at(0)},{at(9)},rack,r99,fan_drop\n"
    files = {"manifest.json": "{}", "empty": "", "labels": labels}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = call(*(word.format(site=site, here=tmp_path) for word in line.split()))
    assert (done.exit_code, done.stdout) == (2, "") and cure in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
