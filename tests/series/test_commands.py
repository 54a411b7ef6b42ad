import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support import needs
from support.panels import START, loaded

from rackwatch.cli.main import main
from rackwatch.lab.series.comparison import find_series, measure
from rackwatch.lab.series.table import lay_out, read_rows


def table(steps=400, nodes=1):
    frame = pd.DataFrame(loaded(steps, nodes).reshape(-1, 4), columns=list("abcd")).round(3)
    frame.insert(0, "time", START + 300 * np.arange(steps).repeat(nodes))
    if nodes > 1:
        frame["node"] = np.tile([f"c{n}" for n in range(nodes)], steps)
    return frame


@pytest.fixture
def run(tmp_path):
    def run(train, test, *options, **dialect):
        paths = tmp_path / "one.train.csv", tmp_path / "one.test.csv"
        for frame, path in zip((train, test), paths, strict=True):
            frame.to_csv(path, index=False, **dialect)
        return CliRunner().invoke(main, ["score", *map(str, paths), *options])

    return run


@pytest.fixture
def scores(run):
    def scores(*arguments, **dialect):
        result = run(*arguments, **dialect)
        assert result.exit_code == 0, (result.output, result.exception)
        return pd.read_csv(io.StringIO(result.stdout))

    return scores


def test_a_row_for_each_row_with_the_fault_on_top(scores):
    rows = table()
    rows.loc[350, "b"] += 30
    rows.loc[310, list("abcd")] = np.nan
    found = scores(rows[:300], rows[300:], "--alarms")
    assert list(found) == ["time", "score", "alarm"]
    assert found["time"][0] == "2026-01-02T01:00:00Z"
    assert (len(found), found["score"].idxmax(), found["score"][10]) == (100, 50, 0)
    assert found["alarm"][50] == 1


def test_rows_come_back_in_the_files_order_with_their_node(scores):
    rows = table(nodes=3)
    tidy = scores(rows[:900], rows[900:])
    order = np.random.default_rng(0).permutation(300)
    shuffled = scores(rows[:900][::-1], rows[900:].iloc[order, ::-1])
    pd.testing.assert_frame_equal(shuffled, tidy.iloc[order].reset_index(drop=True))
    assert list(tidy) == ["time", "score", "node"]


def test_labels_and_notes_are_not_signals(scores):
    rows = table()
    marked = rows.assign(label=(rows.index % 9 == 0).astype(int), note="fine", empty=np.nan)
    plain = scores(rows[:300], rows[300:])
    assert scores(marked[:300], marked[300:], sep=";", decimal=",").equals(plain)
    assert not scores(marked[:300], marked[300:], "--skip-labelled").equals(plain)


def test_later_rows_change_no_score_even_at_irregular_times(scores):
    rows = table()
    rows["time"] += np.random.default_rng(0).integers(-149, 149, 400)
    whole = scores(rows[:300], rows[300:])["score"]
    for cut in (301, 337, 338, 339):
        np.testing.assert_allclose(
            scores(rows[:300], rows[300:cut])["score"], whole[: cut - 300], 1e-4
        )


def test_a_repeated_row_and_a_stray_date_disturb_nothing(scores):
    rows = table()
    strays = rows[300:302].assign(time=[rows["time"][300], 4_000_000_000])
    found = scores(rows[:300], pd.concat([rows[300:], strays]))["score"]
    np.testing.assert_allclose(found[:100], scores(rows[:300], rows[300:])["score"], 1e-4)
    assert found[100] == found[0]


def test_context_columns_reach_the_panel(tmp_path):
    (tmp_path / "t.csv").write_text(
        "time,node,rack,job_id,x\n1700000000,a,r1,7,1\n1700000000,b,r2,7,2\n"
        "1700000015,b,r2,,3\n1700000030,a,r1,8,4\n1700000030,b,r2,8,5\n"
    )
    ((panel, *_),) = lay_out(read_rows(tmp_path / "t.csv"), 15)
    assert (panel.signals, panel.racks, panel.end) == (("x",), ("r1", "r2"), 1700000030)
    assert panel.jobs.tolist() == [[1, 1], [1, -1], [2, 2]]
    np.testing.assert_equal(panel.values[..., 0], [[1, 2], [np.nan, 3], [4, 5]])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop(columns="time"), (), "time"),
        (lambda rows: rows[:0], (), "holds no readings"),
        (lambda rows: rows.assign(a="12 W"), (), "column a: '12 W' is not a plain number"),
        (
            lambda rows: rows.assign(time=rows["time"].mask(rows.index == 2)),
            (),
            "row 3 has no time",
        ),
        (lambda rows: rows.assign(time=START + 60 * rows.index), (), "a row every 60 s"),
        (lambda rows: rows.set_axis(["time", *"wxyz"], axis=1), (), "none of the signals"),
        (lambda rows: rows, ("--detector", "best"), "use cloudens, "),
        (lambda rows: rows, ("--set", "k=1"), "it takes none"),
        (lambda rows: rows, ("--detector", "cloudens", "--set", "fill=x"), "fill"),
        (lambda rows: rows, ("--skip-labelled",), "no label column"),
    ],
)
def test_bad_input_gets_a_message(run, change, options, message):
    result = run(table(50), change(table(50)), *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_compare_prints_a_row_for_each_detector(run, tmp_path):
    rows = table().assign(label=0)
    rows.loc[350:355, "b"] += 30
    rows.loc[350:355, "label"] = 1
    run(rows[:300], rows[300:])
    arguments = ["compare", str(tmp_path), "--detector", "pca", "--detector", "ensemble"]
    lines = CliRunner().invoke(main, arguments).stdout.splitlines()
    assert [cell.strip() for cell in lines[4].split("|")[1:4]] == ["pca", "1.000", "1.000"]
    assert lines[5].startswith("| ensemble")

    (tmp_path / "one.test.csv").unlink()
    assert CliRunner().invoke(main, arguments).exit_code == 2
    assert "| ensemble" in CliRunner().invoke(main, [*arguments, "--injected"]).stdout


def test_the_ensemble_beats_pca_on_real_servers():
    (series,) = find_series(needs.data("series/asd"), injected=False, seed=0).values()
    pca, ensemble = (measure(name, series, seed=0) for name in ("pca", "ensemble"))
    assert (pca.auroc, pca.average_precision) == pytest.approx((0.649, 0.204), abs=0.001)
    assert ensemble.average_precision >= 1.5 * pca.average_precision
