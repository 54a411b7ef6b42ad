"""The targets on recordings of real clusters."""

import json

import pytest
from support import needs
from support.command import pages_of, rackwatch

SPLIT = "2023-05-02T12:05:00Z"


def test_the_faults_added_to_nocona_are_found_and_explained(tmp_path):
    folder = needs.data("recordings/nocona-may")
    done = rackwatch("replay", folder, "--learn-until", SPLIT, "--json")
    for page in pages_of(done):
        assert page["raised_at"] >= SPLIT and page["attribution"]
        assert page["summary"] and page["action"] and page["evidence"]
    (tmp_path / "alerts.jsonl").write_text(done.stdout)
    files = tmp_path / "alerts.jsonl", f"{folder}.labels.csv"
    scores = rackwatch("evaluate", *files, "--recording", folder, "--since", SPLIT, "--json")
    assert json.loads(scores.stdout)["strict"]["f1"] >= 0.9


@pytest.fixture(scope="module")
def nocona_cold():
    return pages_of(rackwatch("replay", needs.data("recordings/nocona-may"), "--json"))


def test_noconas_frozen_power_readings_are_one_page(nocona_cold):
    stuck = [p for p in nocona_cold if p["kind"] == "stuck_sensor" and p["raised_at"] < SPLIT]
    (group,) = [page for page in stuck if page["scope"] == "group"]
    assert len(group["nodes"]) == 13
    assert [page for page in stuck if {*page["nodes"]} & {*group["nodes"]}] == [group]


def test_noconas_racing_fans_are_one_page(nocona_cold):
    racing = {"cpu-23-53", "cpu-23-54", "cpu-23-55"}
    (page,) = [p for p in nocona_cold if p["kind"] == "fleet_outlier" and racing & {*p["nodes"]}]
    assert page["scope"] == "group" and racing <= {*page["nodes"]}


def test_quanahs_loss_of_chilled_water_is_one_critical_incident():
    pages = pages_of(rackwatch("replay", needs.data("recordings/quanah-chillwater"), "--json"))
    (incident,) = [page for page in pages if page["kind"] == "rack_common_mode"]
    assert incident["scope"] == "cluster"
    assert "2019-03-21T20:40:00Z" <= incident["critical_at"] <= "2019-03-21T20:50:00Z"
    assert sum(page["raised_at"] >= "2019-03-21T20:35:00Z" for page in pages) <= 3
