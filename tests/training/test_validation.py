"""Validation, learning curves and kept weights, against training that is simply stopped."""

import dataclasses

import chex
import jax
import numpy as np
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg

KEY = jax.random.key(0)
X = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=200)).astype(np.float32)[:, None]
MODEL = tg.MLP(lags=8, depth=1, width=32)
TRAINING = tg.Training(steps=100, chunk=32, learning_rate=0.02, validation_size=60, checks=7)
fit = jax.jit(tg.fit, static_argnums=1)


@pytest.mark.slow
def test_the_curve_and_the_best_weights_are_those_of_shorter_runs():
    fitted = fit(KEY, MODEL, X, dataclasses.replace(TRAINING, keep="best"))
    steps, losses = [0, 15, 29, 43, 58, 72, 86, 100], []
    assert fitted.curve["step"].tolist() == steps and fitted.n == 200 - 8 - 60
    for count in steps:
        plain = tg.Training(
            steps=count or 1, chunk=32, learning_rate=0.02 * bool(count), validation_size=None
        )
        params = fit(KEY, MODEL, X[:-60], plain).params
        losses.append(np.mean((MODEL.apply(params, X)[-61:-1] - X[-60:]) ** 2))
        if count == fitted.kept_step:
            chex.assert_trees_all_close(fitted.params, params, atol=1e-5)
    np.testing.assert_allclose(fitted.curve["validation_loss"], losses, rtol=1e-3)
    assert fitted.kept_step == steps[np.argmin(losses)] < 100  # it overfits
    assert float(fitted.validation_loss) == pytest.approx(float(min(losses)), rel=1e-3)


@pytest.mark.slow
def test_no_row_of_a_validation_target_is_trained_on_at_any_lead():
    training = tg.Training(horizon=range(1, 6), validation_size=50)
    changed = X.copy()
    changed[-54:] += 100
    first, second = (fit(KEY, tg.Ridge(3), x, training) for x in (X, changed))
    chex.assert_trees_all_close(first.params, second.params, atol=1e-6)
    assert first.n == 200 - 54 - 7 and second.validation_loss > 100 * first.validation_loss


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("starts", [(0,), tuple(range(0, 2000, 100))])
def test_a_validation_stretch_lies_between_buffers_and_sets_no_scale(stride, starts):
    values = np.arange(2000.0)
    values[1550] = np.nan
    series = tg.Series(values, stride=stride, starts=starts)
    parts = tg.split(series, context=5, horizon=2, validation_size=70)
    train, validation, test = (
        np.round(x[~np.isnan(x)] * parts.scale + parts.mean)
        for x in (parts.train, parts.validation, parts.test)
    )
    first = validation.min() + 6 * stride * (len(starts) == 1)  # the first target, or its record
    assert train.max() + parts.buffer < first <= validation.max() < test.min() - parts.buffer
    assert parts.mean[0] == pytest.approx((first - parts.buffer - 1) / 2)
    if len(starts) == 1:
        assert parts.n_validation == 70 and parts.buffer == 40
    else:
        assert parts.n_validation >= 70 and validation.min() % 100 == 0


def test_the_units_do_not_depend_on_how_far_back_a_model_reads():
    short, long = (tg.split(tg.Series(np.arange(2000.0)), c, validation_size=70) for c in (1, 400))
    assert (short.scale, short.n_validation) == (long.scale, long.n_validation)


def test_a_fitted_step_never_sees_the_validation_stretch():
    values = np.random.default_rng(0).normal(size=1000)
    changed = values + 50 * (np.arange(1000) >= 700)
    first, second = (
        tg.split(tg.Series(x, preprocess="seasonal:4"), validation_size=100)
        for x in (values, changed)
    )
    np.testing.assert_array_equal(first.train, second.train)


@pytest.mark.slow
def test_a_model_that_has_not_learnt_says_so():
    x = tg.AR1(rho=0.8).sample(KEY, 2000)
    with pytest.warns(tg.TempgenWarning, match="loses to repeating the last value"):
        tg.fit(KEY, tg.Linear(lags=1, weight_init="he"), x, tg.Training(epochs=20))
