"""`alerts`, `show`, `ack`, `silence` and `page`, against a store, a pager and a real socket."""

import json
import threading

import pytest
from click.testing import CliRunner
from support.paging import START, alert
from support.rsyslog import Rsyslog

from rackwatch.cli import lookup
from rackwatch.cli.main import main
from rackwatch.controller.api import Api, Caller
from rackwatch.controller.local_socket import LocalSocket
from rackwatch.controller.paging.pager import Pager
from rackwatch.controller.store.alerts import save_alerts
from rackwatch.controller.store.database import writing
from rackwatch.core.alerts import AlertChange, Event, Evidence, JobShare, Kind, Tier
from rackwatch.core.config.loading import load_config

ODD = "[red]x[/red]\x1b]0;title\x07\n"
JOBS = (JobShare("17", "ann", 0.8), JobShare("18", ODD, 0.2))
EVIDENCE = (
    Evidence("I", "power_w", 602.7, 472.3, "Idle power rose by 130 W."),
    Evidence("III", "power_w", 602.7, 472.3, "The residual reached 9.1 sigma."),
)
ALERTS = [
    alert("idle1", kind=Kind.IDLE_POWER, tier=Tier.CRITICAL, jobs=JOBS, evidence=EVIDENCE),
    alert("rack1", kind=Kind.RACK_COMMON_MODE, scope="rack", nodes=("c01", "c02", "c03")),
    alert("member", nodes=("c02",), parent="rack1", summary=ODD),
    alert("maybe", nodes=("c04",), tier=Tier.CANDIDATE, raised_at=START + 900),
    alert("old", nodes=("c05",), start=START - 9000, end=START - 7200, jobs=JOBS),
]


@pytest.fixture
def rsyslog():
    with Rsyslog() as running:
        yield running


@pytest.fixture
def run(tmp_path, rsyslog):
    path = tmp_path / "site.yaml"
    path.write_text(
        f"state_dir: .\nsyslog: {{address: '{rsyslog.address()}'}}\n"
        "racks: {r01: {nodes: 'c[01-16]', bmc: 'https://127.0.0.1:1/{node}'}}"
    )
    config, api, ready, done = load_config(path), Api(), threading.Event(), threading.Event()

    def serve():
        with writing(config) as db:
            pager = Pager(config, db)
            save_alerts(db, ALERTS)
            pager.record(START, [AlertChange(Event.OPENED, a) for a in ALERTS if not a.end])
            api.add(pager.requests())
            local_socket = LocalSocket(config, api)
            ready.set()
            while not done.wait(0.01):
                api.serve(db.atomic)
                pager.tick()
            local_socket.close()
            pager.stop()

    def run(*words, code=0, **environment):
        environment["RACKWATCH_CONFIG"] = str(path)
        result = CliRunner().invoke(main, words, env=environment, prog_name="rackwatch")
        assert result.exit_code == code, result.output
        return result.stderr if code else result.stdout

    thread = threading.Thread(target=serve)
    thread.start()
    assert ready.wait(60)
    run.api = api
    yield run
    done.set()
    thread.join()


def listed(run, *words):
    return {row["id"]: row for row in map(json.loads, run("alerts", "--json", *words).splitlines())}


def test_alerts_lists_and_searches(run):
    rows = [line.split() for line in run("alerts").splitlines()[1:]]
    assert [row[0] for row in rows] == ["idle1", "rack1", "maybe"]
    assert rows[1][4] == "c[01-03]"
    searches = {
        (): {"idle1", "rack1", "member", "maybe"},
        ("--all",): {one.id for one in ALERTS},
        ("--tier", "critical"): {"idle1"},
        ("--kind", "fan_drop"): {"member", "maybe"},
        ("--nodes", "c[02-03]"): {"rack1", "member"},
        ("--job", "17"): {"idle1", "old"},
        ("--until", "2026-03-10T20:30:00+01:00"): {"old"},
        ("--since", "1h"): {"idle1", "rack1", "member", "maybe"},
        ("--limit", "1"): {"maybe"},
    }
    assert {words: set(listed(run, *words)) for words in searches} == searches
    assert listed(run)["idle1"]["start"] == "2026-03-10T20:00:00Z"
    assert "is not a time" in run("alerts", "--since", "yesterday", code=2)


def test_show_prints_the_card(run):
    card = run("show", "IDLE", COLUMNS="100")
    for part in (
        "CRITICAL idle_power idle1",
        "node c01 in rack r01",
        "Phase I, supported by Phase III",
        "2026-03-10T20:00:00Z, raised 3 min later",
        "17 (ann, 80%)",
        "Replace the fan.",
        "The residual reached 9.1 sigma.",
    ):
        assert part in card
    assert json.loads(run("show", "rack1", "--json"))["members"] == ["member"]
    assert "there is no alert" in run("show", "nothing", code=2)


def test_users_text_stays_text(run):
    for words in (("show", "idle1"), ("show", "rack1"), ("alerts", "--all")):
        assert r"[red]x[/red]\x1b]0;title\x07\n" in run(*words)


def test_other_users_see_only_their_own_jobs(run, monkeypatch):
    ann = Caller("ann", is_admin=False)
    call = run.api.call
    monkeypatch.setattr(run.api, "call", lambda name, _, arguments: call(name, ann, arguments))
    monkeypatch.setattr(lookup, "is_closed_to_us", lambda _: True)
    assert [job["job_id"] for job in listed(run)["idle1"]["jobs"]] == ["17"]
    assert listed(run, "--job", "18") == {}
    assert "18 (" not in run("show", "idle1")
    for words in (("ack", "rack1"), ("silence", "c01", "--for", "1h"), ("page", "--test")):
        assert "only root and the admin group" in run(*words, code=1)


def test_ack_is_recorded_and_reaches_the_pager(run, rsyslog):
    user = run("ack", "rack", "-m", "calling facilities").split()[0]
    assert listed(run)["rack1"]["acknowledged_by"] == user
    assert f"acknowledged by {user} (calling facilities)" in run("show", "rack1")
    assert rsyslog.wait_for("event=acknowledged")[0].severity == "notice"


def test_a_silence_starts_is_listed_and_ends(run):
    assert "must expire" in run("silence", "c01", code=2)
    assert "say what to silence" in run("silence", "--for", "1h", code=2)
    assert "c99 is in no rack" in run("silence", "c01,c99", "--for", "1h", code=2)
    run("silence", "c02,c01", "--for", "4h", "-m", "new fans")
    assert json.loads(run("silence", "--json"))["nodes"] == "c[01-02]"
    assert [listed(run)[name]["silence"] for name in ("idle1", "rack1")] == [1, None]
    run("silence", "--end", "1")
    assert run("silence") == ""
    assert "no silence 1" in run("silence", "--end", "1", code=2)


def test_a_test_page_proves_the_path_or_says_where_it_breaks(run, rsyslog):
    run("page", "--test")
    assert rsyslog.wait_for("event=test")[0].severity == "crit"
    assert [line.split()[2] for line in run("page", "--log").splitlines()] == [
        "tier=CONFIRMED",
        "tier=TEST",
    ]
    rsyslog.stop()
    assert "Connection refused" in run("page", "--test", code=1)


def test_the_shell_completes_open_alerts(run):
    typed = {"COMP_WORDS": "rackwatch ack m", "COMP_CWORD": "2"}
    offered = run(_RACKWATCH_COMPLETE="bash_complete", **typed)
    assert sorted(offered.split()) == ["plain,maybe", "plain,member"]
