"""Compaction, retention, formats and migration."""

import grp
import gzip
import os
import pwd
import sqlite3
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec.structs import replace
from support import needs
from support.site import START, DrivenSite

from rackwatch.controller.history import StoredHistory, training_span
from rackwatch.controller.store import reading, schema
from rackwatch.controller.store.database import writing
from rackwatch.controller.store.readings import Notes, Readings, pack_hour, unpack_hour
from rackwatch.core import wire
from rackwatch.core.errors import InputError
from rackwatch.core.times import DAY, HOUR

SAMPLES = Path(__file__).with_name("samples")


def history(site, as_scored=False):
    minutes = StoredHistory(site.config, START, site.minute, as_scored).minutes(0, 2**40)
    return {m.time: (m.signals, m.values.tobytes(), m.pdu_power_w, m.fleet) for m in minutes}


def oldest_in_full(site):
    return site.query("SELECT min(time) FROM rack_minutes")[0][0]


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(arrays(np.float32, (5, 3, 2), elements=st.floats(width=32)))
def test_an_hour_is_packed_without_loss(means):
    minutes = [
        Readings("r", ("a", "b", "c"), ("x", "y"), values, Notes(60 * index, index == 2, 1.5))
        for index, values in enumerate(means)
    ]
    again = unpack_hour("r", pack_hour(minutes))
    assert np.array([minute.means for minute in again]).tobytes() == means.tobytes()
    assert [minute.notes for minute in again] == [minute.notes for minute in minutes]


def test_compaction_changes_no_minute_and_takes_in_late_ones(site):
    site.play(3)
    site.readings["c02"]["exhaust_temp_c"] = 35  # a new signal in mid-hour
    site.play(2)
    site.play(racks=["r01"])
    gap, before = site.minute, history(site)
    site.leap(3 * DAY)
    site.play()
    site.wait_for(lambda: oldest_in_full(site) == site.minute)
    assert history(site).items() > before.items()

    site.deliver({"r02": site.message("r02", gap)})
    site.deliver({"r01": site.message("r01", gap - 60, pdu_power_w={"a repeat": 1.0})})
    site.leap(HOUR)
    site.play()
    site.wait_for(lambda: oldest_in_full(site) > gap)
    assert history(site, as_scored=True).items() > before.items()
    assert [time for time in before if history(site)[time] != before[time]] == [gap]
    assert site.query("SELECT count(*) FROM rack_hours") == [(2,)]


def test_retention_bounds_every_table_that_grows(tmp_path):
    keep = {"keep_detail_days": 0, "keep_telemetry_days": 1, "keep_alerts_days": 2}
    with DrivenSite(tmp_path, controller=keep, detection={"recovery_minutes": 1}) as site:
        site.start_controller()
        for temperature in (99, 45):
            site.readings["c01"]["cpu1_temp_c"] = temperature
            site.play(6)
        assert site.alerts(open=False) and site.query("SELECT * FROM traces")
        for day in range(1, 4):
            site.leap(DAY)
            site.play(2)
            if day == 2:
                site.wait_for(lambda: min(history(site)) > START + DAY)
                site.wait_for(lambda: not site.query("SELECT * FROM traces"))
                assert site.alerts()
        site.wait_for(lambda: not site.alerts())
        assert len(history(site)) == 4
        assert site.pages() == site.query("SELECT * FROM alert_nodes") == []
        assert site.query("SELECT min(hour) FROM rack_hours")[0][0] >= START + 2 * DAY

        site.deliver({"r01": site.message("r01", 60)})  # from a host that has lost the time
        with reading.reading(site.config) as conn:
            assert training_span(conn, site.minute) == (min(history(site)), site.minute)


def test_the_database_is_private(site):
    site.play()
    site.wait_for((site.config.state_dir / "checkpoint").exists)
    files = [path for path in site.config.state_dir.rglob("*") if path.is_file()]
    assert {"rackwatch.db", "rackwatch.db-wal", "rackwatch.db-shm"} < {path.name for path in files}
    assert [path for path in files if path.stat().st_mode & 0o007] == []


def test_the_admin_group_alone_may_read_even_with_the_controller_stopped(tmp_path):
    needs.root()
    nobody = pwd.getpwnam("nobody")
    group = {"admin_group": grp.getgrgid(nobody.pw_gid).gr_name}

    def last_minute_as(gid):
        """In a child, since `os.access` goes by the real ids."""
        if (child := os.fork()) == 0:
            try:
                os.setgroups([])
                os.setgid(gid)
                os.setuid(nobody.pw_uid)
                os._exit(0 if site.status().minute == site.minute else 1)
            finally:
                os._exit(3 if "only root and the group" in str(sys.exception()) else 1)
        return {0: "read", 3: "refused"}[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]

    with (
        tempfile.TemporaryDirectory() as state,
        DrivenSite(tmp_path, state_dir=state, controller=group) as site,
    ):
        Path(state).chmod(0o755)
        site.start_controller()
        site.play()
        assert (last_minute_as(nobody.pw_gid), last_minute_as(12345)) == ("read", "refused")
        site.stop()
        assert (last_minute_as(nobody.pw_gid), last_minute_as(12345)) == ("read", "refused")


def with_sample(site, version):
    sample = gzip.decompress((SAMPLES / f"database-{version}.db.gz").read_bytes())
    reading.database_path(site.config).write_bytes(sample)


def tables(conn):
    names = conn.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    return {name: conn.execute(f"PRAGMA table_info({name})").fetchall() for (name,) in names}


@pytest.mark.parametrize("version", range(1, reading.SCHEMA_VERSION + 1))
def test_the_database_of_every_release_opens(tmp_path, version):
    with DrivenSite(tmp_path) as site:
        with writing(replace(site.config, state_dir=tmp_path / "new")) as db:
            expected = tables(db.conn)
        with_sample(site, version)
        with writing(site.config) as db:
            assert tables(db.conn) == expected, "a change of format needs a migration"
        site.minute = site.status().minute
        site.set_time(site.minute + 1)
        site.start_controller()
        site.readings["c01"]["cpu1_temp_c"] = 99
        site.play()
        (alert,) = site.alerts(open=True)
        assert (alert.kind, alert.nodes) == ("overheat", ("c01",))
        assert site.json("label")[0]["alert_id"] == alert.id
        power = site.json("node", "c02", "--last", "4d")[0]["signals"]["power_w"]
        assert 299 <= power["min"] <= power["max"] <= 301
        assert len(history(site)) == 7


def test_a_migration_backs_up_first_and_a_failed_one_changes_nothing(tmp_path, monkeypatch):
    def add_column(db):
        db.table("alerts").add_column("owner", str)

    def fail(db):
        raise ZeroDivisionError

    with DrivenSite(tmp_path) as site:
        with_sample(site, reading.SCHEMA_VERSION)
        current, before = schema.MIGRATIONS, site.query("SELECT * FROM alerts")
        monkeypatch.setattr(schema, "MIGRATIONS", [*current, add_column, fail])
        with pytest.raises(ZeroDivisionError), writing(site.config):
            pass
        assert site.query("SELECT * FROM alerts") == before

        monkeypatch.setattr(schema, "MIGRATIONS", [*current, add_column])
        with writing(site.config) as db:
            assert "owner" in db.table("alerts").columns_dict
        copy = site.config.state_dir / f"rackwatch-format-{len(current)}.db"
        assert sqlite3.connect(copy).execute("SELECT * FROM alerts").fetchall() == before
        assert copy.stat().st_mode & 0o077 == 0
        with pytest.raises(InputError, match="from a later Rackwatch"), writing(site.config):
            pass


def test_the_format_number_counts_the_migrations():
    assert len(schema.MIGRATIONS) == reading.SCHEMA_VERSION


@pytest.mark.parametrize("version", range(1, wire.WIRE_VERSION + 1))
def test_the_messages_of_every_release_decode(version):
    frames = (SAMPLES / f"wire-{version}.hex").read_text().split()
    minute, heartbeat, receipt = (wire.decode(bytes.fromhex(frame)) for frame in frames)
    assert (minute.rack, minute.time, minute.nodes) == ("r01", START, ("c01", "c02"))
    assert np.frombuffer(minute.statistics, "<f4")[:2].tolist() == [300.5, 410.0]
    assert (minute.pdu_power_w, minute.models) == ({"a": 720.0, "b": None}, {"c01": "R750"})
    assert minute.blind_spots[0].nodes == ("c02",)
    assert (heartbeat.spooled, receipt.time) == (3, START)
