"""A restart neither loses an alert nor pages again."""

import contextlib
import random
from dataclasses import replace

import msgspec
import pytest
from support.clusters import (
    SETTINGS,
    Watch,
    during,
    keep,
    new_pipeline,
    scripted,
    simulate,
    watch,
)

from rackwatch.core.alerts import BlindSpot, Kind
from rackwatch.core.errors import RackwatchError
from rackwatch.lab.simulator.scenario import Fault
from rackwatch.models import snapshot
from rackwatch.models.bundle import Bundle
from rackwatch.models.pipeline import Pipeline

FAULTS = (
    Fault(Kind.FAN_DROP, 5, 200, 330, variant=3),
    Fault(Kind.IDLE_POWER, 7, 220, 400),
    Fault(Kind.PEER_DIVERGENCE, 2, 240, 330),
    Fault(Kind.SENSOR_DROPOUT, 9, 200, 380),
    Fault(Kind.RACK_COMMON_MODE, 0, 420, 500),
)
SPOTS = (BlindSpot("slurm", "Slurm does not answer.", "Check slurmctld."),)
MINUTES = during(
    simulate(scripted(*FAULTS, hours=12)), 260, 350, lambda m: replace(m, blind_spots=SPOTS)
)


@pytest.fixture(scope="module")
def unbroken():
    seen = watch(MINUTES)
    assert len(seen.pages) == len(FAULTS) + 1
    return seen


def restored(pipeline):
    return Pipeline.restore(pipeline.snapshot(), Bundle.starter(), SETTINGS)


def test_a_restart_after_every_step_changes_nothing(unbroken):
    seen = Watch()
    for minute in MINUTES:
        seen.pipeline = restored(seen.pipeline)
        seen.run([minute])
    assert seen.log == unbroken.log


def test_restarts_between_the_slow_steps_change_nothing():
    minutes = simulate(scripted(*FAULTS, hours=5, cadence_min=1))
    seen = Watch()
    for first in range(0, len(minutes), 7):
        seen.pipeline = restored(restored(seen.pipeline))
        seen.run(minutes[first : first + 7])
    assert seen.pages and seen.log == watch(minutes).log


def test_taking_up_the_same_bundle_changes_nothing(unbroken):
    seen = watch(MINUTES[:60])
    seen.pipeline.use(Bundle.starter())
    assert seen.pipeline.traces()
    assert seen.run(MINUTES[60:]).log == unbroken.log


def test_adopting_its_own_alerts_changes_nothing(unbroken):
    seen = Watch()
    for minute in MINUTES:
        seen.pipeline.adopt(seen.open)
        seen.run([minute])
    assert seen.log == unbroken.log


@pytest.mark.parametrize("step", [45, 55, 62, 72, 90, 98])
def test_adopted_alerts_do_not_page_again(step, unbroken):
    seen = watch(MINUTES[:step])
    adopted = [page for page in seen.pages if page.end is None]
    seen.pipeline = new_pipeline()
    seen.pipeline.adopt(seen.open)
    seen.run(MINUTES[step:])
    assert any(seen.alerts[page.id].end for page in adopted)
    assert len(set(seen.said)) == len(seen.said) and set(seen.said) <= set(unbroken.said)


@pytest.mark.parametrize(("checkpoint", "step"), [(30, 55), (44, 60), (60, 90)])
def test_an_old_checkpoint_takes_on_the_stored_alerts(checkpoint, step):
    seen = watch(MINUTES[:checkpoint])
    old = restored(seen.pipeline)
    seen.run(MINUTES[checkpoint:step]).pipeline = old
    old.adopt(seen.open)
    seen.run(MINUTES[step:])
    assert len(set(seen.said)) == len(seen.said)
    assert all(page.end for page in seen.pages)


@pytest.mark.parametrize("stepped", [False, True])
@pytest.mark.parametrize(
    "odd",
    [{"nodes": ("gone",)}, {"check": "retired"}, {"evidence": ()}, {}],
    ids=["removed node", "unknown check", "no evidence", "twin"],
)
def test_every_adopted_alert_closes_in_the_end(odd, stepped, unbroken):
    fan = next(page for page in unbroken.pages if page.kind is Kind.FAN_DROP)
    stored = [msgspec.structs.replace(fan, id=key, end=None, **odd) for key in ("one", "two")]
    quiet, pipeline = simulate(scripted()), new_pipeline()
    for minute in quiet[: 60 * stepped]:
        pipeline.step(minute)
    pipeline.adopt(stored)
    changes = [change for minute in quiet[60:] for change in pipeline.step(minute)]
    assert {change.alert.id for change in changes if change.alert.end} >= {"one", "two"}


def test_a_checkpoint_fits_a_changed_fleet(unbroken):
    seen = watch(MINUTES[:60])
    seen.pipeline = restored(seen.pipeline)
    seen.run(keep(minute, minute.fleet.nodes[::-1]) for minute in MINUTES[60:])
    assert [page.kind for page in seen.pages] == [page.kind for page in unbroken.pages]


def test_a_damaged_checkpoint_is_refused():
    data, chance = restored(watch(MINUTES[:60]).pipeline).snapshot(), random.Random(0)
    for damaged in (b"", b"text", data[: len(data) // 2]):
        with pytest.raises(RackwatchError, match="corrupt"):
            Pipeline.restore(damaged, Bundle.starter(), SETTINGS)
    for place in (*chance.sample(range(len(data)), 30), *range(len(data) - 90, len(data))):
        damaged = data[:place] + bytes([data[place] ^ 0x41]) + data[place + 1 :]
        with contextlib.suppress(RackwatchError):  # or else the byte did not matter
            assert Pipeline.restore(damaged, Bundle.starter(), SETTINGS).snapshot() == data


def test_a_checkpoint_of_another_format_is_refused(monkeypatch):
    data = new_pipeline().snapshot()
    monkeypatch.setattr(snapshot, "FORMAT", snapshot.FORMAT + 1)
    with pytest.raises(RackwatchError, match="format"):
        Pipeline.restore(data, Bundle.starter(), SETTINGS)
