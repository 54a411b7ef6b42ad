import re

import pytest
from support.web import chromium, served

from rackwatch.controller.paging import acks
from rackwatch.controller.store.labels import read_verdicts
from rackwatch.controller.store.reading import reading
from rackwatch.controller.web.access import sign_in_address
from rackwatch.core.times import HOUR
from rackwatch.lab.bench.web import PAGES


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def signed_in(browser, site, width=1400, **options):
    page = browser.new_page(viewport={"width": width, "height": 900}, **options)
    page.set_default_timeout(90_000)
    page.goto(sign_in_address(site.config))
    return page


@pytest.mark.parametrize("script", [True, False])
def test_from_the_room_to_an_alert_and_acknowledge_it(browser, site, script):
    page = signed_in(browser, site, java_script_enabled=script)
    page.locator(".slot.critical").get_by_text("Job excess power").click()
    page.get_by_label("Your name").fill("on-call")
    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_text("Acknowledged by on-call (web) at").wait_for()
    with reading(site.config) as conn:
        assert acks.holding(conn)["A0"].user == "on-call (web)"
    page.get_by_role("link", name="Room").click()
    page.locator(".alert-card").get_by_text("acknowledged").wait_for()


def test_in_a_large_room_a_rack_leads_to_its_alert_job_and_node(browser, tmp_path):
    with served(tmp_path, racks=10, nodes=40) as site:
        page = signed_in(browser, site)
        page.locator(".tile.edge-critical").click()
        page.locator(".alert-card").click()
        page.locator("dd").get_by_role("link", name="1000").click()
        page.get_by_role("link", name="c00004").click()
        page.wait_for_url("**/nodes/c00004")


def test_choose_signals_drag_zoom_mark_and_clear(browser, site):
    page = signed_in(browser, site)
    page.goto(f"{site.config.web.url}/nodes/c00003")
    for box in page.locator(".signals input").all()[1:]:
        box.uncheck()
    page.get_by_role("button", name="Show these").click()
    page.wait_for_url(re.compile("signal=power_w"))

    def drag(one, other):
        page.wait_for_load_state()
        box = page.locator(".plot").evaluate("plot => plot.getBoundingClientRect().toJSON()")
        page.mouse.move(box["x"] + one * box["width"], box["y"] + 30)
        page.mouse.down()
        page.mouse.move(box["x"] + other * box["width"], box["y"] + 30)
        page.mouse.up()

    def press(name):
        with page.expect_navigation():
            page.get_by_role("button", name=name).click()

    drag(5 / 6, 0.5)
    press("Zoom in")
    drag(0.25, 0.75)
    page.get_by_label("It was").select_option("fan_drop")
    page.get_by_label("Your name").fill("on-call")
    press("Mark")
    with reading(site.config) as conn:
        (label,) = read_verdicts(conn)
        assert label.start == pytest.approx(site.minute.time - 2.5 * HOUR, abs=180)
        assert label.end == pytest.approx(site.minute.time - 1.5 * HOUR, abs=180)
        drag(0.1, 0.9)
        press("Clear labels")
        assert read_verdicts(conn) == []


def test_move_a_segment_to_another_cluster(browser, site):
    page = signed_in(browser, site)
    page.get_by_role("link", name="Patterns").click()
    cluster = page.get_by_role("region", name="Cluster")
    cluster.filter(has_text="wrf").get_by_role("checkbox").last.check()
    target = cluster.filter(has_text="gromacs").get_attribute("aria-label")
    page.locator("[name=to]").select_option(label=target)
    page.get_by_label("Your name").fill("on-call")
    with page.expect_navigation():
        page.get_by_role("button", name="Move").click()
    assert cluster.filter(has_text="gromacs").get_by_text("wrf", exact=True).count() >= 1


def test_every_page_fits_a_phone_and_needs_nothing_from_outside(browser, site):
    page, complaints, fetched = signed_in(browser, site, width=390), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: fetched.append(request.url))
    for path in set(PAGES.values()) - {"/metrics"}:
        page.goto(site.config.web.url + path)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 390, path
    assert complaints == []
    assert all(url.startswith(site.config.web.url) for url in fetched)


def test_the_page_refreshes_and_says_so_when_the_controller_is_gone(browser, site, visit):
    page = signed_in(browser, site)
    page.clock.install()
    page.reload()
    visit(site).sign_in().submit("/alerts/A0", act="acknowledge")
    page.clock.run_for(31_000)
    page.locator(".alert-card").get_by_text("acknowledged").wait_for()
    site.server.stop()
    page.clock.run_for(31_000)
    page.get_by_text("stopped updating").wait_for()
