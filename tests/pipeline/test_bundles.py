"""Training, the bundle on disk, and the gate before a bundle goes live."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from support.clusters import SETTINGS, Past, Watch, at, scripted, simulate

from rackwatch.core.alerts import Kind
from rackwatch.core.errors import InputError
from rackwatch.core.times import DAY, HOUR
from rackwatch.lab.simulator.scenario import Fault, Scenario
from rackwatch.models.bundle import Bundle
from rackwatch.models.pipeline import Pipeline
from rackwatch.models.training import gate
from rackwatch.models.training.schedule import retrain_due
from rackwatch.models.training.train import train

BUSY = Scenario(nodes=24, days=1.5, cadence_min=10, fault_rate=0, gpu_share=0, seed=2)
FAULTY = scripted(Fault(Kind.IDLE_POWER, 7, 300, 420), hours=8)


class Noting(Past):
    read_until = 0

    def minutes(self, start, end):
        self.read_until = max(self.read_until, end)
        return super().minutes(start, end)


HISTORY = Noting(simulate(BUSY))


@pytest.fixture(scope="module")
def trained():
    return train(HISTORY, SETTINGS, until=at(1440))


@pytest.fixture
def saved(trained, tmp_path):
    trained.save(tmp_path / "bundle")
    return tmp_path / "bundle"


def run(bundle, minutes=None):
    return Watch(Pipeline(bundle, SETTINGS)).run(minutes or simulate(FAULTY))


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_a_saved_bundle_is_the_same_when_loaded(trained, saved, tmp_path):
    loaded = Bundle.load(saved)
    assert set(loaded.detectors) == set(SETTINGS.detectors) and loaded.trained_until == at(1440)
    assert run(loaded).pages and run(loaded).log == run(trained).log
    loaded.save(tmp_path / "again")
    assert files(tmp_path / "again") == files(saved)
    assert {path.suffix for path in saved.iterdir()} == {".json", ".npz", ".onnx"}


def test_training_reads_nothing_past_its_end(trained):
    assert HISTORY.read_until == at(1440)


def test_restarts_change_nothing_under_a_trained_bundle(trained):
    minutes, seen = simulate(FAULTY), Watch(Pipeline(trained, SETTINGS))
    for first in range(0, len(minutes), 7):
        seen.pipeline = Pipeline.restore(seen.pipeline.snapshot(), trained, SETTINGS)
        seen.run(minutes[first : first + 7])
    assert seen.log == run(trained).log


def test_a_job_that_leaves_every_learnt_pattern_pages_once(trained):
    minutes = simulate(scripted(Fault(Kind.ARCHETYPE_DRIFT, 5, 360, 560)))
    assert run(trained, minutes).said == [(Kind.ARCHETYPE_DRIFT, ("c06",))]


def test_a_new_bundle_keeps_an_open_page(trained):
    minutes = simulate(FAULTY)
    seen = run(Bundle.starter(), minutes[:70])
    (page,) = seen.pages
    seen.pipeline.use(trained)
    assert [later.id for later in seen.run(minutes[70:]).pages] == [page.id]


def test_any_damaged_or_missing_file_is_refused(saved):
    for path, data in ((saved / name, data) for name, data in files(saved).items()):
        path.write_bytes(data[:-9])
        with pytest.raises(InputError, match="train"):
            Bundle.load(saved)
        path.unlink()
        with pytest.raises(InputError, match=path.name):
            Bundle.load(saved)
        path.write_bytes(data)


@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({"format": 2, "thresholds": "reshaped"}, "format 2.*upgrade"),
        ({"features": ["other"]}, "train again"),
        ({"sha256": {}}, "corrupt"),
        ({"thresholds": [0.5]}, "corrupt"),
    ],
)
def test_a_newer_or_altered_manifest_is_refused(fields, cure, saved):
    edit(saved, **fields)
    with pytest.raises(InputError, match=cure):
        Bundle.load(saved)


def test_a_failed_save_keeps_the_earlier_bundle(saved, monkeypatch):
    before, write = files(saved), Path.write_bytes

    def full_disk(path, data):
        write(path, data[:9])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError):
        Bundle.starter().save(saved)
    assert files(saved) == before


def test_the_stored_bundle_of_format_1_still_finds_a_fault():
    """Never write it again once released: sites hold bundles like it."""
    bundle = Bundle.load(Path(__file__).parent / "samples/bundle-1")
    assert bundle.detectors and bundle.archetypes
    assert run(bundle).said == [(Kind.IDLE_POWER, ("c08",))]


@pytest.mark.parametrize("deaf_is_current", [True, False])
def test_the_gate_lets_only_the_better_bundle_through(deaf_is_current, trained, monkeypatch):
    deaf = replace(trained, fusion=replace(trained.fusion, thresholds=(2, 2, 2)))
    current, challenger = (deaf, trained) if deaf_is_current else (trained, deaf)
    asked = []
    monkeypatch.setattr(gate, "train", lambda *given, **_: asked.append(given[2]) or challenger)
    bundle, reason = gate.challenge(Past(simulate(BUSY)), current, SETTINGS, at(2100))
    assert (bundle is not None) == deaf_is_current and "held-out" in reason
    assert asked[0] <= at(2100) - 6 * HOUR


def test_the_gate_keeps_the_bundle_when_nothing_is_recent(trained):
    bundle, reason = gate.challenge(Past(simulate(BUSY)), trained, SETTINGS, at(9000))
    assert bundle is None and "no recent history" in reason


def test_training_copes_with_one_node_and_one_minute():
    minutes = simulate(scripted(nodes=1, gpu_share=0, jobs=()))
    assert not run(train(Past(minutes[:1]), SETTINGS), minutes).pages


def test_training_comes_as_history_doubles_then_weekly():
    times, last = [], None
    for now in range(0, 24 * DAY, HOUR):
        if retrain_due(0, last, now, SETTINGS):
            times.append((last := now) / DAY)
    assert times == [0.5, 1, 2, 4, 8, 15, 22]
