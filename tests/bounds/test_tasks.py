"""What the bounds say of wrappers, baselines, several leads and a zero read-out."""

import jax
import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax import models
from tempgen_jax._windows import Task
from tempgen_jax.bounds._capacity.bound import METHODS
from tempgen_jax.bounds._capacity.paper import uncovered

KEY, MIXING = jax.random.key(0), tg.AR1(rho=0.2)
X = np.float32(np.random.default_rng(0).normal(size=(2000, 2)))


def ones(model, task):
    shapes = jax.eval_shape(lambda: models.initialise(KEY, model, task))
    return jax.tree.map(lambda w: np.full(w.shape, 0.1, np.float32), shapes)


@pytest.mark.parametrize(
    ("model", "task", "message"),
    [
        (tg.Linear(2, outputs=1), Task(2, (3,)), "axis of leads"),
        (tg.PerChannel(tg.Linear(2)), Task(2, (1, 2)), "axis of leads"),
        (tg.Linear(2), Task(2, 1, (1,)), "named targets"),
        (tg.Windowed(tg.Linear(2), 2), Task(2, 1, (1,)), "named targets"),
    ],
)
def test_weights_for_another_task_are_refused(model, task, message):
    params = ones(model, task)
    for attempt in (
        lambda: tg.certify(X, model=model, params=params, mixing=MIXING),
        lambda: tg.bound("path", model, params, X, mixing=MIXING),
        lambda: tg.bound("counting", model, params, X, mixing=MIXING),
        lambda: tg.noise_level(X, model=model, params=params),
    ):
        with pytest.raises(tg.NotCovered, match=message):
            attempt()


@pytest.mark.slow
def test_norm_balls_cover_neither_wrappers_nor_leads():
    wrapped, plain, x = tg.PerChannel(tg.Linear(2)), tg.Linear(2), X[:, :1]
    with pytest.raises(tg.NotCovered, match=r"PerChannel\(Linear\)"):
        tg.bound("path", wrapped, ones(wrapped, 1), x, mixing=MIXING)
    with pytest.raises(tg.NotCovered, match=r"PerChannel\(Linear\)"):
        tg.rademacher(KEY, wrapped, X, radius=1)
    with pytest.raises(tg.NotCovered, match="one lead"):
        tg.rademacher(KEY, plain, X, params=ones(plain, Task(1, (1, 2))))
    assert "leads" in uncovered(plain, Task(1, (1,))) and uncovered(plain, Task(1)) is None
    found = tg.norms(wrapped, ones(wrapped, Task(2, (1, 2, 3))))
    assert np.exp(found.log_path_norm) == pytest.approx(0.6) and found.l21 == pytest.approx(
        0.18**0.5
    )


def test_a_posterior_needs_weights_and_one_lead():
    with pytest.raises(tg.NotCovered, match="no weights"):
        tg.fit_posterior(KEY, tg.Naive(), X, mixing=MIXING)
    with pytest.raises(tg.NotCovered, match="one lead"):
        tg.fit_posterior(KEY, tg.Linear(2), X, mixing=MIXING, training=tg.Training(horizon=[1, 2]))


def test_a_seasonal_forecast_is_certified_at_its_own_horizon():
    x = np.tile(X[:3], (500, 1))
    options = {"mixing": MIXING, "horizon": 2}
    found = tg.certify(x, model=tg.PerChannel(tg.Naive(3)), params={}, **options)
    assert found.value == tg.certify(np.zeros(len(x) - 4), window=3, gap=4, **options).value
    assert tg.bound("counting", tg.Naive(3), {}, x, **options).terms["training loss"] == 0


@pytest.mark.parametrize("method", METHODS)
def test_a_zero_read_out_has_a_bound(method):
    model = tg.TCN(2, 2, 2)
    params = ones(model, 1)
    params["params"]["readout"]["kernel"] *= 0
    found = tg.bound(method, model, params, X[:, :1], mixing=MIXING)
    assert np.minimum(1, X[3:, 0] ** 2 / 4).mean() < found.value < np.inf


@pytest.mark.parametrize(
    "call",
    [
        lambda **route: tg.bound("tcn", tg.Linear(1), {}, X, mixing=MIXING, **route),
        lambda **route: tg.bounds.vc(3, 1000, **route),
        lambda **route: tg.bounds.rademacher_gap(0.1, 1000, **route),
        lambda **route: tg.certify(np.zeros(1000), window=1, mixing=MIXING, **route),
    ],
)
def test_an_array_is_no_route(call):
    with pytest.raises(tg.SettingsError, match="Unknown route"):
        call(route=np.ones(3))


LINEAR = tg.Linear(2, outputs=1)
WEIGHTS = ones(LINEAR, 2)
WITH_A_MODEL = {
    "certify": lambda x: tg.certify(x, model=LINEAR, params=WEIGHTS, mixing=MIXING).value,
    "bound": lambda x: tg.bound("counting", LINEAR, WEIGHTS, x, mixing=MIXING).value,
    "noise_level": lambda x: tg.noise_level(x, model=LINEAR, params=WEIGHTS).trace,
    "fit_posterior": lambda x: tg.fit_posterior(KEY, LINEAR, x, mixing=MIXING, prefix=0).kl,
    "fit_online": lambda x: tg.fit_online(KEY, LINEAR, x, delay=3).regret,
}


@pytest.mark.parametrize("name", WITH_A_MODEL)
def test_no_setting_of_a_series_is_ignored(name):
    call = WITH_A_MODEL[name]
    with pytest.raises(tg.SettingsError, match="scaling="):
        call(tg.Series(X))
    for roles in {"target": "x2"}, {"exclude": "x1"}:
        with pytest.raises(tg.NotCovered, match="would ignore"):
            call(tg.Series(X, scaling="none", **roles))


def test_a_series_that_asks_for_nothing_is_its_values():
    certify = WITH_A_MODEL["certify"]
    assert certify(tg.Series(X, scaling="none")) == certify(X)
    losses, options = np.full(1999, 0.1), {"mixing": MIXING, "delay": 9, "window": 1}
    assert tg.bounds.online(losses, values=tg.Series(X), **options).certified  # it runs no model
