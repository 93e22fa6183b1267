import dataclasses
import itertools
import math
import os
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import special, stats

import tempgen_jax as tg
from tempgen_jax.bounds._pac_bayes.inequality import inequality
from tempgen_jax.bounds._pac_bayes.posterior import SCALES
from tempgen_jax.bounds._pac_bayes.rows import runs_of

MODEL, SMALL = tg.Linear(lags=1), tg.TCN(depth=3, kernel_size=3, width=12)
KEY = jax.random.key(1)


def autoregression(n, seed=0):
    noise = 0.6 * np.random.default_rng(seed).normal(size=n)
    return np.array(list(itertools.accumulate(noise, lambda x, e: 0.8 * x + e)))


X = autoregression(4000)


def fitted(values=X, model=MODEL, horizon=1, **options):
    training = tg.Training(steps=100, learning_rate=0.02, horizon=horizon, validation_size=None)
    return tg.fit_posterior(KEY, model, values, training, **{"prefix": 0, "steps": 600} | options)


def bounded(values=X, **options):
    posterior = fitted(values, **options)
    return tg.bounds.martingale(posterior.model, posterior, values)


def weights(posterior):
    nodes, shares = np.polynomial.hermite_e.hermegauss(21)
    mean, scale = (jax.tree.leaves(tree)[0].item() for tree in (posterior.mean, posterior.scale))
    return (mean + scale * nodes)[:, None], shares / shares.sum()


def normal_risk(mean, sd):
    """Of min(1, err^2 / 4), by the midpoints of 200 equally likely slices."""
    errors = mean[..., None] + sd * special.ndtri((np.arange(200) + 0.5) / 200)
    return np.minimum(1, errors**2 / 4).mean(axis=-1)


@pytest.fixture(scope="module")
def posterior():
    return fitted()


@pytest.mark.parametrize(("horizon", "prefix", "holes"), [(1, 0, 0), (5, 0, 80), (5, 0.25, 80)])
def test_the_value_is_the_formula_and_lies_just_above_the_risk(horizon, prefix, holes):
    x = X.copy()
    x[np.random.default_rng(1).integers(len(x), size=holes)] = np.nan
    x[2000 : 2000 + 10 * holes] = np.nan
    posterior = fitted(x, horizon=horizon, prefix=prefix)
    found = tg.bounds.martingale(MODEL, posterior, x)
    first = max(int(prefix * len(x)) - 1, 0)  # the earliest forecast that knows the whole prefix
    at = [i for i in range(first, len(x) - horizon) if not np.isnan(x[i : i + horizon + 1]).any()]
    now, later = x[at], x[np.add(at, horizon)]
    assert found.terms["windows"] == len(at)

    (nodes, shares), t = weights(posterior), found.terms["t"]
    growth = shares @ np.log1p(-t * np.minimum(1, (nodes * now - later) ** 2 / 4)).mean(axis=1)
    budget = (posterior.kl + math.log(24 / 0.025)) * horizon / len(at)
    exact = (1 - math.exp(growth - budget)) / t
    assert exact < found.value < exact + 2 * found.terms["Monte-Carlo margin"] < exact + 0.01

    decay = 0.8**horizon
    risk = shares @ normal_risk((nodes - decay) * now, math.sqrt(1 - decay**2)).mean(axis=1)
    assert risk < found.value < risk + 0.025 * horizon
    repeated = np.minimum(1, (now - later) ** 2 / 4).mean()
    assert found.terms["loss of repeating the last value"] == pytest.approx(repeated, rel=1e-5)


@pytest.mark.parametrize("horizon", [1, 2, 3, 4])
def test_the_step_for_longer_horizons_on_every_path_of_repeated_coins(horizon):
    # A loss is repeated for `horizon` steps, so given the past of its forecast it is a fresh coin.
    coins, risk, t, delta = 200, 0.3, 0.25, 0.05
    ones = np.arange(coins + 1)
    chances, n = stats.binom.pmf(ones, coins, risk), coins * horizon
    mean_log = ones / coins * math.log1p(-t) - math.log1p(-t * risk)
    assert chances @ np.exp(n / horizon * mean_log) == pytest.approx(1)  # so no larger size holds

    def misses(size):
        return chances @ (inequality(ones / coins, -math.log(delta) / size, t) < risk)

    assert 0 < misses(n / horizon) <= delta
    assert (misses(n) > 0.02) == (horizon > 1)


def test_the_step_holds_for_any_law_with_holes_that_depend_on_the_values():
    # Each row is 0, 1 or missing, with chances that depend on all of its past in a random way.
    rows, t, rng = 7, 0.9, np.random.default_rng(0)
    paths = np.array(list(itertools.product(range(3), repeat=rows)))
    pasts = [paths[:, :i] @ 3 ** np.arange(i) for i in range(rows)]
    own_sizes = []
    for horizon, _ in itertools.product((1, 2, 3), range(30)):
        laws = [rng.dirichlet([0.2] * 3, 3**i) + 1e-9 for i in range(rows)]
        chance = np.prod([laws[i][pasts[i], paths[:, i]] for i in range(rows)], axis=0)
        chance, total = chance / chance.sum(), 0
        for i in range(horizon, rows):
            counts, known = (paths[:, i - horizon : i + 1] < 2).all(axis=1), pasts[i - horizon + 1]
            loss = paths[:, i] != paths[:, i - horizon]
            wrong, seen = (np.bincount(known, chance * counts * w)[known] for w in (loss, 1))
            risk = wrong / np.maximum(seen, 1e-300)
            total = total + counts * (np.log1p(-t * loss) - np.log1p(-t * risk))
        assert chance @ np.exp(total / horizon) <= 1 + 1e-9
        own_sizes.append(chance @ np.exp(total))
    assert own_sizes[:30] == pytest.approx([1] * 30)
    assert max(own_sizes[30:]) > 1.1  # so the horizon must divide the size


def test_runs_weigh_every_counted_window_alike():
    rng = np.random.default_rng(0)
    counted, losses = (rng.random(300) < 0.5) & (np.arange(300) // 100 != 1), rng.random(300)
    runs = runs_of(losses[:, None], counted, 8)
    places = runs.starts[: runs.number, None] + np.arange(8)
    assert runs.counted[places].any(axis=1).all()
    mean = runs.factor * (runs.values[places, 0] * runs.counted[places]).mean()
    assert mean == pytest.approx(losses[counted].mean())


def test_the_kl_is_no_less_than_that_from_the_mixture_of_priors(posterior):
    mean, scale = (jax.tree.leaves(tree)[0].item() for tree in (posterior.mean, posterior.scale))
    q = stats.norm(mean, scale)
    mixed = q.expect(
        lambda w: q.logpdf(w) - special.logsumexp(stats.norm.logpdf(w, 0, SCALES), b=1 / 32),
        lb=mean - 8 * scale,
        ub=mean + 8 * scale,
    )
    assert mixed <= posterior.kl < mixed + math.log(32)
    assert set(posterior.prior_scale) <= set(SCALES)
    assert fitted(prior_scale=1.0).prior_scale == 1.0


@pytest.mark.slow
def test_a_network_that_memorises_gets_no_credit_for_it():
    model, x = tg.MLP(lags=16, width=32), np.random.default_rng(0).normal(size=(200, 1))
    honest = fitted(x, model)
    training = tg.Training(steps=600, chunk=184, learning_rate=0.01, validation_size=None)
    learnt = tg.fit(KEY, model, x, training).params
    sharp = jax.tree.map(lambda w: np.full(w.shape, 1e-3, np.float32), learnt)
    greedy = dataclasses.replace(honest, mean=learnt, scale=sharp, prior_scale=0.3)
    best = normal_risk(np.zeros(1), 1.0).item()
    found = tg.bounds.martingale(model, greedy, x)
    assert found.terms["mean loss of the draws"] < 0.01
    assert found.vacuous
    assert best < tg.bounds.martingale(model, honest, x).value < 0.45


def test_it_says_what_it_is_about_wherever_it_is_shown(posterior):
    found = tg.bounds.martingale(MODEL, posterior, X)
    for shown in (str(found), repr(found), found._repr_html_()):
        assert "training rows, each given its past" in shown
        assert "promises nothing of later rows" in shown
        assert "true risk" not in shown
    assert (found.certified, found.quantity, found.mixing) == (True, "conditional risk", "none")


def test_it_beats_the_trivial_predictors_only_if_it_does(posterior):
    assert not tg.bounds.martingale(MODEL, posterior, X).beats_trivial  # 0.09 against 0.10
    found = bounded(X * (-1) ** np.arange(len(X)))  # the last value is now far off
    assert found.beats_trivial
    assert found.trivial_risk == found.terms["loss of the mean so far"]
    assert 0 < found.versus_trivial - (found.value - found.trivial_risk) < 0.03


def test_noise_about_a_level_is_no_skill():
    noise = 100 + np.random.default_rng(3).normal(size=len(X))
    noise[: MODEL.receptive_field] += 2  # which sets the offset
    found = tg.bounds.martingale(MODEL, fitted(noise, cap=4.0), noise)
    assert found.trivial_risk == pytest.approx(np.minimum(1, (noise - 100) ** 2 / 16).mean(), 0.02)
    assert not found.beats_trivial


def test_a_cap_is_in_the_units_of_the_data():
    plain, scaled = fitted(cap=1.0), fitted(1024 * X, cap=1024.0)
    value = tg.bounds.martingale(MODEL, plain, X).value
    assert tg.bounds.martingale(MODEL, scaled, 1024 * X).value == pytest.approx(value)
    assert 0 < value - normal_risk(np.zeros(1), 1.2).item() < 0.05
    own = tg.bounds.martingale(MODEL, scaled, 1024 * X, loss=lambda e: abs(e[:, 0]) > 0.6 * 1024)
    assert 0 < own.value - 2 * stats.norm.sf(1) < 0.05
    assert "larger cap" in str(bounded(50 * X))


def test_a_far_level_is_taken_out_and_forecasts_are_in_the_units_of_the_data():
    x = 290 + 5 * X
    posterior = fitted(x, cap=10)
    assert tg.bounds.martingale(MODEL, posterior, x).value < 0.13
    errors = posterior.predict(KEY, x)[:-1, 0] - x[1:]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(3, rel=0.1)


@pytest.mark.slow
def test_each_channel_has_its_own_cap():
    x = np.stack([X, 100 * autoregression(4000, 1)], axis=1)
    posterior = fitted(x, cap=[4, 400])
    assert 0.045 < tg.bounds.martingale(MODEL, posterior, x).value < 0.06  # twice 0.36 / 16
    with pytest.raises(tg.DataError, match="reads 2 channels"):
        posterior.predict(KEY, np.zeros((9, 3)))


def test_training_finds_its_way_from_errors_that_are_all_beyond_the_cap():
    x = np.append(0, 8 * (-1) ** np.arange(3000) + 0.1 * X[:3000])
    assert bounded(x).value < 0.1


@pytest.mark.parametrize(
    ("given", "options", "seen"),
    [
        (np.asarray, {"cap": 2}, 1),
        (np.asarray, {"cap": 2, "prefix": 0.25}, 1000),
        (tg.Series, {"prefix": 0.25}, 1000),
        (lambda x: tg.Series(x, preprocess="seasonal:7", stride=2), {"prefix": 0.25}, 999),
    ],
)
def test_no_later_row_reaches_the_prior_or_the_scale(given, options, seen):
    def known(changed):
        x = 20 + X
        x[changed] += 5
        posterior = fitted(given(x), **options)
        return np.hstack(
            [*map(np.ravel, jax.tree.leaves(posterior.prior_mean)), *posterior.scaling]
        )

    np.testing.assert_array_equal(known(slice(seen, None)), known(slice(0)))
    assert (known(seen - 1) != known(slice(0))).any()


def test_a_series_is_scaled_by_its_prefix_or_by_a_cap():
    series = tg.Series(100 + 7 * X)
    posterior = fitted(series, prefix=0.25)
    assert posterior.scaling.cap == pytest.approx(14 * X[:1000].std())
    assert 0.08 < tg.bounds.martingale(MODEL, posterior, series).value < 0.13
    narrow = bounded(series, prefix=0.25, cap=7)
    assert 0 < narrow.value - normal_risk(np.zeros(1), 1.2).item() < 0.05
    with pytest.raises(tg.SettingsError, match="Give cap="):
        fitted(series)
    with pytest.raises(tg.NotCovered, match="martingale"):
        tg.certify(100 + 7 * X, model=MODEL, params=posterior, mixing=tg.AR1(0.8))


@pytest.mark.parametrize(
    "leak",
    [
        lambda x: (x - x.mean()) / x.std(),
        lambda x: (x - x.min()) / np.ptp(x),
        lambda x: tg.split(tg.Series(x)).as_series("train"),
    ],
)
def test_values_that_all_rows_scaled_get_no_guarantee(leak):
    found = bounded(leak(X))
    assert not found.certified
    assert str(found).startswith("No guarantee, since the values have")
    assert "promises nothing of later rows" in repr(found)


def test_no_window_spans_two_records_and_no_filled_row_is_a_target():
    records = tg.Series(X.reshape(4, -1, 1), scaling="none")
    assert bounded(records).terms["windows"] == 4 * 999
    x = X.copy()
    x[[100, 200]] = np.nan
    assert bounded(x).terms["windows"] == 3999 - 4
    assert bounded(tg.Series(x, scaling="none", preprocess="fill:1")).terms["windows"] == 3999 - 2
    with pytest.raises(tg.NotCovered, match="side by side"):
        fitted(dataclasses.replace(records, concurrent=True))


class Relative(nn.Module):
    """It would divide by zero on a hole that was filled with a constant."""

    receptive_field: int = 2

    @nn.compact
    def __call__(self, x):
        change = x[1:] - x[:-1]
        return nn.Dense(1)(x[1:] + 0.01 * change / abs(change))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        Relative(),
        tg.Hybrid(tg.Ridge(4), tg.TCN(1, 4, 2)),
        tg.PerChannel(tg.TCN(1, 4, 2, bias=True, residual=True, weight_norm=True, dropout=0.1)),
    ],
    ids=["own", "hybrid", "per channel"],
)
def test_any_model(model):
    x = X.copy()
    x[1000:1100] = np.nan
    assert 0.09 < bounded(x, model=model).value < 0.14


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": X[1:]}, "not the values"),
        ({"model": tg.Linear(2)}, "another model"),
        ({"posterior": {}}, "fit_posterior"),
        ({"loss": "squared"}, "unbounded"),
        ({"delta": 0}, "delta"),
        ({"draws": 0}, "draws"),
    ],
)
def test_martingale_refuses(posterior, options, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.bounds.martingale(**{"model": MODEL, "posterior": posterior, "values": X} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cap": 0}, "positive"),
        ({"cap": [1, 2]}, "one for each"),
        ({"cap": "wide"}, "real numbers"),
        ({"cap": 1, "mixing": tg.AR1(0.8)}, "Leave out"),
        ({"values": np.where(np.arange(4000) % 2, X, np.nan)}, "unbroken rows"),
        ({"values": np.append(np.full(2000, np.nan), X), "prefix": 0.2}, "no complete window"),
        ({"values": np.append(X, np.inf)}, "NaN where one is missing"),
        ({"values": tg.Series(X, preprocess="seasonal:7"), "cap": 1}, "fitted on the prefix"),
    ],
)
def test_fit_posterior_refuses(options, message):
    with pytest.raises(tg.TempgenError, match=message):
        fitted(**options)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize(("name", "low", "high"), [("AR", 0.09, 0.11), ("ECG", 0.0015, 0.003)])
def test_a_tcn_with_no_prefix_and_no_other_setting(name, low, high):
    x = autoregression(20_000)
    if name == "ECG":
        if not (folder := os.environ.get("TEMPGEN_TEST_DATA")):
            pytest.skip("TEMPGEN_TEST_DATA is not set")
        x = (tg.read(Path(folder, "wfdb/100"), column="MLII").values + 0.3) / 0.2
    found = tg.bounds.martingale(SMALL, tg.fit_posterior(KEY, SMALL, x, prefix=0), x)
    assert low < found.value < high
    assert found.certified
    assert found.beats_trivial == (name == "ECG")
