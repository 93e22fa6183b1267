"""Certificates when the losses drift, and when they come from several records."""

import numpy as np
import pandas as pd
import pytest
import scipy.fft

import tempgen_jax as tg
from tempgen_jax.bounds._refutation import rise
from tempgen_jax.caveats import Cause

IID = {"mixing": tg.Mixing.independent(), "window": 0, "trained": "elsewhere"}
RNG = np.random.default_rng


def panel(values, level="time"):
    index = pd.MultiIndex.from_product(map(range, values.shape), names=["id", level])
    return pd.Series(values.ravel(), index)


@pytest.mark.parametrize("n", [500, 50_000])
def test_a_rise_is_the_slowest_cosine_against_the_next_sixteen(n):
    losses = RNG(0).random(n) / 2 + np.linspace(0, 6 / np.sqrt(n), n)
    c = np.asarray(scipy.fft.dct(losses, norm="ortho"))
    found = rise(losses)
    assert found is not None
    assert found.figures["errors"] == pytest.approx(-c[1] / np.sqrt(np.mean(c[2:18] ** 2)), 0.01)
    assert rise(losses[::-1]) is None


def test_steady_losses_rise_one_time_in_a_hundred():
    assert 8 <= sum(rise(x) is not None for x in RNG(0).random((2000, 200))) <= 34


def test_a_rise_withdraws_what_slow_mixing_would_excuse():
    losses = RNG(0).random(4000) / 2 + np.linspace(0, 0.1, 4000)
    found = tg.certify(losses, mixing=tg.AR1(0.95), window=1)
    assert not found.certified
    assert getattr(found.refuted, "code", None) is Cause.RISING_LOSSES
    assert str(found).startswith("No guarantee, since the losses rise")


def test_the_last_quarter_raises_the_bound():
    losses = np.repeat([0.2, 0.1, 0.1, 0.2], 1000)
    found = tg.certify(losses, method="hoeffding", **IID)
    assert found.terms["bound from all losses"] == pytest.approx(0.15 + np.sqrt(np.log(20) / 8000))
    assert found.value == pytest.approx(0.2 + np.sqrt(np.log(20) / 2000))


@pytest.mark.slow
def test_the_average_risk_is_covered_under_any_drift():
    risk = np.append(np.linspace(0.6, 0.1, 380), np.full(20, 0.9))
    paths = 1.0 * (RNG(0).random((200, 400)) < risk)
    found = [tg.certify(losses, method="kl", **IID) for losses in paths]
    assert sum(one.terms["bound from all losses"] < risk.mean() for one in found) <= 10


def test_the_claim_is_about_the_held_out_steps():
    first, second = str(tg.certify(np.full(500, 0.1), **IID)).splitlines()[:2]
    assert "the average risk over the held-out steps is at most" in first
    assert "if the process stays the same" in second


def test_copies_of_a_series_add_nothing():
    losses = RNG(0).random(400)
    copies = np.tile(losses, (30, 1))
    alone = tg.certify(losses, trivial=losses**0.5, **IID)
    dated = pd.Series(copies.ravel(), np.tile(pd.date_range("2024", periods=400), 30))
    for data in panel(copies), dated:
        found = tg.certify(data, trivial=data**0.5, **IID)
        assert (found.value, found.versus_trivial) == pytest.approx(
            (alone.value, alone.versus_trivial), abs=1e-3
        )
    found = tg.certify(tg.Series(copies[..., None], concurrent=True), **IID)
    assert found.terms["windows"] == 400


def test_one_time_or_an_unknown_index_is_refused():
    with pytest.raises(tg.NotCovered, match="Too few blocks"):
        tg.certify(panel(np.full((500, 1), 0.1)), **IID)
    with pytest.raises(tg.NotCovered, match="'id' and 'time'"):
        tg.certify(panel(np.full((5, 100), 0.1), "ds"), **IID)


def test_whole_records_count_once_each():
    losses = RNG(0).random((200, 30))
    found = tg.certify(panel(losses, "row"), **IID | {"window": 10})
    assert found.value == pytest.approx(tg.certify(losses.mean(axis=1), **IID).value)
    assert "other records like these" in found.assumptions[-1]


@pytest.mark.parametrize(("bad", "message"), [(1.5, r"must lie in \[0, 1\]"), (np.nan, "hold NaN")])
def test_no_mean_hides_a_bad_loss(bad, message):
    losses = np.full((10, 300), 0.1)
    losses[3, 7] = bad
    with pytest.raises(tg.NotCovered, match=message):
        tg.certify(panel(losses), **IID)


def test_what_needs_one_path_refuses_a_panel():
    x = RNG(0).normal(size=(4, 300))
    model, process = tg.Linear(lags=1), tg.AR1(0.5)
    params = {"params": {"readout": {"kernel": np.full((1, 1, 1), 0.5, np.float32)}}}
    for data in panel(x), tg.Series(x[..., None], concurrent=True, scaling="none"):
        for call in (
            lambda d: tg.certify(d, model=model, params=params, mixing=process),
            lambda d: tg.bound(tg.bounds.METHODS[0], model, params, d, mixing=process),
            lambda d: tg.fit_posterior(None, model, d, mixing=process),
            lambda d: tg.noise_level(d, model=model, params=params),
            lambda d: tg.noise_level(d, jacobians=np.ones(x.size)),
        ):
            with pytest.raises(tg.NotCovered, match="several records"):
                call(data)
