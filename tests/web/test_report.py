import re
import stat

import pytest
from msgspec.structs import replace
from support.web import chromium

from rackwatch.core.alerts import Alert, JobShare, Kind, Tier, Trace
from rackwatch.lab import report
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import NEW_YEAR, demo_scenario


@pytest.fixture(scope="module")
def history():
    return Simulation(demo_scenario(NEW_YEAR))


@pytest.fixture
def alert(history):
    node, start = history.fleet.nodes[3], NEW_YEAR + 6000
    job = next(job for job in next(history.minutes(start, start + 1)).jobs if node in job.nodes)
    return Alert(
        id="A1",
        tier=Tier.CRITICAL,
        kind=Kind.PEER_DIVERGENCE,
        scope="node",
        nodes=(node,),
        start=start,
        end=start + 8400,
        raised_at=start + 300,
        probability=0.9,
        summary="<b>Unlike</b> its peers.",
        action="Look at it.",
        jobs=(JobShare(job.job_id, job.user, 1.0),),
    )


def test_one_private_file_leads_from_the_list_to_an_alert_its_job_and_its_node(
    tmp_path, history, alert
):
    path = tmp_path / "report.html"
    traces = [
        Trace("A1", alert.start + 60 * n, "power_w", 800, 600, (1, 5, 2), 0.9) for n in range(9)
    ]
    report.write_report(path, history, [alert], traces)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with chromium() as browser:
        page, fetched = browser.new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(path.as_uri())
        shown = page.locator(".view:visible")
        shown.get_by_role("link", name="Peer divergence").click()
        shown.locator(".summary").get_by_text("<b>Unlike</b> its peers.").wait_for()
        lines = [shown.locator(f".tall path.{s}").count() for s in ("measured", "expected", "peer")]
        assert lines == [1, 1, 5]
        assert shown.get_by_role("button").count() == 0
        shown.locator("dd").get_by_role("link", name=alert.jobs[0].job_id).click()
        shown.get_by_text(re.compile(r"[1-9].* kWh")).wait_for()
        shown.locator("td.where").get_by_role("link").click()
        shown.get_by_text("Alerts on this node").wait_for()
        assert fetched == [path.as_uri()]


def test_every_link_leads_somewhere_when_pages_are_left_out(tmp_path, history, alert, monkeypatch):
    monkeypatch.setattr(report, "MOST_ALERTS", 2)
    nodes = history.fleet.nodes[:5]
    alerts = [replace(alert, id=f"A{n}", nodes=(node,)) for n, node in enumerate(nodes)]
    report.write_report(tmp_path / "report.html", history, alerts, [])
    html = (tmp_path / "report.html").read_text()
    assert html.count('id="alert-') == 2 and all(one.id in html for one in alerts)
    assert set(re.findall(r'href="#?(.*?)"', html)) <= set(re.findall(r' id="(.*?)"', html))


def test_a_replay_with_no_alerts_still_has_a_report(tmp_path, history):
    report.write_report(tmp_path / "report.html", history, [], [])
    assert "No alert matches" in (tmp_path / "report.html").read_text()
