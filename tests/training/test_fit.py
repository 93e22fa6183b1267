import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg
from tempgen_jax import _random

KEY = jax.random.key(0)
X = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=300)).astype(np.float32)[:, None]
fit = jax.jit(tg.fit, static_argnums=1)


def assert_close(first, second):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), first, second)


@pytest.mark.slow
def test_converges_to_least_squares_on_the_unbroken_windows():
    x = X[:, 0].copy()
    x[[0, 50, 51, 200]] = np.nan
    x[90:170] = np.nan  # leaves a whole run without targets
    windows = np.lib.stride_tricks.sliding_window_view(x, 5)
    windows = windows[~np.isnan(windows).any(axis=1)]
    design = np.c_[windows[:, :3], np.ones(len(windows))]
    solution, (residual,), *_ = np.linalg.lstsq(design, windows[:, 4])
    training = tg.Training(
        steps=4000,
        chunk=32,
        horizon=2,
        optimizer="sgd",
        learning_rate=0.02,
        schedule="cosine",
        validation_size=None,
    )
    # Eagerly and as a masked array, whose hidden values must count as missing.
    masked = np.ma.array(np.nan_to_num(x, nan=-999), mask=np.isnan(x))
    fitted = tg.fit(KEY, tg.Linear(lags=3, bias=True, weight_init="he"), masked, training)
    layer = fitted.params["params"]["readout"]
    np.testing.assert_allclose(np.r_[np.ravel(layer["kernel"]), layer["bias"]], solution, atol=2e-3)
    assert float(fitted.train_loss) == pytest.approx(residual / len(windows), rel=1e-4)
    assert (fitted.n, fitted.steps, fitted.diverged) == (len(windows), 4000, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "optimizer"),
    [
        (
            {"weight_decay": 0.5, "schedule": "cosine", "clip_norm": 0.5},
            optax.chain(
                optax.clip_by_global_norm(0.5),
                optax.adamw(optax.cosine_decay_schedule(0.01, 8), weight_decay=0.5),
            ),
        ),
        (
            {"optimizer": "momentum", "schedule": "linear", "batch": 3, "chunk": 100},
            optax.sgd(optax.linear_schedule(0.01, 0, 8), momentum=0.9),
        ),
    ],
)
def test_equals_a_plain_optax_loop(settings, optimizer):
    model = tg.TCN(depth=2, width=4, kernel_size=2, bias=True, weight_init="he")

    def loss(params):
        return jnp.mean((model.apply(params, X)[9:-1] - X[10:]) ** 2)

    @jax.jit
    def step(params, state):
        change, state = optimizer.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, change), state

    params = jax.jit(model.init)(_random.stream(KEY, "init"), X)
    state = jax.jit(optimizer.init)(params)
    for _ in range(8):
        params, state = step(params, state)
    fitted = fit(
        KEY,
        model,
        X,
        tg.Training(epochs=8, learning_rate=0.01, context=10, validation_size=None, **settings),
    )
    assert_close((fitted.params, fitted.train_loss), (params, jax.jit(loss)(params)))


@pytest.mark.slow
def test_a_member_that_blows_up_under_vmap_touches_no_other():
    model = tg.MLP(lags=2, depth=1, width=3, bias=True)

    def run(rate, n, x):
        training = tg.Training(
            epochs=3, chunk=32, learning_rate=rate, clip_norm=1.0, validation_size=None
        )
        return tg.fit(KEY, model, x, training, n=n)

    rates, ns = np.array([0.01, 1e30, 0.02], np.float32), np.array([100, 200, 250])
    together = jax.device_get(jax.jit(jax.vmap(run, (0, 0, None)))(rates, ns, X))
    assert together.diverged.tolist() == [False, True, False]
    assert together.steps.tolist() == [12, 21, 24]
    # Alone, and without the rows that follow its last target.
    alone = jax.jit(run)(rates[0], ns[0], X[:102])
    assert_close(jax.tree.map(lambda leaf: leaf[0], together), alone)


class Own(nn.Module):
    receptive_field: int = 24

    @nn.compact
    def __call__(self, x, deterministic):
        return nn.Dense(1)(nn.Dropout(0.5)(x, deterministic))


def test_train_loss_has_final_weights_no_dropout_and_no_warm_up_rows():
    x = np.c_[X, X[::-1]]
    fitted = fit(
        KEY, Own(), x, tg.Training(epochs=1, chunk=64, learning_rate=0.1, validation_size=None)
    )
    layer = jax.device_get(fitted.params["params"]["Dense_0"])
    error = x[23:-1] @ layer["kernel"] + layer["bias"] - x[24:, :1]
    assert fitted.n == 300 - 24
    assert float(fitted.train_loss) == pytest.approx(np.mean(error**2), rel=1e-5)


@pytest.mark.slow
def test_x64_leaves_the_result_unchanged():
    model, training = tg.MLP(2, 1, 3, dropout=0.2), tg.Training(steps=5, chunk=32, batch=2)
    single = fit(KEY, model, X, training)
    with jax.enable_x64():
        assert_close(fit(KEY, model, X.astype(float), training), single)


def test_scoring_asks_for_full_precision():
    program = fit.lower(
        KEY, tg.Linear(lags=2, weight_init="he"), X, tg.Training(steps=1, validation_size=None)
    ).as_text()
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert sum("HIGHEST" in line for line in products) == 1 < len(products)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": X[:4]}, "too short"),
        ({"values": np.where(np.arange(300) % 4, X[:, 0], np.nan)}, "too short"),
        ({"n": 297}, "296 target"),
        ({"values": X[None]}, "shape"),
        ({"values": ["a", "b"]}, "numbers"),
        ({"values": [[1, 2], [3]]}, "same length"),
        ({"values": np.r_[np.arange(9.0), 1e60]}, "float32"),
        ({"training": {"epochs": 2}}, "tg.Training"),
        ({"training": tg.Training(context=3)}, "reads 4 steps"),
        ({"training": tg.Training(epochs=2**30, chunk=4)}, "Lower epochs"),
        ({"model": tg.Linear(lags=4, outputs=2)}, "at most 1 output"),
        ({"key": 0}, "random key"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    arguments = {"key": KEY, "model": tg.Linear(lags=4), "values": X} | change
    with pytest.raises(tg.TempgenError, match=message):
        jax.eval_shape(lambda: tg.fit(**arguments))


@pytest.mark.parametrize(
    "setting",
    [
        {"epochs": 1, "steps": 1},
        {"steps": 0},
        {"horizon": None},
        {"learning_rate": -1},
        {"weight_decay": 10**400},
        {"clip_norm": 0},
        {"loss": "mse"},
        {"batch": 2**20, "chunk": 2**20},
    ],
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(tg.SettingsError, match=next(iter(setting))):
        tg.Training(**setting)


def test_a_batch_that_cannot_fit_is_refused_from_shapes():
    with pytest.raises(tg.SettingsError, match=r"1,073,741,824 targets would need .* Lower batch"):
        tg.fit(KEY, tg.TCN(depth=2, width=512), X, tg.Training(batch=2**21))
