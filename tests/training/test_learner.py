"""The pure core: its steps are `fit`, and JAX's transformations work through it in any order."""

import dataclasses
import gc

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sweep_tools import compilations

import tempgen_jax as tg
from tempgen_jax.models import forms_for
from tempgen_jax.training import advance, segment

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")]

KEY, KEYS = jax.random.key(0), jax.random.split(jax.random.key(1), 2)
X = np.asarray(tg.AR1(rho=0.8).sample(jax.random.key(2), 400))
MODEL = tg.TCN(depth=2, width=16, kernel_size=3, dropout=0.1)  # which the native kernel takes
TRAINING = tg.Training(steps=9, chunk=64, learning_rate=0.01)


def trained(learner, key=KEY, params=None):
    def step(state, _):
        return learner.step(state), None

    return learner.finish(jax.lax.scan(step, learner.init(key, params), length=learner.steps)[0])


def close(found, expected):
    chex.assert_trees_all_close(found, expected, rtol=1e-3, atol=1e-5)


def test_a_step_is_the_gradient_step_of_least_squares():
    training = tg.Training(
        steps=3, chunk=400, optimizer="sgd", learning_rate=0.1, validation_size=None
    )
    learner = tg.Learner(tg.Linear(lags=1), X, training)
    weight, x = -0.5, np.float64(X[:, 0])
    state = learner.init(KEY, {"readout": {"kernel": np.full((1, 1, 1), weight)}})
    for _ in range(learner.steps):
        state = learner.step(state)
        weight -= 0.1 * 2 * np.mean((weight * x[:-1] - x[1:]) * x[:-1])
        assert state.params["params"]["readout"]["kernel"].item() == pytest.approx(weight, 1e-4)
    assert learner.finish(state).train_loss == pytest.approx(np.var(weight * x[:-1] - x[1:]), 0.05)
    chex.assert_trees_all_equal(learner.step(state)[:-1], state[:-1])  # at the end it idles


def test_a_loop_a_scan_and_the_engines_loops_all_equal_fit():
    learner, expected = tg.Learner(MODEL, X, TRAINING), tg.fit(KEY, MODEL, X, TRAINING)
    stepped = cut = pooled = learner.init(KEY)
    for _ in range(learner.steps):
        stepped = learner.step(stepped)
    for steps in (2, 0, 3, 99):
        cut = jax.jit(advance)(learner, cut, steps)
        pooled = jax.jit(segment, static_argnums=2)(learner, pooled, 4)
    for fitted in (*map(learner.finish, (stepped, cut, pooled)), trained(learner)):
        close(fitted, expected)
    assert expected.kept_step > 0 and np.isfinite(expected.curve["validation_loss"]).all()


def test_jit_and_vmap_in_either_order_over_keys_values_and_settings():
    def trial(key, rho, rate):
        values = tg.AR1(rho=rho).sample(key, 400)
        training = tg.Training(epochs=2, chunk=64, learning_rate=rate)
        return trained(tg.Learner(MODEL, values, training), key)

    lanes = KEYS, jnp.array([0.2, 0.8]), jnp.array([0.01, 0.003])
    expected = trial(KEYS[1], 0.8, 0.003)
    for batched in (jax.jit(jax.vmap(trial)), jax.vmap(jax.jit(trial))):
        close(jax.tree.map(lambda x: x[1], batched(*lanes)), expected)


def test_a_scan_of_a_vmap_over_a_batch_of_learners():
    learners = jax.vmap(lambda x: tg.Learner(MODEL, x, TRAINING))(jnp.stack([-X, X]))
    start, step = jax.vmap(tg.Learner.init)(learners, KEYS), jax.vmap(tg.Learner.step)
    end, _ = jax.lax.scan(lambda s, _: (step(learners, s), None), start, length=learners.steps)
    found = jax.vmap(tg.Learner.finish)(learners, end)
    close(jax.tree.map(lambda x: x[1], found), tg.fit(KEYS[1], MODEL, X, TRAINING))


def test_holes_that_only_the_program_sees_end_the_training_early():
    holed, training = X.copy(), tg.Training(epochs=2, chunk=64)
    holed[100:250] = np.nan
    found = jax.jit(lambda x: trained(tg.Learner(MODEL, x, training)))(holed)
    close(found, tg.fit(KEY, MODEL, holed, training))
    assert found.steps < tg.Learner(MODEL, X, training).steps


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_derivatives_through_training_equal_finite_differences(optimizer):
    def loss(point):
        training = dataclasses.replace(TRAINING, optimizer=optimizer, learning_rate=point[0])
        return trained(tg.Learner(MODEL, point[1] * X, training)).validation_loss

    point, nudges = jnp.array([0.004, 1.0]), jnp.diag(jnp.array([1e-4, 1e-2]))
    losses = jax.jit(jax.vmap(loss))
    expected = (losses(point + nudges) - losses(point - nudges)) / (2 * nudges.diagonal())
    both = jnp.stack([point, point])
    found = [
        jax.jit(jax.vmap(jax.grad(loss)))(both)[0],
        jax.grad(lambda points: losses(points)[0])(both)[0],
        jax.jit(jax.jacfwd(loss))(point),
    ]
    assert np.abs(expected).min() > 0.1
    np.testing.assert_allclose(found, [expected] * 3, rtol=0.03)


def test_the_gradient_for_the_starting_weights_has_its_closed_form():
    training = tg.Training(
        steps=4, chunk=400, optimizer="sgd", learning_rate=0.1, validation_size=None
    )
    learner, x = tg.Learner(tg.Linear(lags=1), X, training), np.float64(X[:, 0])

    def end(weight):
        start = {"readout": {"kernel": jnp.full((1, 1, 1), weight)}}
        return trained(learner, params=start).params["params"]["readout"]["kernel"].sum()

    assert jax.grad(end)(0.3) == pytest.approx((1 - 0.2 * np.mean(x[:-1] ** 2)) ** 4, 1e-4)


def test_a_warm_start_goes_on_from_the_given_weights():
    first = tg.fit(KEY, MODEL, X, TRAINING)
    second = tg.fit(KEYS[0], MODEL, X, TRAINING, params=first.params)
    assert second.curve["validation_loss"][0] == pytest.approx(first.validation_loss.item(), 1e-4)
    assert second.validation_loss < first.validation_loss


def test_weights_that_do_not_fit_are_refused():
    params = tg.Learner(MODEL, X, TRAINING).init(KEY).params
    for model, message in [
        (dataclasses.replace(MODEL, depth=3), "for conv_2/kernel it needs .* they have none"),
        (dataclasses.replace(MODEL, depth=1), "for conv_1/kernel it needs none"),
        (dataclasses.replace(MODEL, width=8), r"needs \(3, 1, 8\), and they have \(3, 1, 16\)"),
        (tg.Ridge(3), "is solved"),
    ]:
        with pytest.raises(tg.SettingsError, match=message):
            tg.fit(KEY, model, X, TRAINING, params=params)


def test_fit_uses_the_native_kernel_and_follows_the_override(monkeypatch):
    def is_native():
        return "tempgen_" in str(jax.make_jaxpr(lambda x: tg.fit(KEY, MODEL, x, TRAINING))(X))

    usual = tg.fit(KEY, MODEL, X, TRAINING)
    assert is_native() == ("native" in forms_for(MODEL, jax.default_backend() != "cpu").forms)
    monkeypatch.setenv("TEMPGEN_KERNEL", "jax")
    assert not is_native()
    close(tg.fit(KEY, MODEL, X, TRAINING), usual)


def test_an_edited_global_of_a_users_loss_counts_in_the_next_fit():
    scale = [1.0]
    training = dataclasses.replace(TRAINING, loss=lambda p, t: scale[0] * (p - t) ** 2)
    before = tg.fit(KEY, tg.Ridge(2), X, training).train_loss.item()
    scale[0] = 3.0
    assert tg.fit(KEY, tg.Ridge(2), X, training).train_loss == pytest.approx(3 * before, 1e-5)


@pytest.mark.slow
def test_other_steps_and_our_metrics_compile_nothing_again():
    def fit(steps):
        return tg.fit(KEY, MODEL, X, dataclasses.replace(TRAINING, steps=steps), metrics="mae")

    fit(40)
    with compilations() as seen:
        assert int(fit(41).steps) == 41
    assert not seen


@pytest.mark.slow
def test_a_users_programs_are_freed_with_their_learner():
    def count():
        tg.fit(KEY, MODEL, X, TRAINING, metrics={"own": lambda a, b: a - b})
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    assert count() >= count()
