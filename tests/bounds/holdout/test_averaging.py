"""Averaging neighbouring losses, and the comparison with a trivial predictor."""

import numpy as np
import pytest
from scipy import stats

import tempgen_jax as tg
from tempgen_jax.bounds._holdout.certificate import Holdout

PROCESS, SPAN = tg.AR1(rho=0.8), "neighbouring losses averaged"
ALL = "bound from all losses"
RISK = 0.09 * stats.chi2.cdf(1 / 0.09, 3) + stats.chi2.sf(1 / 0.09, 1)
IID = {"mixing": tg.Mixing.independent(), "window": 0, "trained": "elsewhere"}


def best_losses(rng, n):
    return np.minimum(1, 0.09 * rng.normal(size=n) ** 2)


@pytest.mark.slow
@pytest.mark.parametrize(("window", "most"), [(1, 1.06), (15, 1.09)])
def test_with_a_pilot_the_bound_is_close_to_the_truth(window, most):
    rng, options = np.random.default_rng(0), {"mixing": PROCESS, "window": window}
    values = [
        tg.certify(best_losses(rng, 16_384), pilot=best_losses(rng, 3000), **options).terms[ALL]
        for _ in range(11)
    ]
    assert min(values) > RISK and np.median(values) < most * RISK


@pytest.mark.parametrize("route", ["gaussian", "slack", "anchors"])
def test_means_are_certified_as_losses_of_a_longer_window(route):
    losses = best_losses(np.random.default_rng(0), 3000)
    options = {"mixing": PROCESS, "route": route, "trained": "elsewhere"}
    found = tg.certify(losses, window=15, **options)
    means = (losses[:-3] + losses[1:-2] + losses[2:-1] + losses[3:]) / 4
    plain = Holdout(tg.Mixing.of(PROCESS), 18, 0.05, "betting", route, "elsewhere", 1, None)
    tiling = plain.tiling(len(means))
    assert found.terms[SPAN] == 4 and found.terms["spacing"] == tiling.blocking.spacing
    assert found.terms[ALL] == pytest.approx(plain.value(tiling, means[tiling.used]))


def test_nothing_is_averaged_where_that_cannot_pay():
    losses = best_losses(np.random.default_rng(0), 3000)
    for options in (
        IID | {"pilot": losses},
        IID | {"window": 1},  # it would cost a third of the effective size or more
        {"mixing": PROCESS, "window": 15, "method": "kl"},
        {"mixing": PROCESS, "window": 15, "pilot": np.zeros(3000)},
        {"mixing": PROCESS, "window": 15, "pilot": losses[:60]},
    ):
        assert tg.certify(losses, **options).terms[SPAN] == 1


def test_planning_with_a_pilot_counts_on_the_averaging():
    rng = np.random.default_rng(0)
    options = {"mixing": PROCESS, "window": 15, "pilot": best_losses(rng, 5000)}
    needed = tg.points_needed(0.01, **options)
    losses = best_losses(rng, needed)
    width = tg.certify(losses, **options).value - losses[-(needed // 4) :].mean()
    assert width == pytest.approx(0.01, rel=0.05)


def test_a_noisy_trivial_loss_is_not_beaten_by_luck():
    """Both risks are 0.1, but the bound on the steady loss is often below the other mean."""
    rng = np.random.default_rng(0)
    found = [
        tg.certify(np.full(2000, 0.1), trivial=rng.random(2000) < 0.1, **IID) for _ in range(40)
    ]
    lucky = [bound for bound in found if bound.terms[ALL] < bound.trivial_risk]
    assert len(lucky) > 8 and sum(bound.beats_trivial for bound in found) <= 2
    assert "not shown to beat" in str(lucky[0])


def test_pairing_shows_a_gain_that_is_smaller_than_either_noise():
    losses = 0.9 * np.random.default_rng(0).random(2000)
    found = tg.certify(losses, trivial=losses + 0.01, **IID)
    assert found.value > found.trivial_risk and -0.01 < found.versus_trivial < 0
    assert "The model beats it" in str(found) and "90% confidence" in str(found)
    alone = tg.certify(losses, trivial=0.9, **IID)
    assert alone.value == found.value and not alone.beats_trivial and "each window" in str(alone)


def test_a_class_wide_bound_is_compared_with_a_lower_bound_on_the_trivial_risk():
    x, model = np.random.default_rng(0).normal(size=5000), tg.Naive()
    found = tg.bound("counting", model, {}, x, mixing=tg.Mixing.independent())
    upper = tg.certify(1 - np.minimum(1, x[1:] ** 2 / 4), **IID).terms[ALL]
    assert found.versus_trivial == pytest.approx(found.value - (1 - upper))


def test_no_assumption_points_to_the_monitor():
    with pytest.raises(tg.SettingsError, match=r"tg\.monitor needs none"):
        tg.certify(np.zeros(100))
