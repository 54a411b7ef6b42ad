"""Importing history, retraining in a child process, and going back."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from support.site import START, DrivenSite

from rackwatch.controller.history import StoredHistory
from rackwatch.controller.store import bundles
from rackwatch.controller.store.database import writing
from rackwatch.core.hostlist import fold
from rackwatch.core.times import DAY, HOUR
from rackwatch.lab.recording.reader import Recording
from rackwatch.lab.recording.writer import write_recording
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import Scenario
from rackwatch.models.bundle import Bundle

SCENARIO = Scenario(nodes=8, days=0.55, start=START - 30 * DAY, cadence_min=5, fault_rate=0)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history") / "recording"
    write_recording(folder, Simulation(SCENARIO))
    return folder


@pytest.fixture
def new_site(tmp_path, recording):
    fleet = next(Recording(recording).minutes(0, START)).fleet
    racks = {"a": fold(fleet.nodes[:4]), "b": fold(fleet.nodes[4:])}
    quick = {"detectors": ["iforest"]}
    with DrivenSite(tmp_path, racks, controller={"retrain": True}, detection=quick) as site:
        yield site


def runs(site):
    return site.query("SELECT outcome, name FROM bundles ORDER BY id")


def test_import_keeps_every_reading_and_job_and_export_gives_them_back(new_site, recording):
    site, source = new_site, Recording(recording)
    assert "Imported" in site.output("import", recording)
    again = site.run("import", recording)
    assert again.returncode == 2 and "only what is earlier" in again.stderr
    site.output("export", site.folder / "export")
    assert (site.folder / "export").stat().st_mode & 0o077 == 0

    for copy in (StoredHistory(site.config, 0, START), Recording(site.folder / "export")):
        span = source.start, source.end + 1
        for old, new in zip(source.minutes(*span), copy.minutes(*span), strict=True):
            rows = [new.fleet.row[node] for node in old.fleet.nodes]
            columns = [new.signals.index(name) for name in old.signals]
            np.testing.assert_array_equal(new.values[np.ix_(rows, columns)], old.values)
            assert new.states[rows].tolist() == old.states.tolist()
            assert (new.time, new.span_s, set(new.jobs)) == (old.time, old.span_s, set(old.jobs))
    assert site.alerts(tiers=()) == []


def test_a_recording_of_other_nodes_is_refused(tmp_path, recording):
    with DrivenSite(tmp_path, {"r01": "other[1-2]"}) as site:
        done = site.run("import", recording)
        assert done.returncode == 2 and "same names" in done.stderr
        assert site.stored_minutes() == []


def test_it_trains_on_imported_history_misses_no_minute_and_outlives_its_trainer(
    new_site, recording
):
    site = new_site
    site.output("import", recording)
    site.start_controller()
    site.play()
    trainer = site.wait_for(site.trainer_pid)
    os.kill(trainer, signal.SIGSTOP)
    site.play(12)
    os.kill(trainer, signal.SIGKILL)
    site.wait_for(lambda: runs(site) == [("failed", "")])
    site.play(12)
    assert site.trainer_pid() is None  # it waits an hour before it tries again

    site.leap(HOUR)
    site.play()
    trainer = site.wait_for(site.trainer_pid)
    site.kill()
    stat = Path(f"/proc/{trainer}/stat")
    site.wait_for(lambda: not stat.exists() or ") Z " in stat.read_text())

    site.start_controller()
    site.wait_for(lambda: len(runs(site)) == 2, timeout_s=900)
    outcome, name = runs(site)[-1]
    assert outcome in ("trained", "rejected")
    assert "held-out history" in site.json("models")[-1]["reason"]
    site.play(11)
    assert (site.status().bundle, site.status().minutes_scored) == (name or "starter", 37)
    assert site.trainer_pid() is None
    kept = [path.name for path in bundles.models_folder(site.config).iterdir()]
    assert kept == [name] * (outcome == "trained")


@pytest.fixture
def twice_trained(tmp_path):
    with DrivenSite(tmp_path) as site:
        with writing(site.config) as db:
            for name in ("1-old", "2-new"):
                Bundle.starter().save(bundles.models_folder(site.config) / name)
                bundles.save_event(db, bundles.BundleEvent(START, name, "trained", "no worse"))
        yield site


def test_rolling_back_takes_effect_is_recorded_and_outlives_a_crash(twice_trained):
    site = twice_trained
    site.start_controller()
    site.readings["c01"]["cpu1_temp_c"] = 99
    site.play(3)
    assert site.status().bundle == "2-new"
    assert "1-old" in site.output("models", "--rollback")
    site.kill()
    site.start_controller()
    site.play()
    assert site.status().bundle == "1-old"
    (in_use,) = (row for row in site.json("models") if row["in_use"])
    assert (in_use["name"], in_use["outcome"]) == ("1-old", "chosen") and in_use["user"]

    assert site.ask("use_bundle") == "starter"
    assert site.run("models", "--rollback").returncode == 2
    assert site.run("models", "--use", "../keys").returncode == 2
    site.output("models", "--use", "2-new")
    site.play()
    assert site.status().bundle == "2-new"
    assert [event for event, _ in site.pages()] == ["opened"]


def corrupt(folder):
    next(folder.glob("*.onnx")).write_bytes(b"rot")


def from_a_later_release(folder):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))


@pytest.mark.parametrize("damage", [corrupt, from_a_later_release, shutil.rmtree])
def test_an_unusable_bundle_gives_way_to_the_one_before_and_says_so(twice_trained, damage):
    site = twice_trained
    site.start_controller()
    site.readings["c01"]["cpu1_temp_c"] = 99
    site.play(3)
    (hot,) = site.alerts()
    site.kill()
    damage(bundles.models_folder(site.config) / "2-new")
    site.start_controller()
    site.play(5)
    assert (site.status().bundle, len(site.stored_minutes())) == ("1-old", 16)
    warning, still_hot = site.alerts(open=True)
    assert "2-new cannot be loaded" in warning.summary and still_hot.id == hot.id
    assert site.run("models", "--use", "2-new").returncode == 2
