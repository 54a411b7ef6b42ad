"""Alert changes go in at set minutes, and the lines that come out are checked."""

import pytest
from msgspec import structs
from sqlite_utils import Database
from support.paging import START, SteppedClock, alert, make_config
from support.rsyslog import parse_fields

from rackwatch.controller.api import Caller
from rackwatch.controller.paging import acks, pager
from rackwatch.controller.store import alerts as stored
from rackwatch.core.alerts import AlertChange, Event, Kind, Tier
from rackwatch.core.errors import InputError

RACK = tuple(f"c{n:02}" for n in range(1, 17))
INCIDENT = alert("inc", kind=Kind.RACK_COMMON_MODE, scope="rack", nodes=RACK)
FAN = alert("fan")


class Desk:
    """Every step uses a new Pager, as after a restart."""

    def __init__(self, **settings):
        self.clock = SteppedClock()
        self.config = make_config(self.clock, **{"heartbeat_minutes": 0} | settings)
        self.db = Database(memory=True)
        pager.create_tables(self.db)
        stored.create_tables(self.db)
        self._seen = 0

    def minute(self, **events):
        self.clock.advance(60)
        changes = [
            AlertChange(Event(event), one)
            for event, alerts in events.items()
            for one in (alerts if isinstance(alerts, list) else [alerts])
        ]
        stored.save_alerts(self.db, [change.alert for change in changes])
        pager.Pager(self.config, self.db).record(int(self.clock.now()), changes)
        return self.news()

    def wait(self, minutes):
        """The lines of those minutes, by how many had passed."""
        return {n: lines for n in range(1, minutes + 1) if (lines := self.minute())}

    def ask(self, name, **arguments):
        return pager.Pager(self.config, self.db).requests()[name](Caller("ann", True), arguments)

    def news(self):
        rows = list(self.db["outbox"].rows_where("id > ?", [self._seen]))
        self._seen += len(rows)
        self.fields = [parse_fields(row["text"]) for row in rows]
        return [f"{row['severity']} {row['event']} {row['alert_id']}" for row in rows]


def but(base, **changes):
    return structs.replace(base, **changes)


def over(base):
    return but(base, end=START + 600)


def test_a_line_on_open_on_escalation_and_on_recovery_and_no_other():
    desk = Desk()
    assert desk.minute(opened=but(FAN, tier=Tier.CANDIDATE)) == []
    assert desk.minute(escalated=FAN) == ["crit opened fan"]
    assert list(desk.fields[0])[:2] == ["tier", "id"]
    assert desk.minute(updated=but(FAN, summary="Slower still.")) == []
    assert desk.minute(opened=FAN) == []
    assert desk.wait(90) == {}
    assert desk.minute(escalated=but(FAN, tier=Tier.CRITICAL)) == ["crit escalated fan"]
    assert desk.minute(recovered=over(FAN)) == ["notice recovered fan"]


def test_a_candidate_is_never_sent():
    desk, candidate = Desk(), but(INCIDENT, tier=Tier.CANDIDATE)
    assert desk.minute(opened=candidate) + desk.minute(worsened=candidate) == []
    assert desk.minute(recovered=over(candidate)) == []


@pytest.mark.parametrize(
    ("changes", "routes", "severity"),
    [
        ({"kind": Kind.IDLE_POWER, "tier": Tier.CRITICAL}, {}, "warning"),
        ({"kind": Kind.THERMAL_DRIFT}, {}, "warning"),
        ({"kind": Kind.THERMAL_DRIFT, "hard_limit": True}, {}, "crit"),
        ({"kind": Kind.MONITORING, "check": "blind:agent:r01"}, {}, "crit"),
        ({"kind": Kind.MONITORING, "check": "blind:training"}, {}, "warning"),
        ({"kind": Kind.SENSOR_DROPOUT}, {}, "warning"),
        ({"kind": Kind.SENSOR_DROPOUT, "scope": "rack"}, {}, "crit"),
        ({"kind": Kind.IDLE_POWER}, {Kind.IDLE_POWER: "alert"}, "alert"),
        ({}, {Kind.FAN_DROP: {"CONFIRMED": "warning"}}, "warning"),
        ({"tier": Tier.CRITICAL}, {Kind.FAN_DROP: {"CONFIRMED": "warning"}}, "crit"),
    ],
)
def test_routes(changes, routes, severity):
    assert Desk(routes=routes).minute(opened=but(FAN, **changes)) == [f"{severity} opened fan"]


def test_what_never_paged_sends_the_pager_no_all_clear():
    desk, idle = Desk(), but(FAN, kind=Kind.IDLE_POWER)
    desk.minute(opened=idle)
    assert desk.minute(recovered=over(idle)) == ["info recovered fan"]


def test_a_new_diagnosis_that_cannot_wait_pages_once():
    desk = Desk()
    desk.minute(opened=but(FAN, kind=Kind.UNEXPLAINED))
    assert desk.minute(updated=FAN) == ["crit escalated fan"]
    assert desk.minute(updated=but(FAN, kind=Kind.UNEXPLAINED)) + desk.minute(updated=FAN) == []


def test_an_incident_takes_in_its_members():
    desk = Desk()
    desk.minute(opened=FAN)
    member, late = but(FAN, parent="inc"), alert("late", parent="inc")
    lines = desk.minute(updated=member, opened=[late, INCIDENT])
    assert lines == ["crit opened inc", "notice merged fan"]
    assert desk.minute(escalated=but(member, tier=Tier.CRITICAL)) == []
    assert desk.minute(recovered=[over(member), over(late)]) == ["notice recovered fan"]


def test_a_member_that_outlasts_its_incident_is_announced():
    desk = Desk()
    desk.minute(opened=[INCIDENT, but(FAN, parent="inc")])
    assert desk.minute(recovered=over(INCIDENT)) == ["crit opened fan", "notice recovered inc"]


def test_an_incident_that_can_wait_does_not_hide_a_member_that_cannot():
    group = but(INCIDENT, kind=Kind.FLEET_OUTLIER, scope="group")
    lines = Desk().minute(opened=[group, but(FAN, parent="inc")])
    assert lines == ["crit opened fan", "warning opened inc"]


def test_an_incident_pages_again_until_acknowledged_and_when_it_worsens():
    desk = Desk()
    desk.minute(opened=INCIDENT)
    assert desk.wait(100) == {30: ["crit reminder inc"], 90: ["crit reminder inc"]}
    desk.ask("ack", id="inc", note="on my way")
    assert desk.news() == ["notice acknowledged inc"]
    assert (desk.fields[0]["by"], desk.fields[0]["note"]) == ("ann", "on my way")
    assert desk.wait(130) == {}
    assert desk.minute(worsened=INCIDENT) == ["crit worsened inc"]
    assert acks.holding(desk.db.conn) == {}
    assert desk.wait(30) == {30: ["crit reminder inc"]}


def test_a_recovered_alert_cannot_be_acknowledged():
    desk = Desk()
    desk.minute(recovered=over(FAN))
    with pytest.raises(InputError, match="recovered"):
        desk.ask("ack", id="fan")


def test_past_the_cap_one_digest_goes_out_and_the_room_still_gets_through():
    desk = Desk(max_pages=2, remind_minutes=0)
    storm = [alert(f"a{n}", nodes=(node,)) for n, node in enumerate(RACK)]
    lines = desk.minute(opened=[*storm[:9], but(storm[9], hard_limit=True)])
    pages = [line.split("-")[0] for line in lines if not line.startswith("warning")]
    assert pages == ["crit opened a9", "crit opened a0", "crit digest digest"]
    assert desk.fields[2]["nodes"] == "c[02-09]"
    assert desk.minute(opened=storm[10:12]) == ["warning opened a10", "warning opened a11"]
    assert desk.minute(opened=but(INCIDENT, scope="cluster")) == ["crit opened inc"]
    assert desk.minute(recovered=over(storm[10])) == ["info recovered a10"]
    assert list(desk.wait(12)) == [12]
    assert desk.fields[0]["nodes"] == "c12"
    assert desk.wait(30) == {}


def test_a_silence_holds_a_page_until_it_expires():
    desk = Desk()
    desk.ask("silence", nodes="c[01-02]", length_s=600)
    assert desk.minute(opened=FAN) == ["info opened fan"]
    assert desk.fields[0]["silence"] == "1"
    assert desk.wait(20) == {9: ["crit opened fan"]}


def test_a_silence_ended_early_lets_the_page_out():
    desk = Desk()
    silence = desk.ask("silence", kind="fan_drop", length_s=6000)
    desk.minute(opened=FAN)
    desk.ask("unsilence", id=silence.id)
    assert desk.minute() == ["crit opened fan"]
    assert desk.db["silences"].get(1)["ended_by"] == "ann"


@pytest.mark.parametrize(
    ("silence", "raised", "severity"),
    [
        ({"nodes": "c02"}, FAN, "crit"),
        ({"kind": "overheat"}, FAN, "crit"),
        ({"nodes": "c01"}, INCIDENT, "crit"),
        ({"nodes": "c01"}, but(FAN, kind=Kind.MONITORING, nodes=()), "crit"),
        ({"nodes": "c01"}, but(FAN, hard_limit=True), "crit"),
        ({"nodes": "c01", "hard_limits": True}, but(FAN, hard_limit=True), "info"),
        ({}, INCIDENT, "info"),
    ],
)
def test_what_a_silence_covers(silence, raised, severity):
    desk = Desk()
    desk.ask("silence", length_s=600, **silence)
    assert desk.minute(opened=raised) == [f"{severity} opened {raised.id}"]


def test_a_silenced_incident_does_not_hide_a_hard_limit():
    desk = Desk()
    desk.ask("silence", length_s=600)
    lines = desk.minute(opened=[INCIDENT, but(FAN, parent="inc", hard_limit=True)])
    assert lines == ["crit opened fan", "info opened inc"]


def test_the_all_clear_goes_out_under_a_silence():
    desk = Desk()
    desk.minute(opened=FAN)
    desk.ask("silence", length_s=600)
    assert desk.minute(recovered=over(FAN)) == ["notice recovered fan"]


@pytest.mark.parametrize(
    "wrong", [{"length_s": 0}, {"length_s": 31 * 86400}, {"nodes": "c1"}, {"nodes": " "}]
)
def test_a_wrong_silence_is_refused(wrong):
    desk = Desk()
    with pytest.raises(InputError):
        desk.ask("silence", **{"length_s": 60} | wrong)
    assert desk.db["silences"].count == 0


def test_observe_only_pages_nobody_and_says_what_would_have():
    desk = Desk(observe_only=True)
    assert desk.minute(opened=FAN) == ["info opened fan"]
    assert desk.fields[0]["observed"] == "crit"
    assert desk.minute(recovered=over(FAN)) == ["info recovered fan"]


def test_leaving_observe_only_pages_what_is_still_open():
    desk = Desk(observe_only=True)
    desk.minute(opened=FAN)
    assert desk.wait(20) == {}
    desk.config.paging.observe_only = False
    assert desk.wait(20) == {1: ["crit opened fan"]}


def test_heartbeats_keep_their_period_even_after_the_clock_ran_ahead():
    desk = Desk(heartbeat_minutes=5)
    assert list(desk.wait(12)) == [1, 6, 11]
    desk.clock.advance(-86400)
    assert desk.minute() == ["notice heartbeat None"]


def test_a_minute_that_is_rolled_back_pages_when_it_is_scored_again():
    desk = Desk()
    with pytest.raises(OSError), desk.db.atomic():
        pager.Pager(desk.config, desk.db).record(START, [AlertChange(Event.OPENED, FAN)])
        raise OSError("disk full")
    assert desk.news() == []
    assert desk.minute(opened=FAN) == ["crit opened fan"]
