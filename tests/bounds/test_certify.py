"""Held-out certificates: their values, their refusals and their planning."""

import math

import jax
import numpy as np
import pytest
from scipy import stats

import tempgen_jax as tg

PROCESS = tg.AR1(rho=0.8)
ALL = "bound from all losses"
IID = {"mixing": tg.Mixing.independent(), "window": 0, "trained": "elsewhere"}
METHODS = ("betting", "bernstein", "kl", "hoeffding")


@pytest.fixture(scope="module")
def losses():
    """The best predictor's, at rho 0.8. Their mean is 0.090."""
    return np.minimum(1, 0.36 * np.random.default_rng(0).normal(size=10_000) ** 2 / 4)


def kl(q, p):
    return q * math.log(q / p) + (1 - q) * math.log((1 - q) / (1 - p))


def test_independent_data_give_the_textbook_bounds():
    coins = np.arange(1000) % 10 == 0
    found = {method: tg.certify(coins, method=method, **IID).terms[ALL] for method in METHODS}
    assert found["hoeffding"] == pytest.approx(0.1 + math.sqrt(math.log(20) / 2000))
    assert kl(0.1, found["kl"]) == pytest.approx(math.log(20) / 1000)
    assert min(found.values()) > stats.beta.ppf(0.95, 101, 900)  # Clopper-Pearson is exact
    tuned = tg.certify(coins, pilot=coins, **IID).terms[ALL]
    assert tuned == pytest.approx(found["kl"], abs=2e-4)  # on coins, the best bet is the kl bound


@pytest.mark.parametrize(
    ("route", "method", "expected"),
    [
        ("gaussian", "hoeffding", 0.150),
        ("gaussian", "kl", 0.128),
        ("anchors", "hoeffding", 0.183),
        ("anchors", "kl", 0.152),
        ("coupling", "hoeffding", 0.197),
        ("coupling", "kl", 0.164),
        ("slack", "hoeffding", 0.188),
        ("slack", "kl", 0.158),
    ],
)
def test_values_that_were_computed_independently(route, method, expected):
    options = {"mixing": PROCESS, "window": 15, "trained": "elsewhere"}
    found = tg.certify(np.full(10_000, 0.09), route=route, method=method, **options)
    assert found.terms[ALL] == pytest.approx(expected, abs=1.5e-3)


def test_a_small_variance_and_a_pilot_tighten_the_bound(losses):
    options = {"mixing": PROCESS, "window": 15}
    values = [tg.certify(losses, method=method, **options).terms[ALL] for method in METHODS]
    assert losses.mean() < tg.certify(losses, pilot=losses[::-1], **options).terms[ALL] < values[0]
    assert values == sorted(values)


def test_a_hold_out_from_the_same_path_pays_for_its_gap(losses):
    options = {"mixing": PROCESS, "window": 15, "method": "kl"}
    apart, before, around = (
        tg.certify(losses, trained=x, **options) for x in ("elsewhere", "before", "around")
    )
    dropped = before.terms["windows dropped for the gap"]
    spent = PROCESS.beta(dropped + 1 - 15)
    assert before.terms["delta spent on the gap"] == pytest.approx(spent)
    budget = -math.log(0.05 - spent) * 24 / (10_000 - dropped)
    assert kl(losses[dropped:].mean(), before.terms[ALL]) == pytest.approx(budget)
    assert np.all(
        np.diff([x.terms[ALL] - x.terms["held-out loss"] for x in (apart, before, around)]) > 0
    )

    flattered = np.concatenate([np.zeros(dropped), losses[dropped:]])
    assert tg.certify(flattered, **options).value == before.value
    assert tg.certify(losses, gap=200, **options).terms["windows dropped for the gap"] == 0


def test_a_model_gives_the_certificate_of_its_losses():
    x = np.asarray(PROCESS.sample(jax.random.key(0), 9000), np.float64)
    params = {"params": {"readout": {"kernel": np.array([0.1, 0, 0.6]).reshape(3, 1, 1)}}}
    by_hand = np.minimum(1, (x[4:] - 0.1 * x[:-4] - 0.6 * x[2:-2]) ** 2 / 4)
    expected = tg.certify(by_hand, mixing=PROCESS, window=3, horizon=2, gap=4, method="kl")
    options = {"mixing": PROCESS, "model": tg.Linear(lags=3), "params": params, "horizon": 2}
    found = tg.certify(x, method="kl", **options)
    assert found.value == pytest.approx(expected.value, abs=1e-6)
    assert found.trivial_risk == pytest.approx(np.minimum(1, x[4:] ** 2 / 4).mean())
    assert tg.certify(x, loss=lambda e: np.abs(e[:, 0]) > 9, **options).value < 0.04
    with pytest.raises(tg.NotCovered, match=r'unbounded.*loss="clipped"'):
        tg.certify(x, loss="squared", **options)


def test_the_result_says_what_it_is(losses):
    found = tg.certify(losses, mixing=PROCESS, window=15, trivial=0.23)
    assert found.value < found.slower[2] < found.slower[5]
    for words in ("Certificate", "95%", "scores 0.23", "5 times slower", "known", "stationary"):
        assert words in str(found)
    estimated = tg.certify(losses, mixing=tg.Mixing.estimate(losses), window=15)
    assert not estimated.certified and "ertificate" not in str(estimated)
    worst = tg.certify(np.ones(500), **IID)
    assert worst.vacuous and "vacuous" in str(worst)


@pytest.mark.parametrize(
    ("data", "changes", "message"),
    [
        ([0.1, np.nan] * 500, {}, "NaN, first at index 1.*set them to 1"),
        (np.ma.masked_equal([0.1, 0.2] * 500, 0.2), {}, "NaN"),
        ([0.1, 1.5] * 500, {}, r"\[0, 1\].*Clip"),
        ([-0.1] * 500, {}, r"\[0, 1\]"),
        ([np.inf] * 500, {}, r"\[0, 1\]"),
        ([0.1] * 60, {}, "Too few blocks.*points_needed"),
        ([0.1], {}, "Too few blocks"),
        ([], {}, "a row for each step"),
        (["a"], {}, "array of real numbers"),
        (np.zeros((500, 2)), {}, "one column"),
        ([0.1] * 500, {"window": None}, "window="),
        ([0.1] * 500, {"delta": 1}, "delta must be"),
        ([0.1] * 500, {"method": "bernstien"}, "Did you mean 'bernstein'"),
    ],
)
def test_refusals(data, changes, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.certify(data, **{"mixing": PROCESS, "window": 15} | changes)


@pytest.mark.parametrize("route", ["gaussian", "blocking"])
def test_planning_finds_the_size_at_which_certify_gets_there(route):
    options = {"mixing": PROCESS, "window": 15, "route": route}
    needed = tg.points_needed(0.03, risk=0.09, **options)

    def width(n):
        return tg.certify(np.full(n, 0.09), method="kl", pilot=None, **options).terms["width"]

    assert width(needed) <= 0.03 < width(int(0.97 * needed))


def test_planning_without_a_guess_is_hoeffdings_and_a_pilot_needs_least(losses):
    assert tg.points_needed(0.01, **IID) == 4 * math.ceil(math.log(20) / (2 * 0.01**2))
    assert tg.points_needed(0.01, pilot=losses, **IID) < tg.points_needed(0.01, risk=0.09, **IID)


@pytest.mark.parametrize("n", [300, 1000, 10_000])
def test_the_pilot_never_chooses_the_gap(n):
    pilots = (None, np.zeros(9), np.arange(10) % 2)
    found = [tg.certify(np.zeros(n), mixing=tg.AR1(rho=0.9), window=3, pilot=p) for p in pilots]
    assert len({bound.terms["windows dropped for the gap"] for bound in found}) == 1


@pytest.mark.parametrize("guess", [{}, {"risk": 0.1}, {"pilot": [0.1, 0.2]}])
def test_planning_refuses_an_unknown_method(guess):
    with pytest.raises(tg.SettingsError, match="Did you mean 'bernstein'"):
        tg.points_needed(0.05, method="bernstien", **guess, **IID)


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_a_value_past_float32_costs_its_windows_the_worst_loss():
    model, x = tg.Linear(lags=1), np.zeros(501)
    params = jax.tree.map(np.ones_like, model.init(jax.random.key(0), np.zeros((1, 1))))
    x[250] = 1e39  # the target of one window, and the input of the next
    found = tg.certify(x, model=model, params=params, mixing=PROCESS, trained="elsewhere")
    assert found.terms["held-out loss"] == pytest.approx(2 / 500)
