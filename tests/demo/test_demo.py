import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support.web import chromium

DEMO = [sys.executable, "-m", "rackwatch", "demo"]
# A script that announces a fault which never happens, so that nothing can report it.
FALSE_SCRIPT = """
import dataclasses
from rackwatch.cli.main import main
from rackwatch.core.alerts import Label
from rackwatch.lab.demo import feed, story
from rackwatch.lab.simulator.scenario import ScriptedJob

class Healthy(feed.Simulation):
    def __init__(self, scenario):
        jobs = (ScriptedJob((9, 10), 3, 400, "linpack"),)
        super().__init__(dataclasses.replace(scenario, faults=(), jobs=jobs))
        self.labels = [Label(self.start + 60, self.end, "node", "c01", "fan_drop")]

feed.Simulation, story.OPENING_S, story.QUIET_S = Healthy, 300, 300
main(["demo"])
"""


@pytest.fixture
def scratch():
    """Short, since it will hold Unix sockets."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@contextmanager
def running(command, scratch, **streams):
    """The demo must leave no file and no process behind."""
    environment = os.environ | {"TMPDIR": str(scratch), "NO_COLOR": "1"}
    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as demo:
        try:
            yield demo
            demo.wait(180)
            assert list(scratch.glob("rackwatch-*")) == []
            with pytest.raises(ProcessLookupError):
                os.killpg(demo.pid, 0)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(demo.pid, signal.SIGKILL)


def read_until(stream, wanted):
    text = ""
    while wanted not in text:
        line = stream.readline()
        assert line, text
        text += line
    return text


def test_on_a_terminal_it_reports_the_faults_and_stays_for_a_browser(scratch):
    ours, theirs = pty.openpty()
    with (
        chromium() as browser,
        running(DEMO, scratch, stdout=theirs, stderr=theirs) as demo,
        os.fdopen(ours) as terminal,
    ):
        os.close(theirs)
        text = read_until(terminal, "Ctrl-C")
        for kind in ("idle_power", "fan_drop", "peer_divergence"):
            assert re.search(rf"╭─.* {kind} ", text), text
            assert re.search(rf"syslog: .* kind={kind} ", text), text
        assert text.count("raised nothing") == 2 and "WRONG" not in text, text

        page = browser.new_page()
        page.set_default_timeout(90_000)
        page.goto(re.search(r"http://[\w.:/?=-]+", text)[0])
        page.locator(".alert-card", has_text="Fan drop").click()
        page.get_by_label("Your name").fill("on-call")
        page.get_by_role("button", name="Acknowledge").click()
        page.get_by_text("Acknowledged by on-call (web) at").wait_for()
        read_until(terminal, "event=acknowledged")
        page.locator("h1 a").click()
        times = re.findall(r"\S+ \d\d:\d\d", page.locator(".window").inner_text())
        for field, time in zip(("start", "end"), times, strict=True):
            page.locator(f"#interval [name={field}]").fill(time)
        page.get_by_role("button", name="Mark").click()
        page.locator(".labelled").wait_for()

        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(180) == 0


def test_in_a_pipe_it_ends_by_itself_and_fails_if_a_fault_went_unreported(scratch):
    command = [sys.executable, "-c", FALSE_SCRIPT]
    with running(command, scratch, stdout=subprocess.PIPE, text=True) as demo:
        text, _ = demo.communicate(timeout=600)
    assert demo.returncode == 1
    assert "WRONG  fan_drop on c01 was not reported" in text and "raised nothing" in text


def test_being_terminated_takes_the_services_down(scratch):
    with running(DEMO, scratch, stdout=subprocess.PIPE, text=True) as demo:
        read_until(demo.stdout, "Web page")
        demo.terminate()
    assert demo.returncode == 128 + signal.SIGTERM
