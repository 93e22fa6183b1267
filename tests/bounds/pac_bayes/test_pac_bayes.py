import dataclasses
import itertools
import math

import jax
import numpy as np
import pytest
from scipy import integrate, stats

import tempgen_jax as tg
from tempgen_jax.bounds._holdout.certificate import Tiling
from tempgen_jax.bounds._pac_bayes import certificate, inequality
from tempgen_jax.bounds._pac_bayes.inequality import RUN, Draws

PROCESS, MODEL = tg.AR1(rho=0.8), tg.Linear(lags=1)
KEY = jax.random.key(1)


@pytest.fixture(scope="module")
def path():
    return np.asarray(PROCESS.sample(jax.random.key(0), 20_000))


@pytest.fixture(scope="module")
def learnt(path):
    return tg.fit_posterior(KEY, MODEL, path, mixing=PROCESS)


@pytest.fixture(scope="module")
def data_free(path):
    return tg.fit_posterior(KEY, MODEL, path, mixing=PROCESS, prefix=0, prior_scale=1.0)


def certify(path, posterior, **options):
    return tg.certify(path, **{"model": MODEL, "params": posterior, "mixing": PROCESS} | options)


def scalar(tree):
    return jax.tree.leaves(tree)[0].item()


def weights(posterior):
    nodes, shares = np.polynomial.hermite_e.hermegauss(31)
    return scalar(posterior.mean) + scalar(posterior.scale) * nodes, shares / shares.sum()


def true_risk(posterior):
    nodes, shares = weights(posterior)
    quarter = (1 - 1.6 * nodes + nodes**2) / 4  # of the variance of the error
    return shares @ (quarter * stats.chi2.cdf(1 / quarter, 3) + stats.chi2.sf(1 / quarter, 1))


@pytest.mark.slow
def test_the_bound_lies_just_above_the_true_risk(path, learnt, data_free):
    for posterior in (learnt, data_free):
        gaussian, blocked = (certify(path, posterior, route=r) for r in ("gaussian", "blocking"))
        assert (
            true_risk(posterior)
            < gaussian.value
            < min(blocked.value, 0.125)
            <= blocked.value
            < 0.16
        )
        assert gaussian.value < gaussian.slower[2] < gaussian.slower[5] < 1
        assert gaussian.certified
        assert gaussian.trivial_risk == pytest.approx(0.230, abs=0.015)


@pytest.mark.parametrize("route", ["gaussian", "slack", "anchors"])
@pytest.mark.parametrize("name", ["learnt", "data_free"])
def test_the_value_matches_the_formula_by_quadrature(request, path, name, route):
    posterior = request.getfixturevalue(name)
    found = certify(path, posterior, route=route)
    terms, t = found.terms, found.terms["t"]
    x = path[posterior.prefix + terms["windows dropped for the gap"] :, 0].astype(float)
    assert terms["windows"] == len(x) - 1
    shape = (terms[key] for key in ("spacing", "effective size"))
    used = tg.Blocking(route, *shape, 0, 0, len(x) - 1).indices
    nodes, shares = weights(posterior)
    losses = np.minimum(1, (nodes[:, None] * x[:-1] - x[1:]) ** 2 / 4)[:, used]
    growth = shares @ np.log1p(-t * losses).mean(axis=1) + terms["slack"] * math.log1p(-t)
    left = 0.05 - sum(value for key, value in terms.items() if key.startswith("delta spent"))
    budget = (posterior.kl + math.log(terms["values of t paid for"] / left)) / terms[
        "effective size"
    ]
    exact = (1 - math.exp(growth - budget)) / t
    assert exact < found.value < exact + 2 * terms["Monte-Carlo margin"]
    assert terms["Monte-Carlo margin"] < (0.1 if route == "anchors" else 0.002)
    assert (terms["values of t paid for"] > 1) == (name == "data_free")
    if name == "learnt":
        lag = terms["windows dropped for the gap"] + 1  # from the prefix to the first input
        assert terms["delta spent on the gap"] == pytest.approx(float(PROCESS.beta(lag)))


def test_the_inequality_holds_on_every_sample_of_a_small_problem():
    # Q sits on whichever of eight predictors did best, so its KL is ln 8. The losses are 0 or 1.
    size, risk, delta, t = 60, 0.4, 0.05, 0.5
    counts = np.arange(size + 1)
    beaten = stats.binom.sf(counts - 1, size, risk) ** 8 - stats.binom.sf(counts, size, risk) ** 8

    def misses(kl):
        return beaten @ (
            inequality.inequality(counts / size, (kl - math.log(delta)) / size, t) < risk
        )

    assert 0 < misses(math.log(8)) <= delta < 2 * misses(0)


def test_random_runs_weigh_every_used_window_alike():
    windows, used = 100, np.arange(7, 100, 3)
    losses = np.random.default_rng(0).random(windows)
    starts = np.arange(1 - RUN, windows)  # every start once: the exact expectation
    runs = np.pad(losses, RUN, constant_values=1)[RUN + starts[:, None] + np.arange(RUN)]
    means, factor = Draws(starts, runs, windows, len(starts)).means(runs, used)
    assert factor * means.mean() == pytest.approx(losses[used].mean())


def test_the_monte_carlo_margin_covers_a_rare_bad_draw():
    # One draw in 200 is wrong everywhere, and most samples of 128 draws hold none or one.
    rng, windows = np.random.default_rng(0), 10**4
    tiling = Tiling(0, 0.0, tg.Blocking("gaussian", 1.0, 1e9, 0.0, 0.0, windows))
    found = []
    for _ in range(100):
        losses = np.repeat(rng.random((128, 1)) < 0.005, RUN, axis=1).astype(float)
        draws = Draws(rng.integers(1 - RUN, windows, 128), losses, windows, windows + RUN - 1)
        found.append(certificate.outcome(draws, 0.0, tiling, 0.05, None))
    assert min(x.value for x in found) > 0.005
    assert np.mean([x.without_margin < 0.005 for x in found]) > 0.3


def test_kl_matches_an_integral(data_free):
    q = stats.norm(scalar(data_free.mean), scalar(data_free.scale))
    p = stats.norm(scalar(data_free.prior_mean), data_free.prior_scale)
    exact, _ = integrate.quad(
        lambda w: q.pdf(w) * (q.logpdf(w) - p.logpdf(w)), *q.interval(1 - 1e-12)
    )
    assert data_free.kl == pytest.approx(exact, rel=1e-6)
    drawn = jax.tree.leaves(jax.vmap(data_free.sample)(jax.random.split(KEY, 2000)))[0]
    assert stats.kstest(np.ravel(drawn), q.cdf).pvalue > 0.001


def test_the_prior_sees_only_the_prefix_and_the_posterior_sees_all(path, learnt):
    def refit(rows):
        changed = path.copy()
        changed[rows] += 1
        return tg.fit_posterior(KEY, MODEL, changed, mixing=PROCESS)

    later, first = refit(slice(learnt.prefix, None)), refit(slice(100))
    assert scalar(later.prior_mean) == scalar(learnt.prior_mean) != scalar(first.prior_mean)
    x = path[: learnt.prefix * 7 // 8, 0]  # the last eighth of the prefix validates
    slope = x[1:] @ x[:-1] / (x[:-1] @ x[:-1])
    assert scalar(learnt.prior_mean) == pytest.approx(slope, abs=1e-3)
    assert scalar(later.mean) != scalar(learnt.mean)


def test_training_finds_the_weight_from_a_data_free_prior(path, data_free):
    other = tg.fit_posterior(KEY, MODEL, -path[:900], mixing=PROCESS, prefix=0, prior_scale=1.0)
    assert scalar(other.prior_mean) == scalar(data_free.prior_mean)
    assert scalar(data_free.mean) == pytest.approx(0.8, abs=0.03)
    assert scalar(data_free.scale) < scalar(other.scale) < 1


@pytest.mark.slow
def test_another_loss_and_another_key(path, learnt):
    signs = certify(path, learnt, loss=lambda error: error[:, 0] > 0)
    assert 0.5 < signs.value < 0.56
    values = [certify(path, learnt, key=jax.random.key(seed)).value for seed in (1, 1, 2)]
    assert values[0] == values[1] != values[2]


def test_other_values_are_refused(path, learnt):
    for other in (path[1:], path[::-1], path[learnt.prefix :], 2 * path):
        with pytest.raises(tg.NotCovered, match="not the values"):
            certify(other, learnt)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": tg.Linear(lags=2)}, "another model"),
        ({"horizon": 2}, "horizon=1"),
        ({"loss": "squared"}, "unbounded"),
        ({"loss": lambda error: error[:, 0] ** 2}, r"\[0, 1\]"),
        ({"delta": 1}, "delta"),
        ({"trained": "elsewhere"}, "Leave out"),
        ({"pilot": [0.1]}, "Leave out"),
        ({"mixing": tg.Mixing.exponential(rate=1e-4)}, "Too few blocks"),
        ({"mixing": tg.Mixing.exponential(rate=0.2), "route": "gaussian"}, "Gaussian process"),
    ],
)
def test_certify_refuses(path, learnt, data_free, options, message):
    for posterior in (learnt, data_free):
        with pytest.raises(tg.TempgenError, match=message):
            certify(path, posterior, **options)


def test_broken_weights_are_refused(path, learnt):
    for name, bad in itertools.product(("mean", "scale"), (np.nan, np.inf)):
        tree = jax.tree.map(lambda leaf, bad=bad: np.full(leaf.shape, bad), learnt.mean)
        with pytest.raises(tg.NotCovered, match="not finite"), np.errstate(invalid="ignore"):
            certify(path, dataclasses.replace(learnt, **{name: tree}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prefix": 1}, "prefix"),
        ({"prefix": 1e-5}, "no complete window"),
        ({"prefix": 0.99999}, "no complete window"),
        ({"prior_scale": 0}, "prior_scale"),
        ({"steps": 0}, "steps"),
        ({"training": 3}, "tg.Training"),
        ({"values": [0.0, np.nan, 1.0]}, "missing"),
        ({"mixing": 0.8}, "mixing"),
    ],
)
def test_fit_posterior_refuses(path, options, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.fit_posterior(KEY, MODEL, **{"values": path, "mixing": PROCESS} | options)
