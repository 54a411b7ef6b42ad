"""Who is told what, by syslog, mail and `rackwatch job`."""

import email
import email.policy
import json
import socketserver
import threading

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec import convert
from msgspec.structs import replace
from support.site import emulated_site
from support.slurm_rig import T0, Rig, make_alert

from rackwatch.cli.main import main
from rackwatch.controller.api import Caller
from rackwatch.controller.jobs.report import JobReport
from rackwatch.controller.paging.dossier import listing
from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.controller.store.telemetry import save_minute
from rackwatch.core.alerts import JobShare, Kind, Tier
from rackwatch.core.config.slurm import MailConfig
from rackwatch.core.errors import InputError
from rackwatch.core.jobs import Job, NodeState
from rackwatch.core.wire import RackMinute
from rackwatch.lab.fake_slurm import FakeSlurm


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig


@pytest.fixture
def relay():
    class Smtp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                verb = line[:4].upper()
                if verb == b"DATA":
                    self.wfile.write(b"354 go on\r\n")
                    body = b"".join(iter(self.rfile.readline, b".\r\n"))
                    server.mails.append(email.message_from_bytes(body, policy=email.policy.default))
                code = server.on_recipient if verb == b"RCPT" else 221 if verb == b"QUIT" else 250
                self.wfile.write(b"%d so\r\n" % code)

    with socketserver.TCPServer(("127.0.0.1", 0), Smtp) as server:
        server.mails, server.on_recipient = [], 250
        address = {"host": "127.0.0.1", "port": server.server_address[1]}
        server.settings = MailConfig(
            sender="hpc@example.org", domain="example.org", batch_minutes=2, **address
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def run_with(rig, *alerts):
    """The jobs started so far run through these alerts, and end."""
    rig.minute(*alerts)
    rig.wait(30)
    for job_id in list(rig.slurm.jobs):
        rig.slurm.end(job_id)
    rig.minute()


def notes(rig):
    texts = rig.rows("SELECT job_id, text FROM job_notes")
    return {job_id: " ".join(text.split()) for job_id, text in texts}


def mails_settled(rig):
    rig.until(lambda: not rig.context._postman._sending)


def test_an_owner_is_told_once_and_a_healthy_job_gets_nothing(rig):
    rig.slurm.start(1, "node[01-02]")
    rig.slurm.start(2, "node03", user="bob")
    run_with(rig, make_alert(start=T0 + 20))
    rig.restart()
    rig.minute()
    (line,) = rig.lines
    assert line.startswith("Note to alice on job 1: node01, 2027-01-15T08:00:20Z to ")
    assert list(notes(rig)) == ["1"]
    for fact in ("node01", "08:01:30Z", "900 rpm", "the hardware", "run it again", "job 1"):
        assert fact in line
        assert fact in notes(rig)["1"]


@pytest.mark.parametrize(
    "change",
    [
        {"tier": Tier.CANDIDATE},
        {"kind": Kind.MONITORING},
        {"kind": Kind.IDLE_POWER},
        {"kind": Kind.STUCK_SENSOR, "start": T0 - 600, "raised_at": T0 - 500},
        {"start": T0 - 600, "raised_at": T0 - 500, "end": T0},
        {"start": T0 + 100},
        {"kind": Kind.MEMORY_LEAK, "start": T0 - 600, "raised_at": T0 - 500},
    ],
)
def test_an_alert_that_did_not_touch_the_job_makes_no_note(rig, change):
    rig.slurm.start(1, "node01")
    run_with(rig, make_alert(**change))
    assert not rig.lines


@pytest.mark.parametrize("kind", sorted(set(Kind) - {Kind.MONITORING, Kind.IDLE_POWER}))
def test_every_kind_of_fault_under_a_job_makes_a_note(rig, kind):
    rig.slurm.start(1, "node01")
    run_with(rig, make_alert(kind=kind))
    assert list(notes(rig)) == ["1"]
    if "sensor" in kind:
        assert "not like anything in your job" in notes(rig)["1"]


def test_a_search_by_job_finds_what_its_report_lists_for_its_owner_alone(rig):
    rig.slurm.start(12, "node01", alias="9_3")
    run_with(rig, make_alert(), make_alert("elsewhere", nodes=("node02",)))

    def found(job_id, user, **more):
        wanted, caller = AlertFilter(job_id=job_id, **more), Caller(user, is_admin=user == "root")
        return [row.alert.id for row in listing(rig.db.conn, wanted, T0, None, caller)]

    assert found("12", "root") == found("9_3", "alice") == found("9", "alice") == ["a1"]
    assert found("12", "bob") == found("12", "root", kinds=[Kind.OVERHEAT]) == []


def test_on_a_shared_node_neither_note_shows_the_other_job(rig):
    rig.slurm.start(7771, "node01", name="leaky")
    rig.slurm.start(7772, "node01", name="tidy", user="bob")
    shares = (JobShare("7771", "alice", 0.9), JobShare("7772", "bob", 0.1))
    run_with(rig, make_alert(kind=Kind.MEMORY_LEAK, jobs=shares))
    assert "something in the job" in notes(rig)["7771"]
    assert "other work" in notes(rig)["7772"]
    ask = rig.context.requests()["job"]
    told_bob = notes(rig)["7772"] + repr(ask(Caller("bob", False), {"job_id": "7772"}))
    assert not any(secret in told_bob for secret in ("7771", "alice", "leaky"))
    with pytest.raises(InputError, match="no job '7771' of yours"):
        ask(Caller("bob", False), {"job_id": "7771"})
    assert ask(Caller("root", True), {"job_id": "7771"})[0].shared


def test_an_incident_stands_for_its_members_and_names_only_the_jobs_nodes(rig):
    rig.slurm.start(1, "node01")
    incident = make_alert("big", kind=Kind.RACK_COMMON_MODE, nodes=("node01", "node04"))
    run_with(rig, incident, make_alert("member", parent="big"))
    assert "alert big" in notes(rig)["1"]
    assert not any(word in notes(rig)["1"] for word in ("member", "node04"))


def test_mail_is_batched_by_user(tmp_path, relay):
    with Rig(tmp_path, mail=relay.settings) as rig:
        for job_id in range(1, 14):
            rig.slurm.start(job_id, "node01", name="x\r\nBcc: eve@example.org é")
        rig.slurm.start(99, "node01", user="bob")
        run_with(rig, make_alert())
        mails_settled(rig)
        assert not relay.mails
        for _ in range(4):
            rig.minute()
            mails_settled(rig)
    alice, bob = sorted(relay.mails, key=lambda mail: mail["To"])
    assert (alice["To"], bob["To"]) == ("alice@example.org", "bob@example.org")
    assert "13 of your jobs" in alice["Subject"]
    assert "same for: 11, 12, 13" in alice.get_content()
    assert "\nBcc" not in alice.get_content()
    assert "job 99" in bob.get_content()
    assert "job 99" not in alice.get_content()


@pytest.mark.parametrize(("refusal", "delivered"), [(451, 1), (550, 0)])
def test_only_a_passing_refusal_is_tried_again(tmp_path, relay, refusal, delivered):
    with Rig(tmp_path, mail=relay.settings) as rig:
        rig.slurm.start(1, "node01")
        run_with(rig, make_alert())
        for minute in range(12):
            relay.on_recipient = refusal if minute < 3 else 250
            rig.minute()
            mails_settled(rig)
    assert len(relay.mails) == delivered


def test_observing_mails_nobody(tmp_path, relay):
    with Rig(tmp_path, mail=relay.settings, observe_only=True) as rig:
        rig.slurm.start(1, "node01")
        run_with(rig, make_alert())
        assert rig.rows("SELECT awaits_mail FROM job_notes") == [(0,)]


def test_the_job_report(rig, tmp_path):
    rig.wait(30)
    rig.slurm.start(5, "node[01-04]", name="red\x1b[31m", alias="3_1")
    rig.slurm.start(30, "node04", alias="30_1", states=["FAILED"], end=T0 + 30)
    means = np.array([[600, 60], [600, 61], [900, 88], [np.nan, np.nan]], "<f4")
    layout = {"nodes": tuple(f"node0{n}" for n in "1234"), "signals": ("power_w", "cpu1_temp_c")}
    for _ in range(11):
        rig.minute(make_alert(nodes=("node03",)))
        sent = RackMinute(rack="r01", time=rig.clock.time, statistics=means.tobytes() * 4, **layout)
        save_minute(rig.db, sent, late=False)
    rig.slurm.change(5, states=["COMPLETED"], end=T0 + 630)
    rig.restart()
    rig.minute()
    config = tmp_path / "c.yaml"
    config.write_text(
        "state_dir: state\nracks: {r01: {nodes: 'node[01-04]', bmc: 'https://{node}'}}"
    )

    def job(*words):
        return CliRunner().invoke(main, ["job", "--config", str(config), *words])

    report = json.loads(job("3", "--json").stdout)
    assert (report["energy_kwh"], report["measured_share"]) == (0.35, 0.75)  # 2,100 W for 10 min
    assert (report["end"], report["findings"][0]["nodes"]) == ("2027-01-15T08:10:30Z", ["node03"])
    text = job("3_1").stdout
    assert text == job("5").stdout
    assert "red\\x1b[31m" in text
    assert ["node03", "900", "W", "+300", "W", "88", "C"] in [
        line.split() for line in text.split("\n")
    ]
    assert job("4").exit_code == job("\udcff").exit_code == 2


def test_a_real_controller_logs_the_note_and_reports_the_job(tmp_path):
    jobs, states = [], {"c01": NodeState.IN_SERVICE, "c02": NodeState.IN_SERVICE}
    with (
        FakeSlurm(tmp_path / "s", lambda: (list(jobs), states, {})) as slurm,
        emulated_site(tmp_path, slurm={"source": "rest", "url": slurm.url}) as site,
    ):
        site.start_controller()
        jobs.append(Job("7", "alice", "sim", ("c01",), 4, int(site.config.clock.now())))
        site.readings["c01"]["cpu1_temp_c"] = 105
        site.start_agent("r01")
        site.wait_for(lambda: site.alerts(job_id="7"))
        jobs[0] = replace(jobs[0], end=int(site.config.clock.now()))
        site.syslog.settimeout(120)
        while b"Note to alice on job 7: c01" not in site.syslog.recv(2048):
            pass
        (report,) = convert(site.ask("job", job_id="7"), list[JobReport])
    assert report.energy_kwh > 0
    assert [finding.cause for finding in report.findings] == ["hardware"]
