"""Every public result prints briefly, and shows as tables in a notebook."""

import dataclasses
import functools
import inspect
import shutil
import subprocess
import sys
import typing
from pathlib import Path
from xml.etree import ElementTree

import jax
import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax._display import _cells, brief
from tempgen_jax.data import Step
from tempgen_jax.stats._backtests.ranking import TableRanking

FIXTURES = Path(__file__).parent / "fixtures"
MARKUP = "<b>$a$ & b"
X = np.random.default_rng(0).normal(size=2000)
LOSSES = np.random.default_rng(1).uniform(size=(2, 2000)) * [[0.2], [0.4]]
SERIES = tg.Series(X.reshape(-1, 2), names=(MARKUP, "y"), origin=MARKUP)
CAVEATS = (tg.Caveat(f"{MARKUP} is odd. " * 30),)
WEIGHTS = {"params": {"kernel": np.ones((30, 40)), "bias": np.ones(40)}}
FINDING = tg.studies.Finding(MARKUP, tg.stats.mean([1, 2, 4]), expected="above")
SETTINGS = (tg.Process, Step, tg.Training, tg.Learner, Exception, str)


def fitted(loss=0.5):
    curve = {"step": np.arange(50), "train_loss": np.ones(50)}
    return tg.Fitted(WEIGHTS, loss, 900, 50, loss > 9, curve=curve, metrics={MARKUP: loss})


def backtest():
    rows = pd.MultiIndex.from_product([range(20), range(100)], names=["id", "time"])
    table = pd.DataFrame({MARKUP: LOSSES[0], "b": LOSSES[1]}, rows).reset_index()
    return tg.rank(table, horizon=1, id="id", time="time")


EXAMPLES = {
    tg.BetaEstimate: lambda: tg.estimate_beta(X, range(1, 200)),
    tg.Blocking: lambda: tg.blocking(tg.Mixing.exponential(rate=0.5), 10_000, window=1),
    tg.Bound: lambda: tg.certify(LOSSES[0], window=1, mixing=tg.Mixing.exponential(rate=0.5)),
    tg.Dependence: lambda: tg.dependence(tg.Series(X.cumsum(), names=MARKUP)),
    tg.Diagnosis: lambda: tg.diagnose(X.cumsum() % 9, tg.Naive()),
    tg.Fitted: fitted,
    tg.Forecaster: lambda: tg.load_forecaster(FIXTURES / "forecaster_format_1"),
    tg.Mixing: lambda: tg.Mixing.exponential(rate=0.5),
    tg.Monitor: lambda: tg.monitor(LOSSES[0], versus=LOSSES[1], horizon=1),
    tg.NoiseLevel: lambda: tg.noise_level(X[1:], jacobians=X[:-1]),
    tg.Norms: lambda: tg.Norms(*[X[:9]] * 3, *X[:6]),
    tg.OnlineFit: lambda: tg.OnlineFit(WEIGHTS, X, X, X[0], None, WEIGHTS, "best", 2, 1, 1),
    tg.Plan: lambda: tg.Plan(12, 12, 2, 2**20, "grouped", "2 CPU devices", 30.0),
    tg.Posterior: lambda: tg.Posterior(*[WEIGHTS] * 3, 1.0, 100, tg.TCN(), 1, ""),
    tg.Rademacher: lambda: tg.Rademacher(*X[:3], X, "l2", "exact supremum"),
    tg.Ranking: lambda: tg.rank({MARKUP: LOSSES[0], "b": LOSSES[1]}, horizon=1),
    TableRanking: backtest,
    tg.Results: lambda: tg.load(FIXTURES / "store_format_1"),
    tg.Series: lambda: dataclasses.replace(SERIES, warnings=CAVEATS),
    tg.Split: lambda: tg.split(SERIES),
    tg.Tuned: lambda: tg.tune(tg.AR1(), tg.Ridge(1), None, {"penalty": [0, 99], "n": 99}, 2),
    tg.stats.Estimate: lambda: tg.stats.mean(X),
    tg.stats.Line: lambda: tg.stats.line([1, 2, 3], LOSSES[:, :3]),
    tg.stats.PowerLaw: lambda: tg.power_law([1, 2, 3], LOSSES[:, :3]),
    tg.stats.Welch: lambda: tg.stats.welch(*LOSSES),
    tg.studies.Finding: lambda: FINDING,
    tg.studies.Outcome: lambda: tg.studies.Outcome(
        MARKUP, MARKUP, (FINDING,) * 40, CAVEATS, pd.DataFrame(), Path("report.html")
    ),
}


@functools.cache
def example(kind):
    return EXAMPLES[kind]()


def page(result):
    """Parsed strictly, so that a stray < or & is an error."""
    return ElementTree.fromstring(result._repr_html_())


def rows(result, table=-1):
    found = page(result).findall("table")[table]
    return [[cell.text or "" for cell in row] for row in found.iter("tr")]


def test_every_public_class_is_a_setting_or_has_an_example_here():
    spaces = (tg, tg.stats, tg.bounds, tg.studies)
    public = [getattr(space, name) for space in spaces for name in space.__all__]
    returned = [inspect.signature(x).return_annotation for x in public if inspect.isfunction(x)]
    returned += [inner for hint in returned for inner in typing.get_args(hint)]
    classes = {x for x in [*public, *returned] if isinstance(x, type)}
    ours = {x for x in classes if x.__module__.startswith("tempgen_jax")}
    models = {x for x in ours if x.__module__.startswith("tempgen_jax.models")}
    results = {x for x in ours - models if not issubclass(x, SETTINGS)}
    assert results | {TableRanking} == set(EXAMPLES)


@pytest.mark.parametrize("kind", EXAMPLES, ids=lambda kind: kind.__name__)
def test_a_result_is_brief_and_its_page_holds_only_our_tags(kind):
    result = example(kind)
    assert isinstance(result, kind)
    text = repr(result)
    assert len(text) < 1500 and text.count("\n") < 30 and "array(" not in text.lower()
    ours = {"div", "strong", "p", "table", "thead", "tbody", "tr", "th", "td", "ul", "li"}
    assert {element.tag for element in page(result).iter()} <= ours
    assert (MARKUP in text) == (MARKUP in "".join(page(result).itertext()))
    assert page(result).find("table") is not None or kind is tg.studies.Finding


def test_a_bound_keeps_its_claim_in_every_form():
    found = example(tg.Bound)
    assert repr(found).splitlines()[0] == str(found).splitlines()[0] == page(found).find("p").text
    assert [item.text for item in page(found).iter("li")] == list(found.assumptions)


def test_a_ranking_of_a_table_goes_by_the_public_name():
    assert page(example(TableRanking)).find("strong").text == "Ranking"


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([0.924, 1.40512, np.nan, 2e-7], ["0.924", "1.405", "nan", "2e-07"]),
        ([0.5, 0.36694, None], ["0.5000", "0.3669", ""]),
        ([1234.5678, 0.001234], ["1235", "0.001234"]),
        ([200.0, 2000.0], ["200", "2000"]),
    ],
)
def test_a_column_lines_up_its_decimal_points_if_its_values_are_alike(values, cells):
    assert _cells(values) == cells


def test_results_show_the_mean_of_each_setting():
    results = example(tg.Results)
    heading, *body = rows(results)
    axes = heading[: heading.index("seeds")]
    stored = pd.read_csv(FIXTURES / "store_format_1.csv").groupby(axes, sort=False)["test_loss"]
    shown = [float(row[heading.index("test_loss")]) for row in body]
    assert len(body) > 1 and shown == pytest.approx(stored.mean().tolist(), rel=1e-3)
    assert [row[0] for row in rows(results, 0)] == results._manifest["axes"]


def test_results_leave_out_and_count_what_diverged():
    results = tg.load(FIXTURES / "store_format_2")
    kept = results.table.loc[1, "test_loss"]
    results.table.loc[0, ["status", "test_loss"]] = "diverged", 1e30
    results.warnings = CAVEATS * 5
    shown = dict(zip(*rows(results), strict=True))
    assert (shown["seeds"], shown["diverged"], shown["test_loss"]) == ("1", "1", f"{kept:.4g}")
    assert "5 warnings" in repr(results) and len(page(results).findall("ul/li")) == 5


@pytest.mark.parametrize("store", sorted(p.name for p in FIXTURES.glob("store_*") if p.is_dir()))
def test_every_released_store_shows(store):
    results = tg.load(FIXTURES / store)
    heading, *body = rows(results)
    assert sum(int(row[heading.index("seeds")]) for row in body) == len(results.table)


def test_a_store_with_no_finished_trial_shows(tmp_path):
    shutil.copy(FIXTURES / "store_format_2/manifest.json", tmp_path)
    assert "0 trials" in repr(tg.load(tmp_path))


def test_fitted_shows_under_a_trace_and_with_batch_axes():
    seen = []

    def make(loss):
        seen.append(repr(fitted(loss)))
        return fitted(loss)

    losses = np.array([[1, 2, 3, 4], [5, 6, 7, np.nan]], np.float32)
    shown = dict(rows(jax.jit(jax.vmap(jax.vmap(make)))(losses)))
    assert "float32[]" in seen[0] and "1,240 weights in 2 arrays" in seen[0]
    assert (shown["batch"], shown["params"]) == ("2 x 4", "1,240 weights in 2 arrays")
    assert shown["train_loss"] == "float32[2, 4], mean 4, from 1 to 7, 1 not finite"
    assert (shown["n"], shown["diverged"]) == ("int32[2, 4], each 900", "bool[2, 4], 0 true")


@pytest.mark.parametrize("kind", [tg.Fitted, tg.OnlineFit, tg.Norms, tg.Rademacher])
def test_a_pytree_shows_whatever_its_leaves_are(kind):
    result = example(kind)
    for leaf in (np.shape, lambda _: None, lambda _: object(), lambda _: jax.random.key(0)):
        assert repr(jax.tree.map(leaf, result)).startswith(kind.__name__)
    assert "float32[]" in repr(jax.eval_shape(lambda x: x, result))


def test_an_array_that_was_given_up_shows_its_shape():
    array = jax.numpy.ones(3)
    array.delete()
    assert brief(array) == "float32[3]"


def test_a_series_shows_each_channel_and_what_was_set():
    values = [[1, np.nan], [np.nan, np.nan], [5, np.nan], [3, 7]]
    days = np.arange("2020-01-01", "2020-01-05", dtype="M8[D]").astype("M8[ns]")
    series = tg.Series(values, names=("a", "\x1b[2Jb"), times=days, stride=2)
    assert dict(rows(series, 0)) == {
        "rows": "4",
        "times": "2020-01-01 to 2020-01-04",
        "stride": "2",
    }
    assert rows(series)[1] == ["a", "1", "3", "1.633", "1", "5"]
    assert "\x1b" not in repr(series)
    assert repr(tg.Series(np.ones((600, 500)))).count("\n") < 20


def test_showing_imports_no_heavy_library():
    code = (
        "import sys, tempgen_jax as tg; x = tg.dependence([0, 1, 3, 2, 5]); repr(x); "
        "x._repr_html_(); assert not {'jax', 'matplotlib', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
