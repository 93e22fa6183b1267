"""The statistics of a diagnosis, on least squares that NumPy fits."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from tempgen_jax.stats import gaps


def steps(count, horizon=1):
    return gaps.Evidence(np.arange(count), horizon)


def windows(rng, count, lags, rho=0.6, sd=1.0):
    x = lfilter([sd], [1, -rho], rng.normal(size=count + lags + 30))[30:]
    return sliding_window_view(x, lags + 1).copy()


def losses(train, test):
    gram = train.T @ train
    weights = np.linalg.solve(gram[:-1, :-1] + 1e-9 * np.eye(len(gram) - 1), gram[:-1, -1])
    return (test[:, :-1] @ weights - test[:, -1]) ** 2


def gap_losses(train, test):
    def folds(rows):
        at, reach = np.arange(len(rows)), rows.shape[1] - 1
        for block in np.array_split(at, 5):
            yield rows[block], rows[(at < block[0] - reach) | (at > block[-1] + reach)]

    old = [
        losses(train[k * (len(train) - len(rest)) // 4 :][: len(rest)], block)
        for k, (block, rest) in enumerate(folds(test))
    ]
    each = (
        losses(train, train),
        np.concatenate([losses(rest, block) for block, rest in folds(train)]),
        losses(train, test),
        np.mean([losses(rest, test) for _, rest in folds(train)], axis=0),
        np.concatenate(old),
        np.concatenate([losses(rest, block) for block, rest in folds(test)]),
    )
    refitted = np.mean([len(rest) for _, rest in folds(test)]) / len(test)
    return gaps.GapLosses(*(x[None] for x in each), refitted)


def least(share, paths):
    """Three standard errors below a rate."""
    return share - 3 * (share * (1 - share) / paths) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "lags", "later"),
    [("overfitting", 120, {}), ("difficulty", 24, {"sd": 1.25}), ("staleness", 24, {"rho": 0.2})],
)
def test_a_planted_cause_is_named_and_others_are_not(cause, lags, later):
    rng, paths = np.random.default_rng(24), 100
    named = []
    for _ in range(paths):
        each = gap_losses(windows(rng, 2000, lags), windows(rng, 1000, lags, **later))
        named.append(gaps.split_gap(each, steps(2000), steps(1000))[1]["named"])
    assert np.mean([x[cause] for x in named]) >= least(0.9, paths)
    assert np.mean([not x.drop(cause).any() for x in named]) >= least(0.96, paths)


@pytest.mark.slow
def test_small_fits_that_overfit_badly_plant_no_cause():
    rng, paths, others = np.random.default_rng(25), 100, []
    for _ in range(paths):
        each = gap_losses(windows(rng, 1000, 80, 0.9), windows(rng, 400, 80, 0.9))
        others.append(gaps.split_gap(each, steps(1000), steps(400))[1]["named"].iloc[1:].any())
    assert 1 - np.mean(others) >= least(0.96, paths)


def test_the_parts_sum_to_the_gap_with_units_of_any_size():
    rng = np.random.default_rng(0)
    each = gaps.GapLosses(*(rng.exponential(size=(3, n)) for n in (900, 900, 500, 500, 500, 500)))
    units = [
        gaps.Evidence(np.unique(rng.integers(60, size=n), return_inverse=True)[1])
        for n in (900, 500)
    ]
    gap, parts = gaps.split_gap(each, *units)
    assert gap.value == pytest.approx(each.tested.mean() - each.trained.mean(), abs=1e-12)
    assert parts["value"].sum() == pytest.approx(gap.value, abs=1e-12)
    assert parts.loc["staleness", "value"] == pytest.approx((each.old - each.fresh).mean())


def test_copies_of_a_series_are_no_more_evidence():
    rng = np.random.default_rng(1)
    each = gap_losses(windows(rng, 600, 8), windows(rng, 300, 8))
    copies = gaps.GapLosses(*(np.tile(x, 7) for x in each[:6]), *each[6:])
    shared = [gaps.Evidence(np.tile(np.arange(n), 7)) for n in (600, 300)]
    alone = gaps.split_gap(each, steps(600), steps(300))[1]
    np.testing.assert_allclose(
        gaps.split_gap(copies, *shared)[1][["low", "high"]], alone[["low", "high"]]
    )


def test_seeds_that_disagree_widen_an_interval_by_students_t():
    flat = np.ones((3, 400))
    each = gaps.GapLosses(flat, flat + np.array([[1], [2], [3]]), flat, flat, flat, flat)
    part = gaps.split_gap(each, steps(400), steps(400))[1].loc["overfitting"]
    assert (part["value"], part["high"]) == pytest.approx((2, 2 + 4.302653 / 3**0.5))
    assert not part["named"]


def test_only_difficulty_is_a_cause_when_negative_and_none_when_small():
    flat = np.ones((1, 400))
    each = gaps.GapLosses(2 * flat, flat, flat / 2, flat / 2, flat, 1.2 * flat)
    parts = gaps.split_gap(each, steps(400), steps(400))[1]
    assert parts["value"].tolist() == pytest.approx([-1, -0.3, -0.2])
    assert parts["named"].tolist() == [False, True, False]
    small = each._replace(trained=0.96 * flat)
    assert not gaps.split_gap(small, steps(400), steps(400))[1].loc["overfitting", "named"]


@pytest.mark.parametrize(
    ("old", "fresh", "named"),
    [(9, 1, ["staleness"]), (1, 9, []), (1, 0.5, ["difficulty", "staleness"])],
)
def test_small_fits_that_go_astray_make_no_period_harder_or_easier(old, fresh, named):
    flat = np.ones((1, 400))
    each = gaps.GapLosses(flat, flat, flat, flat, old * flat, fresh * flat)
    assert gaps.split_gap(each, steps(400), steps(400))[1].query("named").index.tolist() == named


def test_too_few_windows_name_nothing():
    rng = np.random.default_rng(2)
    each = gap_losses(windows(rng, 600, 100), windows(rng, 600, 100))
    gap, parts = gaps.split_gap(each, steps(600, 250), steps(600, 250))
    assert np.isnan(gap.low) and not parts["named"].any()


SHARES = 2 ** -np.array([0, 0.5, 1, 1.5, 2, 3, 4])


@pytest.mark.slow
def test_twice_the_data_follows_the_exact_curve_of_least_squares():
    rng, paths, lags, n = np.random.default_rng(3), 60, 100, 500
    exact, rows = 1 + lags / (2 * n - lags - 1), []
    for _ in range(paths):
        train, test = windows(rng, n, lags), windows(rng, 4000, lags)
        sizes = np.rint(n * SHARES).astype(int)
        latest = {k: losses(train[-k:], test)[None] for k in sizes}
        earlier = {k: losses(train[-j:][:k], test)[None] for j, k in itertools.pairwise(sizes[:6])}
        outlook, table = gaps.learning_curve(latest, earlier, steps(4000))
        rows += [(outlook, row) for row in table[table["n"] == 2 * n].itertuples()]
    assert len(rows) >= least(0.98, paths) * paths
    assert np.median([abs(row.loss / exact - 1) for _, row in rows]) < 0.05
    assert np.mean([row.low <= exact <= row.high for _, row in rows]) >= least(0.95, paths)
    assert np.mean([outlook == "gain" for outlook, _ in rows]) >= least(0.8, paths)


def curve(levels, staler=1.0):
    """Of losses with those means at the usual sizes, from the largest down."""
    rng = np.random.default_rng(4)
    base = rng.exponential(size=4000)
    sizes = np.rint(8000 * SHARES).astype(int)
    latest, earlier = (
        {
            n: x * base * (1 + 0.02 * rng.normal(size=(1, 4000)))
            for n, x in zip(sizes, each, strict=False)
        }
        for each in (levels, np.multiply(levels, staler)[:6])
    )
    return gaps.learning_curve(latest, earlier, steps(4000))


@pytest.mark.parametrize("power", [0.3, 0.6, 1.0])
def test_a_power_law_with_a_floor_is_carried_on(power):
    outlook, table = curve(1 + 0.3 * SHARES**-power)
    ahead = table[~table["measured"]]
    true = (1 + 0.3 * np.array([2, 4]) ** -power) / 1.3
    assert outlook == "gain" and ahead["n"].tolist() == [16_000, 32_000]
    assert (ahead["ratio_low"] < true).all() and (true < ahead["ratio_high"]).all()
    np.testing.assert_allclose(ahead["ratio"], true, rtol=0.03)


@pytest.mark.parametrize(
    ("levels", "outlook"),
    [
        ([1, 0.97, 0.93, 0.9, 0.9, 0.95, 1.1], "harm"),
        ([1, 1.3, 1.05, 1.4, 1.1, 1.5, 1.6], "irregular"),
        ([1, 1.1], "unknown"),
        ([-1, -0.9, -0.8, -0.7], "unknown"),
    ],
)
def test_nothing_is_predicted_without_a_regular_falling_curve(levels, outlook):
    found, table = curve(levels)
    assert found == outlook and table["measured"].all() and len(table) == len(levels)


@pytest.mark.parametrize("staler", [1, 1.2])
def test_a_flat_curve_promises_nothing_however_bad_older_rows_are(staler):
    outlook, table = curve([1] * 7, staler)
    twice = table[~table["measured"]].iloc[0]
    assert outlook == "no gain shown" and 0.99 < twice["ratio_low"] < 1 < twice["ratio_high"] < 1.01


def test_a_window_is_chosen_on_validation_alone():
    base = np.random.default_rng(5).exponential(size=(1, 500))
    tested = {4: 3 * base, 8: 2 * base, 16: base, 32: base / 2}
    noise = np.random.default_rng(6).normal(size=(1, 500))
    unsure = base + 0.03 + noise - noise.mean()  # behind by under a standard error
    validation = {4: 1.2 * base, 8: unsure, 16: base, 32: 1.1 * base}
    table = gaps.compare_windows(validation, steps(500), tested, steps(500), 16)
    assert table.loc[table["chosen"], "window"].tolist() == [8]
    assert table["ratio"].tolist() == pytest.approx([3, 2, 1, 0.5])
