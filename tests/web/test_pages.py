import dataclasses
import re

import numpy as np
import pytest
from msgspec.structs import replace
from support.web import served

from rackwatch.controller.jobs.ledger import Ledger
from rackwatch.controller.store.alerts import get_alert, save_alerts
from rackwatch.controller.web import live
from rackwatch.core.alerts import Evidence, JobShare, Kind
from rackwatch.core.jobs import Job, NodeState
from rackwatch.lab.bench.web import JOB_LENGTH, JOB_WIDTH, PAGES
from rackwatch.plugins.slurm.records import Run

MARKUP = '"><img src=x onerror=alert(1)>{{7*7}}'


def add_alert(site, **changes):
    site.write(lambda db: save_alerts(db, [replace(get_alert(db.conn, "A0"), **changes)]))


def listed(reply):
    return re.findall(r'<code class="muted">(\w+)</code>', reply.text)


def test_an_alert_shows_what_explains_it(admin):
    page = admin.get("/alerts/A0").text
    for part in (
        '<path class="measured" d="M',
        '<path class="expected" d="M',
        "Peers in job 1000",
        "1000 lammps (user1)",
        "III · physics",
        "Probability of a fault",
        "Power residual",
        "9.1 sigma",
    ):
        assert part in page
    assert page.count('<path class="peer"') % 3 == 0


def test_a_jobs_page_gives_its_energy_unless_that_would_be_slow(admin, monkeypatch):
    # Four nodes at about 700 W, for half of JOB_LENGTH so far.
    kwh = float(re.search(r"([\d.]+) kWh", admin.get("/jobs/1000").text)[1])
    assert kwh == pytest.approx(JOB_WIDTH * 0.7 * JOB_LENGTH / 2 / 3600, rel=0.15)
    monkeypatch.setattr(live, "MOST_ENERGY_RACK_MINUTES", 1)
    assert "see rackwatch job 1000" in admin.get("/jobs/1000").text


def test_the_list_filters_and_turns_pages(tmp_path, visit):
    with served(tmp_path, alerts=330) as site:
        admin = visit(site).sign_in()
        first, third = admin.get("/alerts"), admin.get("/alerts?number=3")
        assert (len(listed(first)), len(listed(third))) == (100, 20)
        assert "number=2" in first.text and "Older" not in third.text
        assert listed(admin.get("/alerts?state=open&tier=all")) == ["A0"]
        assert listed(admin.get("/alerts?tier=CANDIDATE"))[:2] == ["A2", "A5"]
        assert listed(admin.get("/alerts?kind=job_excess_power"))[:2] == ["A0", "A40"]
        assert "c00005" not in admin.get("/alerts?nodes=c[00001-00004]&job=1000").text


def test_bad_input_is_explained(admin):
    for path, status, cause in (
        ("/alerts/nope", 404, "no alert nope"),
        ("/nodes/nope", 404, "no node called nope"),
        ("/racks/nope", 404, "no rack called nope"),
        ("/jobs/7", 404, "no job 7"),
        ("/patterns?rack=nope", 404, "rack nope"),
        ("/find?q=nope", 404, "called nope"),
        ("/alerts?nodes=c[1-", 400, "not a hostlist"),
        ("/alerts?kind=nope", 400, "fan_drop"),
        ("/nodes/c00003?start=noon&end=1", 400, "not a time"),
        ("/nodes/c00003?start=2020-01-01&end=2021-01-01", 400, "7 days"),
        ("/nodes/c00003?start=2020-01-01&end=2020-01-02", 200, "No readings"),
        ("/nodes/c00003?start=9999-12-31&end=9999-12-31T23:00", 400, "future"),
        ("/nodes/c00003?start=0001-01-01&end=0001-01-02", 400, "1970"),
        (f"/alerts?number={10**30}", 200, "No alert matches"),
    ):
        reply = admin.get(path)
        assert (reply.status_code, cause in reply.text) == (status, True), path


def test_find_leads_to_whatever_has_that_name(admin):
    for text, path in {
        " c00003": "/nodes/c00003",
        "r001": "/racks/r001",
        "a0": "/alerts/A0",
    }.items():
        assert admin.get("/find", params={"q": text}).url.endswith(path)
    assert admin.get("/find?q=1000").url.endswith("/jobs/1000")


def test_names_stay_text_on_every_page(site, admin):
    now = site.minute.time
    job = Job("77", MARKUP, MARKUP, ("c00003", "c00004"), 8, now - 3000)
    site.write(lambda db: Ledger(db.conn).take_accounting([Run(job)], now))
    site.minute = dataclasses.replace(
        site.minute, jobs=(job,), firmware={"c00003": MARKUP}, failed_parts={"c00003": (MARKUP,)}
    )
    add_alert(
        site,
        summary=MARKUP,
        cause=MARKUP,
        jobs=(JobShare("77", MARKUP, 1.0),),
        evidence=(Evidence("I", MARKUP, None, None, MARKUP),),
        attribution={MARKUP: 1.0},
    )
    admin.submit("/alerts/A0", act="acknowledge", name=MARKUP)
    for path in (
        "/",
        "/racks/r001",
        "/alerts",
        "/alerts/A0",
        "/nodes/c00003",
        "/jobs/77",
        "/patterns",
        f"/find?q={MARKUP}",
    ):
        text = admin.get(path).text
        assert "<img" not in text and "&lt;img src=x onerror=alert(1)&gt;{{7*7}}" in text, path


def test_alerts_of_every_scope_have_a_page(site, admin):
    nodes = site.minute.fleet.nodes
    bare = {"evidence": (), "jobs": (), "attribution": {}}
    add_alert(site, id="M", kind=Kind.MONITORING, scope="cluster", nodes=(), racks=(), **bare)
    add_alert(site, id="R", kind=Kind.RACK_COMMON_MODE, scope="rack", nodes=nodes)
    add_alert(site, id="G", scope="group", nodes=("c00001", "gone"), parent="R")
    add_alert(site, id="X", nodes=("gone",), start=site.minute.time - 400 * 86400)
    for name in "MRGX":
        assert admin.get(f"/alerts/{name}").status_code == 200
    assert listed(admin.get("/alerts/R")) == ["G"]
    assert 'href="/alerts/G"' not in admin.get("/").text.partition("Open alerts")[2]


def test_a_silent_or_unknown_node_is_never_shown_as_idle(site, admin):
    values, states = site.minute.values.copy(), site.minute.states.copy()
    values[0], states[1], states[3] = np.nan, NodeState.UNKNOWN, NodeState.DRAINED
    loads = {"signals": (*site.minute.signals, "cpu_load"), "values": np.c_[values, np.ones(16)]}
    site.minute = dataclasses.replace(site.minute, states=states, jobs=(), **loads)
    slots = re.findall(r'class="slot ([\w-]+)"', admin.get("/").text)
    assert slots[:5] == ["no-data", "reporting", "critical", "out-of-service", "idle"]
    slots = re.findall(r'class="slot ([\w-]+)"', admin.get("/?colour=power").text)
    assert (slots[0], slots[2]) == ("no-data", "power6")


def test_a_stalled_controller_is_announced(site, admin):
    assert "out of date" not in admin.get("/").text
    site.minute = dataclasses.replace(site.minute, time=site.minute.time - 3600)
    assert "out of date" in admin.get("/").text


def test_before_the_first_minute_alerts_still_show(site, admin):
    site.minute = None
    for name, path in PAGES.items():
        assert admin.get(path).status_code == (404 if name == "patterns" else 200)
    assert "c00003 draws" in admin.get("/").text
    assert '<path class="measured"' in admin.get("/alerts/A0").text
