import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize

import tempgen_jax as tg
from tempgen_jax.bounds._sequential import mixture
from tempgen_jax.bounds._sequential.monitor import _sums

monitor = functools.partial(tg.monitor, horizon=1)
STEPS = np.arange(1, 201)
A, B = STEPS % 5 / 10, STEPS % 4 / 4


def log_m(s, v, r):
    return mixture.log_mixture(np.array([s], float), np.array([v], float), r)[0]


def test_the_reference_values():
    seen = monitor(A)
    assert (seen.lower[-1], seen.upper[-1]) == pytest.approx(
        (0.1523111417, 0.2476888583), abs=1e-10
    )
    assert seen.log_e is None and seen.p is None
    seen = monitor(A, horizon=3, sides=1)
    assert seen.upper[-1] == pytest.approx(0.3120954992, abs=1e-10) and not seen.lower.any()
    seen = monitor(A, versus=B)
    found = [x[-1] for x in (seen.lower, seen.upper, seen.log_e_below, seen.log_e_above)]
    expected = [-0.2758891205, -0.0741108795, 8.7509356065, -3.2114766084]
    assert found == pytest.approx(expected, abs=1e-10)
    assert np.exp(seen.log_e[-1]) == pytest.approx(np.exp(expected[2:]).mean())
    assert seen.p[-1] == pytest.approx(2 / np.exp(seen.log_e_below.max()))


def test_the_values_in_the_confseq_library():
    r = mixture.tuning(25, 0.05)
    assert 2 * mixture.boundary(np.array([25.0]), 0.05, r)[0] == pytest.approx(33.02017, abs=1e-5)
    assert log_m(0, 25, r) == pytest.approx(-1.0914873608, abs=1e-10)


@pytest.mark.parametrize(
    ("first", "second", "published"),
    [
        ("fivethirtyeight", "vegas", (0.00061, 0.00265)),
        ("constant", "laplace", (-0.00044, 0.00295)),
        ("laplace", "k29", (-0.00524, -0.00197)),
    ],
)
def test_the_published_baseball_intervals(real_data, first, second, published):
    games = pd.read_csv(real_data / "forecasts/baseball.csv")
    seen = monitor(*((games[name] - games["y"]) ** 2 for name in (first, second)), v_opt=25)
    assert (seen.lower[-1], seen.upper[-1]) == pytest.approx(published, abs=5e-6)


@pytest.mark.parametrize("p", [1.3, 30, 45, 2000, 3e5])
def test_each_form_of_the_kernel_agrees_with_quadrature(p):
    for z in (
        -1e5,
        -45,
        -20,
        0,
        0.5,
        p - 41,
        *(p + np.sqrt(p) * np.array([-30, -4.1, -3.9, 0, 3])),
    ):
        reach = 60 / max(p - z, np.sqrt(p)) + 2 * max(np.log(max(z, 1) / p), 0)  # with u = exp(-w)
        area = integrate.quad(lambda w, z=z: np.exp(-p * w - z * np.expm1(-w)), 0, reach, epsabs=0)
        found = mixture._log_kernel(np.array([p], float), np.array([z], float))
        assert found[0] == pytest.approx(np.log(area[0]), abs=1e-8)


def test_the_grid_rounds_the_boundary_up():
    v, r = np.geomspace(1e-3, 2.5e5, 3000), mixture.tuning(10, 0.025)
    for at, found in np.c_[v, mixture.boundary(v, 0.025, r)][1000::40]:
        exact = optimize.brentq(lambda s, at=at: log_m(s, at, r) - np.log(40), 0, 1e4)
        assert exact * (1 - 1e-12) <= found < exact * (1 + 1e-5)


def test_more_steps_change_no_earlier_answer():
    x = np.random.default_rng(0).random(5000)
    assert (monitor(x).upper[:3000] == monitor(x[:3000]).upper).all()


def test_the_e_value_reaches_its_threshold_at_the_end_of_the_interval():
    seen = monitor(A, horizon=3)
    for null, side in ((seen.upper[-1], "log_e_below"), (seen.lower[-1], "log_e_above")):
        assert getattr(monitor(A, horizon=3, null=null), side)[-1] == pytest.approx(np.log(40))


@pytest.mark.parametrize("horizon", [1, 2, 3, 4])
@pytest.mark.parametrize("chance", [0.02, 0.5, 0.98])
def test_no_stopping_rule_makes_the_e_value_exceed_1_on_average(horizon, chance):
    """Exact, by backward induction over every path of coins that each repeat `horizon` times."""
    coins, r = 7, mixture.tuning(1, 0.05)
    paths = np.repeat(list(itertools.product([0.0, 1.0], repeat=coins)), horizon, axis=1)
    total, v = np.array([_sums(path, horizon) for path in paths]).swapaxes(0, 1)
    excess = total - chance * np.arange(1, coins * horizon + 1)
    e = np.exp(mixture.log_mixture((excess - (horizon - 1)) / horizon, v, r))
    e = e.reshape(-1, coins, horizon).max(2)  # once a coin is seen, so are its repeats
    best = np.zeros(2**coins)
    for coin in reversed(range(coins)):
        best = np.maximum(best, e[:: 2 ** (coins - 1 - coin), coin])
        best = best.reshape(-1, 2) @ [1 - chance, chance]
    assert 0 < best[0] <= 1


def ever_missed(paths, truth, horizon, delta):
    """The share of paths on which `truth`, or each step's if it is an array, ever leaves."""
    r, t = mixture.tuning(10, delta / 2), np.arange(1, paths.shape[1] + 1)
    total, v = np.array([_sums(path, horizon) for path in paths]).swapaxes(0, 1)
    excess = np.abs(total - np.cumsum(truth + 0 * t, axis=-1))
    logs = mixture.log_mixture((excess - (horizon - 1)) / horizon, v, r)
    return np.mean(logs.max(1) >= np.log(2 / delta))


@pytest.mark.parametrize("horizon", [1, 8, 24])
@pytest.mark.parametrize("chance", [0.5, 0.01])
def test_repeated_coins_and_rare_large_losses(horizon, chance):
    coins = np.random.default_rng(horizon).random((200, 2400 // horizon)) < chance
    paths = np.repeat(coins, horizon, axis=1).astype(float)
    assert ever_missed(paths, chance, horizon, delta=0.2) <= 0.2
    if horizon > 1:
        assert ever_missed(paths, chance, 1, delta=0.2) > 0.5


def test_a_risk_that_follows_the_past():
    rng, horizon = np.random.default_rng(0), 6
    coins, chances = np.zeros((200, 300)), np.full((200, 300), 0.5)
    for i in range(300):
        if i >= 2:  # coin i - 1 is not yet known when the first forecast of coin i is made
            chances[:, i] = 0.05 + 0.9 * coins[:, i - 2]
        coins[:, i] = rng.random(200) < chances[:, i]
    paths, truth = (np.repeat(x, horizon, axis=1) for x in (coins, chances))
    assert ever_missed(paths, truth, horizon, delta=0.2) <= 0.2


def test_dropping_steps_keeps_the_horizon_valid():
    rng = np.random.default_rng(0)
    paths = np.repeat(rng.random((200, 300)) < 0.5, 8, axis=1).astype(float)
    assert ever_missed(paths[:, rng.random(2400) < 0.7], 0.5, 8, delta=0.2) <= 0.2


def test_a_hole_in_either_column_skips_the_step():
    seen = monitor(np.insert(A, [3, 9], [np.nan, 1]), np.insert(B, [3, 9], [0, np.nan]))
    assert (seen.upper == monitor(A, B).upper).all()
    assert seen.skipped == 2 and seen.rows[:5].tolist() == [0, 1, 2, 4, 5]
    assert "skipped for want of a loss: 2" in str(seen)


def test_the_answer_is_in_the_units_of_the_cap_or_the_limits():
    seen = monitor(np.where(A > 0.35, np.inf, 100 * A), 100 * B, cap=25)
    plain = monitor(np.minimum(4 * A, 1), np.minimum(4 * B, 1))
    assert seen.upper == pytest.approx(25 * plain.upper) and seen.p == pytest.approx(plain.p)
    assert "capped at 25." in seen.verdict and "The cap changed 180 of 400" in str(seen)
    assert monitor(7 * A - 2, limits=(-2, 5)).lower == pytest.approx(7 * monitor(A).lower - 2)


def test_what_is_printed():
    new, old = pd.Series(A, name="new"), pd.Series(B, name="old")
    for seen in (monitor(A), monitor(A, sides=1), monitor(new, old), monitor(A, A)):
        text = " ".join(str(seen).split())
        assert "average risk over these 200 steps" in text
        assert "promises nothing of later steps" in text
    assert monitor(old, new).verdict.startswith("old has had a higher average risk than new")
    assert monitor(A, A).verdict.startswith("Neither")
    assert "e-value 10^" in str(monitor(np.zeros(5000), np.ones(5000)))


@pytest.mark.parametrize(
    ("losses", "settings", "message"),
    [
        (3 * A, {}, r"\[0, 1\], but index 3 of losses holds 1.2"),
        (A, {"versus": -B}, "index 0 of versus"),
        (A, {"versus": B[1:]}, "losses has 200 steps and versus has 199"),
        (pd.Series(A), {"versus": pd.Series(B, index=STEPS)}, "different indexes"),
        (A[:8], {"horizon": 8}, "fewer than 9 steps"),
        (A * np.nan, {}, "there are 0"),
        (np.c_[A, B], {}, "one loss for each step"),
        (A, {"cap": 2, "limits": (0, 3)}, "not both"),
        (A, {"limits": (1, 1)}, "upper limit"),
        (A, {"limits": 1}, "two numbers"),
        (A, {"cap": 0}, "cap must be"),
        (A, {"cap": 1e306}, "cap must be"),
        (A, {"cap": 1e-320}, "range of at least"),
        (A, {"limits": (-1e308, 1e308)}, "lower limit must be"),
        (A, {"horizon": None}, "Give horizon="),
        (A, {"actual": "y"}, "actual is for a table"),
        (A, {"null": 2}, "null must be"),
        (A, {"sides": 3}, "sides must be"),
    ],
)
def test_refusals(losses, settings, message):
    with pytest.raises(tg.TempgenError, match=message):
        monitor(losses, **settings)


def test_a_cap_below_most_losses_is_said_first():
    losses = np.arange(100.0)
    assert str(monitor(losses, cap=10)).startswith("Most losses lie beyond the cap")
    assert "beyond the cap" not in str(monitor(losses, cap=90))
