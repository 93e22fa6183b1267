import io

import matplotlib
import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg

NOISE = np.random.default_rng(0).normal(size=100_000)


def drawn(ax, label):
    return next(item for item in [*ax.lines, *ax.collections] if label in item.get_label())


def test_a_long_series_keeps_its_spikes_and_gaps_in_few_points():
    values = NOISE.copy()
    values[[12_345, 99_999, 50_001]] = 40, -30, np.nan
    ax = tg.plot.series(tg.Series(values, rate=100))
    points = np.vstack([path.vertices for path in ax.collections[0].get_paths()])
    assert len(points) < 3000
    assert points[points[:, 1].argmax()] == pytest.approx([123.45, 40], abs=1)
    assert points[:, 1].min() == -30
    assert [mark[0, 0] for mark in drawn(ax, "missing").get_segments()] == [500]
    assert ax.get_xlabel() == "time (s)"


def test_a_value_between_gaps_gets_a_dot():
    line = tg.plot.series([1, 2, np.nan, 4, np.nan]).lines[0]
    assert line.get_markevery().tolist() == [False, False, False, True, False]


def test_preprocessing_is_applied():
    ax = tg.plot.series(tg.Series([1, 4, 9, 16, 25], preprocess="difference"))
    assert ax.lines[0].get_ydata()[-3:].tolist() == [5, 7, 9]


def test_white_noise_has_the_textbook_band():
    ax = tg.plot.autocorrelation(NOISE)
    x = NOISE - NOISE.mean()
    assert ax.lines[0].get_ydata()[3] == pytest.approx(x[3:] @ x[:-3] / (x @ x))
    band = drawn(ax, "noise band").get_paths()[0].vertices[:, 1]
    assert np.abs(band) == pytest.approx(1.96 / np.sqrt(x.size), rel=0.01)


def test_a_slow_cycle_is_in_view_and_marked():
    ax = tg.plot.autocorrelation(0.01 * NOISE + (np.arange(NOISE.size) % 300 == 0))
    assert drawn(ax, "cycle of 300 rows").get_xdata()[0] == 300
    assert 900 < ax.lines[0].get_xdata()[-1] < 1500


@pytest.mark.parametrize("plot", [tg.plot.series, tg.plot.autocorrelation])
def test_names_stay_text(plot):
    table = pd.DataFrame(NOISE[:400].reshape(-1, 4), columns=["=1+1", "<script>", "$x^$", "_a"])
    ax, page = tg.plot.figure(), io.StringIO()
    assert plot(table, ax) is ax
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(page, format="svg")
    for text in ">=1+1<", ">&lt;script&gt;<", ">$x^$<", "_a<":
        assert text in page.getvalue()


def test_the_row_between_records_is_not_marked_as_missing():
    panel = np.random.default_rng(0).normal(size=(3, 50, 1))
    assert not tg.plot.series(tg.Series(panel)).collections
    panel[1, 7] = np.nan
    (marks,) = tg.plot.series(tg.Series(panel)).collections
    assert [mark[0, 0] for mark in marks.get_segments()] == [57]
