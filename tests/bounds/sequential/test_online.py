"""The online bound: its formula, its coverage and its refusals."""

import jax
import numpy as np
import pytest

import tempgen_jax as tg


def test_the_formula_and_the_best_delay():
    mixing, losses = tg.Mixing.exponential(rate=0.3), np.full(10_000, 0.2)
    found = tg.bounds.online(losses, mixing=mixing, delay=40, window=5)
    spent = found.terms["delta spent on mixing"]
    expected = 0.2 + np.sqrt(np.log(1 / (0.05 - spent)) / 500) + np.exp(-0.3 * 35) / spent
    assert found.value == pytest.approx(expected)
    values = {
        a: tg.bounds.online(losses, mixing=mixing, delay=a, window=5).value for a in range(25, 80)
    }
    assert tg.bounds.online_delay(mixing, 10_000, window=5) == min(values, key=values.get)


def test_it_covers_a_learner_that_fools_the_bound_without_delay():
    """A sticky fair coin, and a learner that repeats the last value it saw: every risk is 1/2."""
    flips = np.random.default_rng(0).random((300, 20_000)) < 0.05
    paths, mixing = np.cumsum(flips, axis=1) % 2, tg.Mixing.exponential(-np.log(0.9), 0.5)
    delay = tg.bounds.online_delay(mixing, 19_000, window=0)

    def bounds(delay, mixing):
        losses = paths[:, 1000:] != paths[:, 1000 - delay : -delay]
        return np.array(
            [tg.bounds.online(x, mixing=mixing, delay=delay, window=0).value for x in losses]
        )

    honest = bounds(delay, mixing)
    assert np.mean(honest < 0.5) <= 0.05
    assert honest.max() < 0.65
    assert (bounds(1, tg.Mixing.independent()) < 0.5).all()


def test_it_takes_a_run_and_lies_above_the_best_possible_risk():
    process = tg.AR1(rho=0.8)
    x = process.sample(jax.random.key(0), 5001)
    found = tg.bounds.online(
        tg.fit_online(jax.random.key(1), tg.Linear(lags=1), x, delay=40), mixing=process
    )
    assert 0.36 / 4 < found.value < 0.25
    assert found.certified


@pytest.mark.parametrize(
    ("loss", "delay", "message"),
    [
        (0.1, 5, "already seen"),
        (0.1, 6, "too short a delay"),
        (0.1, 900, "few blocks"),
        (2, 50, "unbounded"),
    ],
)
def test_refusals(loss, delay, message):
    with pytest.raises(tg.NotCovered, match=message):
        tg.bounds.online(np.full(1000, loss), mixing=tg.AR1(rho=0.8), delay=delay, window=5)
