"""Several records in a sweep: where they are cut, how they are scaled, and what a result says."""

import dataclasses
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg
from tempgen_jax.sweeps._design.cells import resolve

FIXTURES = Path(__file__).parents[2] / "fixtures"
DAYS = pd.date_range("2024-01-01", periods=1000)
pytestmark = pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")


def panel(spans, shared=0.0, scales=None, clock=DAYS, rho=0.0, seed=0, **options):
    """Records s0, s1, ... over those slices of the clock, with a share of their variance common."""
    rng = np.random.default_rng(seed)
    common, frames = rng.normal(size=1000), []
    for at, (start, stop) in enumerate(spans):
        shocks = shared**0.5 * common + (1 - shared) ** 0.5 * rng.normal(size=1000)
        y = (scales[at] if scales else 1) * (5 + lfilter([1], [1, -rho], shocks))
        frames.append(pd.DataFrame({"id": f"s{at}", "time": clock, "y": y})[start:stop])
    return tg.read(pd.concat(frames, ignore_index=True), id="id", **options)


def times(series, rows, values):
    return series.times[rows[~np.isnan(values[:, 0])]]


def cell(series, model=None, **training):
    return resolve(series, model or tg.Linear(3), tg.Training(**training), {}, 1).cells[0]


RAGGED = [(0, 500), (100, 500), (250, 480), (0, 300), (30, 500)]


@pytest.mark.parametrize("clock", [DAYS, np.arange(1000)], ids=["dates", "numbers"])
@pytest.mark.parametrize("stride", [1, 3])
def test_records_that_overlap_share_every_cut(clock, stride):
    series = panel(RAGGED, clock=clock, stride=stride)
    parts = tg.split(series, context=4, horizon=range(1, 4), validation_size=60)
    train, test = (
        times(series, getattr(parts, f"{p}_rows"), getattr(parts, p)) for p in ("train", "test")
    )
    validation = times(series, parts.validation_rows, parts.validation)
    step = series.times[1] - series.times[0]
    assert test.min() - validation.max() >= 11 * step  # 2% of 500 days lie between
    assert validation.max() - train.max() >= 11 * step
    assert 60 <= parts.n_validation < 60 + len(RAGGED)
    assert len(test) * stride == pytest.approx(0.2 * len(series.values), abs=15)


def test_records_on_no_common_clock_are_each_cut_at_the_same_share():
    lengths = [200, 600, 1000]
    series = panel([(0, n) for n in lengths], clock=np.arange(1000))
    parts = tg.split(series)
    found = [
        np.diff(parts.as_series(p).starts, append=len(parts.as_series(p).values))
        for p in ("train", "test")
    ]
    assert [x.tolist() for x in found] == [[156, 468, 780], [40, 120, 200]]
    # Shocks in common show that the numbers are a clock.
    for lengths, shared, first in (
        ([200, 600, 1000], 0.5, 0),
        ([200, 150, 150, 150, 20, 20, 20], 0.9, 1),
        ([39, 23] * 5, 0.9, 1),
        ([200, 600, 1000], 0, 1001),
    ):
        series = panel([(0, n) for n in lengths], shared, clock=first + np.arange(1000))
        parts = tg.split(series)
        assert series.times[parts.train_rows].max() < series.times[parts.test_rows].min()


@pytest.mark.parametrize("scaling", ["standard", "robust"])
def test_each_record_is_scaled_by_its_own_training_rows(scaling):
    series = panel([(0, 300)] * 3, scales=[1, 1e3, 1e-3], scaling=scaling)
    parts, own = tg.split(series), series.values.reshape(3, 300)[:, :234]
    low, middle, high = np.quantile(own, [0.25, 0.5, 0.75], axis=1)
    wanted = (own.mean(1), own.std(1)) if scaling == "standard" else (middle, (high - low) / 1.349)
    np.testing.assert_allclose([parts.mean[:, 0], parts.scale[:, 0]], wanted)
    forecasts = tg.predict(tg.Naive(), {}, parts.as_series("test"))
    seen = ~np.isnan(forecasts[:, 0])
    restored = parts.restore(forecasts, parts.test_rows)
    np.testing.assert_allclose(restored[seen], series.values[parts.test_rows][seen], rtol=1e-5)
    with pytest.raises(tg.SettingsError, match="test_rows"):
        parts.restore(forecasts)


def test_a_covariate_that_is_constant_within_records_still_tells_them_apart():
    one = panel([(0, 100)] * 2)
    values = np.c_[one.values, np.repeat([10.0, 30.0], 100)]
    series = dataclasses.replace(one, values=values, names=("y", "size"), target="y")
    assert np.unique(tg.split(series).as_series("test").values[:, 1]).tolist() == [-1, 1]


@pytest.mark.parametrize("horizon", [1, range(1, 6)])
def test_the_default_validation_set_is_later_than_every_training_target(horizon):
    series = panel(RAGGED, shared=0.9)
    found = cell(series, horizon=horizon, context=4)
    parts, span = tg.split(series), 0 if horizon == 1 else 4
    train, _, validation = found.source.stretches(0, found.n, found.held, found.training)
    trained = found.source.usable(train.part, found.training)
    # Each value is in one place only, so it shows where a validation target came from.
    predicted = validation.part.values[found.source.usable(validation.part, found.training) - span]
    later = parts.train_rows[np.isin(parts.train[:, 0], predicted)]
    assert len(trained) == found.n and len(later) == found.held
    assert series.times[parts.train_rows[trained]].max() < series.times[later].min()
    assert found.held == pytest.approx(len(parts.train) / 8, abs=len(RAGGED))


def test_fit_validates_a_panel_on_its_last_times():
    series = tg.split(panel([(0, 300)] * 4, shared=0.5)).as_series("train")
    fitted = tg.fit(jax.random.key(0), tg.Naive(), series, tg.Training(validation_size=80))
    changes = np.diff(series.values.reshape(4, -1)) ** 2
    assert fitted.validation_loss == pytest.approx(changes[:, -20:].mean(), rel=1e-4)
    assert fitted.train_loss == pytest.approx(changes[:, :-20].mean(), rel=1e-4)


def test_an_online_learner_refuses_records_that_ran_side_by_side():
    with pytest.raises(tg.NotCovered, match="later dates"):
        tg.fit_online(
            jax.random.key(0), tg.Linear(1), panel([(0, 50)] * 2, scaling="none"), delay=1
        )


def test_labelled_and_successive_records_are_split_whole():
    apart = panel([(0, 100), (200, 300), (400, 500)])
    assert tg.split(apart).test_rows.tolist() == list(range(200, 300))
    together = panel([(0, 100)] * 3)
    values = np.c_[together.values, np.arange(300) % 2]
    labelled = dataclasses.replace(together, values=values, names=("y", "c"), target="c")
    found = cell(labelled, loss="cross_entropy")
    assert found.source.split(found.training).test_rows.tolist() == list(range(200, 300))
    assert found.row["source"]["split_by"] == "record"
    assert cell(labelled).row["source"]["split_by"] == "time"


@pytest.mark.parametrize(("shared", "records", "rho"), [(0.9, 3, 0), (0.25, 40, 0), (0.5, 5, 0.95)])
def test_a_whole_split_of_records_that_move_together_is_refused(shared, records, rho):
    array = panel([(0, 200)] * records, shared, rho=rho).values.reshape(records, 200, 1)
    with pytest.raises(tg.DataError, match=r'move together.*split_by="time"'):
        tg.split(tg.Series(array))
    assert len(tg.split(tg.Series(array, split_by="record")).mean) == 1
    assert len(tg.split(tg.Series(array, split_by="time")).mean) == records


@pytest.mark.parametrize("kind", ["noise", "walk", "season", "heavy"])
def test_independent_records_are_not_taken_for_a_leak(kind):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        x = rng.standard_t(2 if kind == "heavy" else 100, (20, 240))
        x = x.cumsum(axis=1) if kind == "walk" else x
        x += (kind == "season") * 5 * rng.normal(size=24)[np.arange(240) % 24]
        assert tg.split(tg.Series(x[..., None])).n_test == 4 * 239


def test_numbered_records_that_move_together_are_matched_by_their_numbers():
    series = panel([(20 * k, 20 * k + 300) for k in range(10)], 0.9, clock=np.arange(1000))
    with pytest.raises(tg.DataError, match="move together"):
        tg.split(dataclasses.replace(series, concurrent=False))


def test_a_lone_training_record_validates_on_its_own_end():
    parts = tg.split(panel([(0, 300), (400, 700)]), validation_size=50)
    assert (parts.train_rows[-1], parts.n_validation, parts.test_rows[0]) == (243, 50, 300)


def test_copies_are_refused_by_their_ids():
    with pytest.raises(tg.DataError, match="'s0' and 's1' hold the same values"):
        tg.split(panel([(0, 100)] * 5, shared=1))


def test_a_season_follows_the_clock_and_each_records_own_size():
    rng, hours, frames = np.random.default_rng(0), pd.date_range("2025", periods=800, freq="h"), []
    for start, size in [(0, 1), (5, 100), (11, 0.01), (17, 1)]:
        y = size * (50 + 10 * np.sin(np.arange(800) * np.pi / 12) + rng.normal(size=800))
        frames.append(pd.DataFrame({"id": f"m{start}", "time": hours, "y": y})[start : start + 700])
    left = tg.read(
        pd.concat(frames, ignore_index=True), id="id", preprocess="seasonal:24"
    ).to_frame()
    spread = left.groupby("id", observed=True)["y"].std() / [1, 100, 0.01, 1]
    np.testing.assert_allclose(spread, 1, atol=4 / np.sqrt(2 * 700))

    for at, frame in enumerate(frames):  # far apart, and in one unit
        frame["time"] += pd.Timedelta(days=100 * at)
        frame["y"] /= [1, 100, 0.01, 1][at]
    whole = tg.read(pd.concat(frames, ignore_index=True), id="id", preprocess="seasonal:24")
    assert not whole.concurrent and whole.to_frame()["y"].std() == pytest.approx(1, abs=0.06)


def test_the_times_count_in_a_name_only_where_they_decide_something():
    def names(spans, **options):
        series = panel(spans, **options)
        moved = series.times + np.repeat([0, 3], 100) * np.timedelta64(1, "D")
        return {cell(x).identity for x in (series, dataclasses.replace(series, times=moved))}

    assert len(names([(0, 100)] * 2)) == 2
    assert len(names([(0, 100)] * 2, split_by="record")) == 1
    assert len(names([(0, 100), (210, 310)], preprocess="seasonal:7")) == 2


def test_short_records_are_named():
    series = panel([(0, 300), (290, 300), (0, 300), (220, 300), (0, 250)])
    found = resolve(series, tg.Ridge(24), None, {}, 1).warnings
    (caveat,) = [one for one in found if one.code is tg.Cause.RECORDS_LEFT_OUT]
    assert caveat.figures == {"unscaled": ["s1"], "untrained": ["s3"], "untested": ["s4"]}


@pytest.mark.slow
def test_results_carry_ids_and_rank_by_date_also_from_the_store(tmp_path):
    series = panel(RAGGED, shared=0.5, rho=0.5, scales=[1, 10, 100, 1, 1])
    models = {"last": tg.Naive(), "ridge": tg.Ridge(2)}
    results = tg.sweep(
        series, tg.Naive(), tg.Training(context=2), {"model": models}, 1, store=tmp_path
    )
    forecasts = results.forecasts(0).set_index(["id", "origin"])
    given = series.to_frame()["y"]
    np.testing.assert_allclose(forecasts["forecast"], given.loc[forecasts.index], rtol=1e-4)

    loaded = tg.load(tmp_path)
    losses = pd.DataFrame({name: loaded.losses(at) for at, name in enumerate(models)})
    scale = dict(zip(series.ids, tg.split(series).scale[:, 0], strict=True))
    changes = given.groupby("id", observed=True).diff().loc[losses.index]
    wanted = (changes / [scale[name] for name, _ in losses.index]) ** 2
    np.testing.assert_allclose(losses["last"], wanted, rtol=1e-3, atol=1e-6)
    by_date, found = tg.rank(losses.groupby("time").mean()), loaded.rank()
    pd.testing.assert_frame_equal(found.pairs, by_date.pairs)
    assert found.steps == losses.index.get_level_values("time").nunique()
    assert "split in time" in found.notes[-1] and "split in time" in loaded.info["split"]


@pytest.mark.slow
def test_a_whole_split_is_ranked_by_record():
    series = panel([(0, 60)] * 40, rho=0.5, split_by="record")
    models = {"last": tg.Naive(), "ridge": tg.Ridge(1)}
    results = tg.sweep(series, tg.Naive(), over={"model": models}, seeds=1)
    assert results.losses(0).index[0] == ("s32", 1)
    assert results.rank().steps == 8


@pytest.mark.slow
def test_a_released_store_of_a_panel_is_refused_with_the_argument_that_extends_it(tmp_path):
    store = shutil.copytree(FIXTURES / "store_panel", tmp_path / "store")
    training = tg.Training(epochs=20, validation_size=None, keep="last")
    before, series = tg.load(store).table, panel([(0, 80)] * 5)
    with pytest.raises(tg.StoreError, match="give the source split_by='record'"):
        tg.plan(series, tg.Ridge(2), training, seeds=1, store=store)
    series = dataclasses.replace(series, split_by="record")
    assert tg.plan(series, tg.Ridge(2), training, seeds=1, store=store).remaining == 0
    tg.sweep(series, tg.Ridge(2), training, seeds=1, store=store)
    after = tg.load(store)
    assert after.table["trial"].tolist() == before["trial"].tolist()
    assert after.losses(0).index[0][0] == "s4"


def test_the_format_3_fixture_opens_with_its_ids_and_dates_and_extends(tmp_path):
    store = shutil.copytree(FIXTURES / "store_format_3", tmp_path / "store")
    loaded, series = tg.load(store), panel([(0, 80), (10, 80), (0, 75)], rho=0.5)
    losses = loaded.losses(0)
    assert losses.mean() == pytest.approx(loaded.table["test_loss"].item(), rel=1e-5)
    assert losses.index[-1] == ("s2", DAYS[74])
    assert tg.plan(series, tg.Linear(2), seeds=2, store=store).remaining == 1
