import math

import numpy as np
import pytest

import tempgen_jax as tg

PROCESS = tg.AR1(rho=0.8)


def hoeffding(found, delta=0.05):
    return math.sqrt(-math.log(delta - found.failure) / (2 * found.blocks)) + found.slack


@pytest.mark.parametrize("route", ["anchors", "coupling"])
def test_the_spacing_is_the_best_by_brute_force(route):
    def width(a):
        failure = (10_000 // a - 1) * PROCESS.beta(a - 15) * (a if route == "coupling" else 1)
        return math.sqrt(-math.log(0.05 - failure) / (10_000 // a * 2)) if failure < 0.05 else 9

    found = tg.blocking(PROCESS, 10_000, window=15, route=route)
    assert found.spacing == min(range(16, 300), key=width)
    assert hoeffding(found) == pytest.approx(width(found.spacing))


def test_slack_is_beta_over_its_share_of_delta_and_blocking_takes_the_better_route():
    slack, coupling, best = (
        tg.blocking(PROCESS, 10_000, window=15, route=x) for x in ("slack", "coupling", "blocking")
    )
    assert slack.slack == pytest.approx(PROCESS.beta(slack.spacing - 15) / slack.failure)
    assert hoeffding(best) == min(hoeffding(slack), hoeffding(coupling))
    assert len(best.indices) == best.spacing * best.blocks <= 10_000


@pytest.mark.parametrize("route", ["anchors", "coupling", "slack", "gaussian"])
def test_the_spacing_exceeds_the_window_even_for_independent_values(route):
    assert tg.blocking(tg.AR1(rho=0.0), 10_000, window=15, route=route).spacing == 16


def test_polynomial_mixing_gives_the_slower_rates():
    mixing, sizes = tg.Mixing.polynomial(power=2), (10**8, 10**12)
    for route, exponent in [("anchors", 2 / 3), ("slack", 4 / 5)]:
        small, large = (tg.blocking(mixing, n, window=0, route=route).blocks for n in sizes)
        assert math.log(large / small, 10**4) == pytest.approx(exponent, abs=0.02)


def test_the_papers_delay_and_what_it_leaves_unpaid():
    mixing = tg.Mixing.exponential(rate=0.5)
    assert tg.paper_delay(mixing, 16_384) == 20
    found = tg.blocking(mixing, 16_384, window=0, route="anchors", spacing=21)
    assert (found.blocks, round(found.failure, 3)) == (780, 0.021)


def test_labels():
    path = np.random.default_rng(0).normal(size=2000)
    labels = [
        tg.Mixing.of(PROCESS).label,
        tg.Mixing.of(PROCESS, assumed=True).label,
        tg.Mixing.of(PROCESS).slower(2).label,
        tg.Mixing.estimate(path).slower(2).label,
    ]
    assert labels == ["known", "assumed", "assumed", "estimated"]


@pytest.mark.parametrize("factor", [2, 5])
def test_slower_covers_the_slower_process(factor):
    slower, process, lags = (
        tg.Mixing.of(PROCESS).slower(factor),
        tg.AR1(rho=0.8 ** (1 / factor)),
        np.arange(1, 200),
    )
    scale, rate = slower.envelope
    assert np.all(process.beta(lags) <= slower.beta(lags) * (1 + 1e-9))
    assert np.all(slower.beta(lags) <= scale * np.exp(-rate * lags))
    assert process.gaussian_tau(15) <= slower.gaussian_tau(15) < 1.02 * process.gaussian_tau(15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.blocking(PROCESS, 40, window=15), "Too few blocks"),
        (lambda: tg.blocking(PROCESS, 999, window=15, spacing=15), "at least 16"),
        (
            lambda: tg.blocking(tg.Mixing.independent(), 999, window=0, route="gaussian"),
            '"blocking" covers',
        ),
        (lambda: tg.blocking(PROCESS, 999), "needs window="),
        (lambda: tg.blocking(0.8, 999), "mixing must be a process"),
        (lambda: tg.paper_delay(tg.Mixing.polynomial(2), 999), "exponential"),
        (lambda: tg.Mixing.exponential(rate=0), "rate must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tg.TempgenError, match=message):
        call()
