"""Both scores, on examples worked by hand. Times are in minutes."""

import pytest

from rackwatch.core.alerts import Alert, Kind, Label, Tier
from rackwatch.models.minute import Fleet
from rackwatch.models.scoring import Score, evaluate

FLEET = Fleet(tuple("abcdef"), ("r1",) * 4 + ("r2",) * 2, ("",) * 6, (0,) * 6)
RIGHT, WRONG, UNCOUNTED = Score(1, 0, 0), Score(0, 1, 1), Score(0, 0, 1)


def page(minute, nodes="a", end=None, tier=Tier.CONFIRMED, kind=Kind.FAN_DROP):
    return Alert(
        id=f"{minute} {nodes}",
        tier=tier,
        kind=kind,
        scope="node",
        nodes=tuple(nodes),
        start=60 * minute,
        raised_at=60 * minute,
        end=end and 60 * end,
        probability=1,
        summary="",
        action="",
    )


def event(start=100, end=200, scope="node", target="a", kind="fan_drop"):
    return Label(60 * start, 60 * end, scope, target, kind)


@pytest.mark.parametrize(
    ("alert", "strict", "paper"),
    [
        (page(100), RIGHT, RIGHT),
        (page(230), RIGHT, RIGHT),
        (page(231), WRONG, WRONG),
        (page(99), WRONG, RIGHT),
        (page(10, end=40), WRONG, RIGHT),
        (page(10, end=39), WRONG, WRONG),
        (page(110, "b"), WRONG, WRONG),
        (page(110, "ab"), RIGHT, RIGHT),
        (page(110, "abc"), WRONG, RIGHT),
        (page(110, ""), WRONG, WRONG),
        (page(110, tier=Tier.CANDIDATE), UNCOUNTED, UNCOUNTED),
    ],
)
def test_one_page_against_one_event(alert, strict, paper):
    result = evaluate([alert], [event()], FLEET)
    assert (result.strict, result.paper) == (strict, paper)


@pytest.mark.parametrize(
    ("scope", "target", "enough"), [("rack", "r1", "ab"), ("cluster", "", "abe")]
)
def test_a_wide_event_needs_half_its_nodes(scope, target, enough):
    events = [event(scope=scope, target=target)]
    assert evaluate([page(110, enough)], events, FLEET).strict == RIGHT
    assert evaluate([page(110, enough[1:])], events, FLEET).strict == WRONG


def test_a_second_page_is_false_only_on_the_strict_score():
    result = evaluate([page(120), page(110)], [event()], FLEET)
    assert (result.strict, result.paper) == (Score(1, 1, 0), Score(2, 0, 0))
    assert result.median_delay_min() == 10


def test_one_endless_alert_is_perfect_only_by_the_papers_rule():
    result = evaluate([page(1, "abcdef")], [event(), event(500, 600, target="e")], FLEET)
    assert (result.paper.f1, result.strict.f1) == (1, 0)


def test_a_page_is_left_out_only_if_all_its_nodes_are_unsure():
    spans = [event(kind="unsure"), event(target="b", kind="unsure")]
    assert evaluate([page(230, "ab")], spans, FLEET).strict == Score(0, 0, 0)
    assert evaluate([page(231), page(99), page(150, "ac")], spans, FLEET).strict == Score(0, 3, 0)


def test_a_span_labelled_healthy_is_no_event():
    assert evaluate([page(110)], [event(kind="healthy")], FLEET).strict == Score(0, 1, 0)


def test_what_precedes_since_is_left_out():
    result = evaluate([page(110), page(510)], [event(), event(500, 600)], FLEET, since=60 * 300)
    assert (result.strict, result.paper) == (RIGHT, RIGHT)


def test_the_order_of_labels_does_not_matter():
    events = [event(100, 200), event(150, 400)]
    for labels in (events, events[::-1]):
        assert evaluate([page(160), page(300)], labels, FLEET).strict == Score(2, 0, 0)


def test_the_figures_of_a_mixed_example():
    events = [event(target=node) for node in "abc"] + [event(target="d", kind="memory_leak")]
    pages = [
        page(104, "a", tier=Tier.CRITICAL),
        page(110, "b", kind=Kind.OVERHEAT),
        page(190, "d", kind=Kind.MEMORY_LEAK),
        page(110, "e", tier=Tier.CRITICAL),
        page(110, "f"),
    ]
    result = evaluate(pages, events, FLEET)
    assert (result.strict.precision, result.strict.recall, result.strict.f1) == (0.6, 0.75, 2 / 3)
    assert (result.critical_precision, result.median_delay_min()) == (0.5, 7)
    assert (result.kind_right(), result.kind_right("fan_drop")) == (pytest.approx(2 / 3), 0.5)
