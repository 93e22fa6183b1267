"""Any optax optimiser, schedule, loss and metric, against a loop written by hand."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import tempgen_jax as tg
from tempgen_jax import _random

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
MODEL = tg.Linear(lags=2, bias=True, weight_init="he")


def fit(values, model=MODEL, metrics=None, **training):
    training = tg.Training(chunk=64, **{"validation_size": None} | training)
    return jax.jit(lambda key: tg.fit(key, model, values, training, metrics=metrics))(KEY)


def relative(prediction, target):
    """Its gradient is NaN on a target of 0, such as padding."""
    return jnp.abs(prediction / target - 1)


def muon(rate):
    """As its refusal says to write it."""
    kernel = optax.contrib.MuonDimensionNumbers((0, 1), 2)
    return optax.contrib.muon(
        rate,
        muon_weight_dimension_numbers=lambda weights: jax.tree.map(
            lambda w: kernel if w.ndim == 3 else None, weights
        ),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "optimizer", "loss"),
    [
        (
            {"optimizer": optax.lion, "schedule": lambda at: 1 - at**2, "loss": optax.log_cosh},
            optax.lion(lambda step: 1e-3 * (1 - (step / 6) ** 2)),
            optax.log_cosh,
        ),
        (
            {
                "optimizer": optax.adagrad(0.1),
                "schedule": optax.cosine_decay_schedule(1.0, 1),
                "loss": relative,
            },
            optax.adagrad(optax.cosine_decay_schedule(0.1, 6)),
            relative,
        ),
        (
            {"optimizer": lambda rate: optax.MultiSteps(optax.sgd(9 * rate), 2)},
            optax.MultiSteps(optax.sgd(9e-3), 2),
            optax.squared_error,
        ),
        (
            {"optimizer": lambda rate: optax.MultiSteps(optax.adam(rate), 3), "weight_decay": 30.0},
            optax.MultiSteps(optax.adamw(1e-3, weight_decay=30.0), 3),
            optax.squared_error,
        ),
        (
            {
                "optimizer": lambda rate: optax.chain(optax.sgd(rate), optax.apply_every(3)),
                "weight_decay": 30.0,
            },
            optax.MultiSteps(
                optax.chain(optax.add_decayed_weights(30.0), optax.sgd(1e-3)), 3, False
            ),
            optax.squared_error,
        ),
        ({"optimizer": muon}, muon(1e-3), optax.squared_error),
        (
            {"optimizer": "nadam", "weight_decay": 30.0, "clip_norm": 0.1},
            optax.chain(optax.clip_by_global_norm(0.1), optax.nadamw(1e-3, weight_decay=30.0)),
            optax.squared_error,
        ),
    ],
)
def test_equals_a_plain_optax_loop(settings, optimizer, loss):
    def objective(params):
        return loss(MODEL.apply(params, X)[1:-1], X[2:]).sum(axis=1).mean()

    def step(carry, _):
        change, state = optimizer.update(jax.grad(objective)(carry[0]), carry[1], carry[0])
        return (optax.apply_updates(carry[0], change), state), None

    start = MODEL.init(_random.stream(KEY, "init"), X)
    (params, _), _ = jax.lax.scan(step, (start, optimizer.init(start)), length=6)
    fitted = fit(
        X, steps=6, metrics={"worst": lambda p, t: abs(p - t).max(-1), "mae": "mae"}, **settings
    )
    chex.assert_trees_all_close(
        (fitted.params, fitted.train_loss), (params, objective(params)), atol=1e-5, rtol=1e-4
    )
    error = np.abs(MODEL.apply(params, X)[1:-1] - X[2:])
    expected = {"train_worst": error.max(axis=1).mean(), "train_mae": error.mean()}
    assert jax.tree.map(float, fitted.metrics) == pytest.approx(expected, rel=1e-4)


def on_kernels(optimizer):
    def labels(params):
        return jax.tree.map(lambda x: x.ndim > 1, params)

    return optax.partition({True: optimizer, False: optax.set_to_zero()}, labels)


FREE = optax.contrib.schedule_free_sgd(0.1)
SAM = optax.contrib.sam(optax.sgd(0.1), optax.sgd(0.3), sync_period=2)


@pytest.mark.slow
@pytest.mark.parametrize("keep", ["last", "best"])
@pytest.mark.parametrize("kind", ["free", "wrapped"])
def test_weights_are_scored_and_kept_at_the_evaluation_point(kind, keep):
    model, optimizer = tg.Linear(lags=2, bias=kind == "wrapped", weight_init="he"), FREE
    start = model.init(_random.stream(KEY, "init"), X)

    def loss(kernel, rows):
        params = jax.tree.map(lambda x: kernel if x.ndim > 1 else x, start)
        return optax.squared_error(model.apply(params, X)[1:-1], X[2:])[rows].sum(axis=1).mean()

    (kernel,) = (x for x in jax.tree.leaves(start) if x.ndim > 1)
    state, points = optimizer.init(kernel), [kernel]
    for _ in range(5):
        change, state = optimizer.update(jax.grad(loss)(kernel, np.s_[:48]), state, kernel)
        kernel += change
        points.append(optax.contrib.schedule_free_eval_params(state, kernel))
    given = on_kernels(optimizer) if kind == "wrapped" else optimizer
    fitted = fit(X, model, steps=5, optimizer=given, validation_size=10, checks=5, keep=keep)
    losses = [float(loss(point, np.s_[48:])) for point in points]
    np.testing.assert_allclose(fitted.curve["validation_loss"][-5:], losses[1:], rtol=1e-4)
    (kept,) = (x for x in jax.tree.leaves(fitted.params) if x.ndim > 1)
    np.testing.assert_allclose(kept, points[np.argmin(losses) if keep == "best" else 5], 1e-4)


@pytest.mark.slow
def test_a_pool_checks_at_the_evaluation_point_too():
    training = tg.Training(steps=24, optimizer=FREE, validation_size=50, checks=4, test_size=200)
    pooled, grouped = (
        tg.sweep(tg.AR1(rho=0.8), MODEL, training, {"n": 200}, 1, layout=layout).curves
        for layout in ("pooled", "grouped")
    )
    np.testing.assert_allclose(pooled["validation_loss"], grouped["validation_loss"], rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"optimizer": optax.contrib.muon}, r"Muon acts on.*muon_weight_dimension_numbers"),
        ({"optimizer": getattr(optax.contrib, "galore", optax.contrib.muon)}, "plain Adam"),
        ({"optimizer": optax.lookahead(optax.sgd(0.1), 5, 0.5)}, "a fast and a slow copy"),
        ({"optimizer": FREE, "schedule": "cosine"}, "Training's schedule"),
        ({"optimizer": SAM}, "uphill steps"),
        ({"optimizer": FREE, "norm_cap": 1.0}, "Training's norm_cap"),
        ({"optimizer": optax.contrib.schedule_free_sgd, "weight_decay": 0.1}, "'s weight_decay"),
    ],
)
def test_what_would_not_run_as_optax_documents_it_is_refused(settings, words):
    with pytest.raises(tg.SettingsError, match=words):
        tg.fit(KEY, MODEL, X, tg.Training(validation_size=None, **settings))
    with pytest.raises(tg.SettingsError, match=words):
        tg.plan(tg.AR1(), MODEL, tg.Training(**settings), {"n": 100})


@pytest.mark.slow
def test_a_line_search_reaches_the_closed_form():
    searched = fit(X, steps=30, optimizer=optax.lbfgs())
    chex.assert_trees_all_close(searched.params, fit(X, tg.Ridge(2, bias=True)).params, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "classes", "outputs"),
    [
        (optax.softmax_cross_entropy_with_integer_labels, 3, None),
        (optax.softmax_cross_entropy, 3, None),
        (optax.sigmoid_binary_cross_entropy, 2, 1),
    ],
)
def test_each_cross_entropy_gets_the_labels_in_its_own_form(loss, classes, outputs):
    labels = np.digitize(X[:, 0], [0, 0.8][: classes - 1]).astype(float)
    labels[[7, 30]] = np.nan  # which must cost their own rows, and no windows
    series = tg.Series(
        np.c_[labels, X], ("y", "a", "b"), target="y", exclude="y", labels=True, scaling="none"
    )
    model = tg.Linear(lags=2, bias=True, outputs=outputs)
    fitted = fit(series, model, "accuracy", steps=300, learning_rate=0.1, horizon=0, loss=loss)
    known = ~np.isnan(labels[1:])
    logits = np.asarray(tg.predict(model, fitted.params, series, horizon=0))[known]
    logits = np.c_[0 * logits, logits] if outputs else logits
    truth = labels[1:][known].astype(int)
    chosen = jax.nn.log_softmax(logits)[np.arange(57), truth]
    assert fitted.n == 57 and float(fitted.train_loss) == pytest.approx(
        -float(chosen.mean()), rel=1e-3
    )
    assert float(fitted.metrics["train_accuracy"]) == pytest.approx(
        np.mean(logits.argmax(1) == truth)
    )
    assert fitted.metrics["train_accuracy"] > 0.95


def test_predictions_line_up_with_their_windows_across_blocks_and_holes():
    x = np.arange(5000.0)
    x[2049] = np.nan
    made = tg.predict(tg.Naive(season=2), {}, x, horizon=[1, 4])
    expected = np.where(np.isnan(x[:-1] + x[1:]), np.nan, [x[:-1], x[1:]]).T
    np.testing.assert_array_equal(made[..., 0], expected)
