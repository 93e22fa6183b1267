"""The delayed-feedback learner, against a NumPy loop and a general optimiser."""

import jax
import numpy as np
import pytest
from scipy.optimize import minimize

import tempgen_jax as tg
from tempgen_jax._random import stream

KEY = jax.random.key(0)
X = np.convolve(np.random.default_rng(0).standard_normal(302), [1, 0.8, 0.5])[:302]
DESIGN, TARGET = np.c_[X[:-2], X[1:-1]], X[2:]


@pytest.mark.parametrize("copies", [False, True])
def test_losses_and_regret_match_a_plain_loop(copies):
    model, delay, rate, radius = tg.Linear(lags=2, weight_init="he"), 5, 0.02, 0.5
    run = tg.fit_online(
        KEY, model, X, delay=delay, learning_rate=rate, radius=radius, copies=copies
    )

    def project(w):
        return w * min(1, radius / np.linalg.norm(w))

    start = model.init(stream(KEY, "init"), X[:2, None])["params"]["readout"]["kernel"].ravel()
    weights, losses, squares = [project(np.asarray(start))] * delay, [], 0
    for t in range(300):
        if t >= delay:
            w, x = weights[-delay if copies else -1], DESIGN[t - delay]
            weights.append(project(w - rate * 2 * (w @ x - TARGET[t - delay]) * x))
        losses.append((weights[t] @ DESIGN[t] - TARGET[t]) ** 2)
        squares += 4 * losses[-1] * DESIGN[t] @ DESIGN[t]
    np.testing.assert_allclose(run.losses, losses, atol=1e-4)
    np.testing.assert_allclose(run.clipped_losses, np.minimum(1, np.array(losses) / 4), atol=1e-4)
    ball = {"type": "ineq", "fun": lambda w: radius**2 - w @ w}
    best = minimize(
        lambda w: np.mean((DESIGN @ w - TARGET) ** 2), [0, 0], constraints=ball, tol=1e-10
    )
    assert run.regret == pytest.approx(sum(losses) - 300 * best.fun, abs=0.01)
    if copies:
        assert run.regret_bound == pytest.approx(
            2 * delay * radius**2 / rate + rate * squares / 2, rel=1e-4
        )
        assert run.regret <= run.regret_bound
    else:
        assert run.regret_bound is None


def test_a_changed_value_reaches_the_weights_exactly_one_delay_later():
    model, delay, row = tg.TCN(depth=2, width=8, kernel_size=2, bias=True), 20, 100
    changed = X + 3 * (np.arange(302) == row)
    before, after = (tg.fit_online(KEY, model, x, delay=delay, horizon=2) for x in (X, changed))
    assert (before.window, before.horizon) == (4, 2)
    differs = np.flatnonzero(before.losses != after.losses) + 5  # by the target's row
    assert differs[0] == row
    assert differs[differs > row + 5][0] == row + delay
    assert (before.against, before.regret_bound) == ("last", None)


@pytest.mark.parametrize(
    ("values", "delay", "message"), [(X, 0, "delay"), (X, 300, "short"), (X * np.nan, 3, "missing")]
)
def test_refusals(values, delay, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.fit_online(KEY, tg.Linear(lags=2), values, delay=delay)


def test_no_target_is_learnt_from_before_it_is_known():
    process, model = tg.AR1(rho=0.9), tg.Linear(lags=1)
    x = process.sample(KEY, 20_000)
    for delay in 1, 23:
        with pytest.raises(tg.SettingsError, match="delay of at least 24"):
            tg.fit_online(KEY, model, x, delay=delay, horizon=24)
    run = tg.fit_online(KEY, model, x, delay=24, horizon=24)
    best = np.mean((x[24:] - 0.9**24 * x[:-24]) ** 2)
    assert run.losses.mean() > best
