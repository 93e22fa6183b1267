import jax
import numpy as np
import pytest
from scipy import stats

import tempgen_jax as tg
from tempgen_jax._windows import Task
from tempgen_jax.training import score, select_targets, usable_rows
from tempgen_jax.training._shuffle import shuffled


@pytest.mark.parametrize(
    ("horizon", "loss", "of_error"),
    [
        (1, "squared", lambda e: (e**2).sum(1)),
        (3, "absolute", lambda e: np.abs(e).sum(1)),
        (2, "huber", lambda e: np.where(np.abs(e) < 1, e**2 / 2, np.abs(e) - 0.5).sum(1)),
    ],
)
def test_scored_rows_and_losses_match_brute_force(horizon, loss, of_error):
    rng = np.random.default_rng(horizon)
    x = rng.normal(size=(5000, 2)).astype(np.float32)
    x[rng.random(x.shape) < 0.02] = np.nan
    field, reach = 4, 6 + horizon - 1
    rows = np.array([t for t in range(reach, 5000) if not np.isnan(x[t - reach : t + 1]).any()])
    assert np.flatnonzero(usable_rows(x, reach)).tolist() == rows.tolist()

    @jax.jit
    def run(n):
        targets, oldest = (
            select_targets(x, usable_rows(x, reach), n),
            {"model": lambda x: x[: 1 - field]},
        )
        return targets.rank, score(oldest, targets, field, Task(2, horizon), loss).losses

    for n in (1, 2500, 10**6):
        (rank, losses), scored = run(n), rows[:n]
        error = x[scored] - x[scored - horizon - field + 1]
        assert np.flatnonzero(rank).tolist() == scored.tolist()
        clipped = np.minimum(1, (error**2).sum(1) / 4)
        found = [losses["model"], losses["clipped"]]
        np.testing.assert_allclose(found, [of_error(error).mean(), clipped.mean()], 1e-5)


def test_usable_targets_in_a_recording_with_gaps(real_data):
    values = tg.read(real_data / "csv/beijing_pm25.csv", "pm2.5").values
    counts = [usable_rows(values, tg.TCN(depth=depth).receptive_field).sum() for depth in (2, 8)]
    assert counts == [39_359, 954]


def test_every_pass_is_a_fresh_permutation():
    order = jax.jit(shuffled)
    for count in (1, 2, 3, 36, 64, 997):
        items = np.asarray(order(np.uint32(7), np.arange(2000), count))
        passes = items[: 2000 // count * count].reshape(-1, count)
        assert (np.sort(passes) == np.arange(count)).all()
        assert count < 36 or len(np.unique(passes, axis=0)) == len(passes)


def test_each_run_is_as_likely_in_each_place():
    passes = np.asarray(jax.jit(shuffled)(np.uint32(1), np.arange(7 * 3000), 7)).reshape(-1, 7)
    assert min(stats.chisquare(np.bincount(place)).pvalue for place in passes.T) > 1e-3 / 7


def test_the_test_stretch_and_the_buffer_never_reach_training():
    x = np.random.default_rng(0).normal(3, 2, 1000)
    plain, changed = (
        tg.split(tg.Series(v), context=10, horizon=2)
        for v in (x, np.where(np.arange(1000) < 780, x, 1000 * x))
    )
    np.testing.assert_array_equal(plain.train, changed.train)
    scaled = (x - x[:780].mean()) / x[:780].std()
    np.testing.assert_allclose(plain.train[:, 0], scaled[:780], atol=1e-6)
    np.testing.assert_allclose(plain.test[:, 0], scaled[800:], atol=1e-6)
    assert (plain.n_train, plain.n_test) == (769, 189)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_split_does_not_depend_on_units_or_stride(unit):
    x = np.sin(np.arange(100.0))
    thinned = tg.split(tg.Series(x * unit, stride=3))
    np.testing.assert_allclose(thinned.train, tg.split(tg.Series(x)).train[::3], atol=1e-6)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.r_[np.ones(80), np.arange(20)], "constant"),
        (np.r_[np.full(80, np.nan), np.arange(20)], "missing"),
        (np.r_[np.arange(99), 1e60], "float32"),
        ([1.0, 2.0], "too short"),
    ],
)
def test_split_refuses_what_cannot_be_learnt(values, message):
    with pytest.raises(tg.DataError, match=message):
        tg.split(tg.Series(values))
