import errno
import shutil
import struct
from pathlib import Path

import pytest

from rackwatch.agent import spool as module
from rackwatch.agent.spool import Spool
from rackwatch.core import wire
from rackwatch.core.errors import RackwatchError

START = 1_800_000_000
WEEK = 7 * 24 * 60


def minute(number):
    statistics = struct.pack("<4f", 252, 250, 254, 4)
    time = START + 60 * number
    return wire.RackMinute(
        rack="r01", time=time, nodes=("c01",), signals=("power_w",), statistics=statistics
    )


def filled(folder, count, max_minutes=WEEK, max_bytes=10**9):
    spool = Spool(folder, max_minutes, max_bytes)
    for number in range(count):
        spool.put(minute(number))
    return spool


def numbers(spool):
    return [(time - START) // 60 for time in spool.times]


def test_the_stored_sample_of_version_1_opens(tmp_path):
    shutil.copytree(Path(__file__).with_name("samples") / "spool-v1", tmp_path / "spool")
    spool = filled(tmp_path / "spool", 0)
    assert [wire.decode(spool.read(time)) for time in spool.times] == [minute(1), minute(2)]
    assert spool.drops == {"the spool was full": 1}


def test_a_newer_format_stops_the_agent_and_is_left_alone(tmp_path):
    path = tmp_path / f"{START}.minute"
    path.write_bytes(b"rackwatch-spool 2\nfrom the future")
    with pytest.raises(RackwatchError, match="newer Rackwatch"):
        filled(tmp_path, 0)
    assert path.exists()


@pytest.mark.parametrize("cap", [{"max_minutes": 3}, {"max_bytes": 3 * 4096}])
def test_past_a_cap_the_oldest_go_and_are_counted(tmp_path, cap):
    filled(tmp_path, 10, **cap).close()
    spool = filled(tmp_path, 0)
    assert (numbers(spool), spool.drops.total()) == ([7, 8, 9], 7)


def test_a_jump_of_the_clock_drops_and_overwrites_nothing(tmp_path):
    spool = filled(tmp_path, 2)
    spool.put(minute(100 * WEEK))
    spool.put(wire.RackMinute(rack="r01", time=START, nodes=(), signals=(), statistics=b""))
    assert numbers(spool) == [0, 1, 100 * WEEK]
    assert wire.decode(spool.read(START)) == minute(0)


def test_a_damaged_file_costs_only_its_own_minute(tmp_path):
    filled(tmp_path, 6).close()
    files = sorted(tmp_path.glob("*.minute"))
    whole = files[0].read_bytes()
    files[1].write_bytes(whole)  # another minute's content
    files[2].write_bytes(files[2].read_bytes()[:-9])
    files[3].write_bytes(bytes(byte ^ (at == 40) for at, byte in enumerate(files[3].read_bytes())))
    files[5].write_bytes(b"")
    for stray in (".half-written", "notes.minute", "dropped"):
        (tmp_path / stray).write_text("junk")
    spool = filled(tmp_path, 0)
    kept = [wire.decode(message) for time in spool.times[:] if (message := spool.read(time))]
    assert kept == [minute(0), minute(4)]
    assert spool.drops == {"its file was damaged": 4}


def test_on_a_full_disk_minutes_wait_in_memory(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    spool = filled(tmp_path, 1)
    with monkeypatch.context() as patch:
        patch.setattr(module, "write_atomically", full)
        patch.setattr(module, "MAX_BYTES_IN_MEMORY", 2.5 * next(tmp_path.iterdir()).stat().st_size)
        for number in (1, 2, 3):
            spool.put(minute(number))
        assert wire.decode(spool.read(minute(3).time)) == minute(3)
        assert "No space" in spool.disk_error
    spool.put(minute(4))
    spool.close()
    spool = filled(tmp_path, 0)
    assert (numbers(spool), spool.drops) == ([0, 2, 3, 4], {"the disk was full": 1})


def test_a_second_agent_for_the_rack_is_refused(tmp_path):
    filled(tmp_path, 0)
    with pytest.raises(RackwatchError, match="another agent"):
        filled(tmp_path, 0)
