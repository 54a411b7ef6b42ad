import re

from rackwatch.controller.paging.dossier import ADMIN
from rackwatch.controller.store.labels import read_labels, read_verdicts
from rackwatch.controller.store.reading import reading


def stored(site):
    """Each label as its target, its kind and its span in minutes before the last one."""
    with reading(site.config) as conn:
        labels = read_labels(conn, now := site.minute.time)
    return sorted((a.target, a.kind, (now - a.start) // 60, (now - a.end) // 60) for a in labels)


def edit(admin, act, since, until, **fields):
    now = admin.site.minute.time
    times = {"start": now - 60 * since, "end": now - 60 * until}
    view = {"view_start": now - 7200, "view_end": now}
    return admin.submit("/nodes/c00003", act=act, **times, **view, **fields)


def clusters(admin):
    sections = admin.get("/patterns").text.split('aria-label="Cluster')[1:]
    return [re.findall(r'name="segment" value="(.+?)"', section) for section in sections]


def test_an_alert_is_labelled_in_the_name_that_was_typed(site, admin):
    assert admin.submit("/alerts/A0", act="false", name=" ").status_code == 400
    assert "Labelled a false alarm by on-call (web)" in admin.submit("/alerts/A0", act="false").text
    with reading(site.config) as conn:
        assert [(v.alert_id, v.kind) for v in read_verdicts(conn)] == [("A0", "healthy")]


def test_a_mark_replaces_only_what_it_covers(site, admin):
    assert "Labelled fan drop" in edit(admin, "mark", 90, 30, kind="fan_drop").text
    edit(admin, "mark", 40, 20, kind="healthy")
    edit(admin, "clear", 70, 60)
    assert stored(site) == [
        ("c00003", "fan_drop", 60, 40),
        ("c00003", "fan_drop", 90, 70),
        ("c00003", "healthy", 40, 20),
    ]


def test_clearing_one_node_keeps_the_label_of_the_others(site, admin):
    span = {"start": site.minute.time - 3600, "end": site.minute.time}
    site.api.call("label", ADMIN, {"verdict": "missed", "nodes": "c[00003-00005]"} | span)
    edit(admin, "clear", 100, 0)
    assert stored(site) == [("c[00004-00005]", "unexplained", 60, 0)]


def test_a_refused_mark_loses_nothing(site, admin):
    edit(admin, "mark", 90, 30, kind="fan_drop")
    for since, until, kind in ((30, 90, "healthy"), (60, -60, "healthy"), (60, 50, "pattern:x")):
        assert edit(admin, "mark", since, until, kind=kind).status_code == 400
    assert stored(site) == [("c00003", "fan_drop", 90, 30)]


def test_segments_move_to_a_new_cluster_and_back(site, admin):
    before = clusters(admin)
    moved = [before[0][-1], before[1][-1]]
    admin.submit("/patterns", segment=moved, to="new")
    assert any(set(moved) <= set(members) for members in clusters(admin))
    assert len({kind for _, kind, _, _ in stored(site)}) == 1
    admin.submit("/patterns", segment=moved, to="release")
    assert (stored(site), clusters(admin)) == ([], before)
