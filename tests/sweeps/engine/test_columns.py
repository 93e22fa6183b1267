"""The table's columns, against closed forms and NumPy."""

import math

import flax.linen as nn
import jax
import numpy as np
import pytest
from sweep_tools import LINEAR, MODEL, TRAINING

import tempgen_jax as tg
from tempgen_jax._random import stream


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_least_squares_has_a_gap_of_2k_over_n_at_any_rho():
    training = tg.Training(
        steps=600,
        chunk=3000,
        learning_rate=0.03,
        schedule="cosine",
        test_size=20_000,
        validation_size=None,
    )
    over = {"rho": [0.2, 0.8], "n": 3000}
    results = tg.sweep(
        tg.AR1(scale="innovation"), tg.Linear(lags=32, weight_init="he"), training, over, seeds=64
    )
    for row in results.summary("gap_cv", by="rho").itertuples():
        assert row.se < 0.001
        assert abs(row.mean - 2 * 32 / 3000) < 3.5 * row.se


@pytest.mark.slow
def test_every_column_follows_from_the_weights_and_the_paths():
    process, model = tg.AR1(rho=0.6), tg.TCN(depth=2, width=4, kernel_size=3, weight_init="he")
    n, context, horizon, field = 1000, 20, 2, 7
    training = tg.Training(
        steps=30, context=context, horizon=horizon, test_size=3000, validation_size=None
    )
    results = tg.sweep(process, model, training, {"n": [30, n]}, seeds=[7])
    few, row, weights = results.table.iloc[0], results.table.iloc[1], results.weights(1)
    key, reach = jax.random.key(7), context + horizon - 1

    def errors(name, count):
        x = np.asarray(process.sample(stream(key, name), reach + count))
        newest = slice(reach - horizon, -horizon)
        return x, x[reach:] - np.asarray(model.apply(weights, x))[newest], x[newest]

    (x, train, train_last), (y, test, test_last) = errors("train", n), errors("test", 3000)
    best_test = np.mean((y[reach:] - 0.36 * test_last) ** 2)
    best_gap = best_test - np.mean((x[reach:] - 0.36 * train_last) ** 2)
    gap = np.mean(test**2) - np.mean(train**2)
    kernels = [weights["params"][name]["kernel"] for name in ("conv_0", "conv_1", "readout")]
    l21 = [np.sqrt((w**2).sum((0, 1))).sum() for w in kernels]

    spacing = field + horizon - 1 + math.ceil(math.log(n / 0.01) / -math.log(0.6))
    anchors = reach - 1 + spacing * np.arange(1, n // spacing + 1)
    scale = max(np.linalg.norm(x[anchors - horizon - lag]) for lag in range(field))
    norm = np.prod([np.linalg.norm(np.linalg.norm(w, axis=1).sum(0)) for w in kernels])
    level = math.ceil(math.log(norm, 1.1))
    complexity = 1.1**level * scale * (1 + math.sqrt(2 * math.log(4 * field))) / len(anchors)
    confidence = math.sqrt(math.log((level + 1) * (level + 2) / 0.04) / (2 * len(anchors)))
    assert (len(anchors) - 1) * process.beta(spacing - (field + horizon - 1)) < 0.01

    expected = {
        "n_eff": n / 4,
        "train_loss": np.mean(train**2),
        "gap": gap,
        "gap_cv": gap - best_gap,
        "excess_risk": np.mean(test**2) - best_test,
        "gap_clipped": np.minimum(1, test**2 / 4).mean() - np.minimum(1, train**2 / 4).mean(),
        "persistence_loss": np.mean((y[reach:] - test_last) ** 2),
        "mean_loss": np.mean((y[reach:] - x[reach:].mean()) ** 2),
        "l21_sum": sum(l21),
        "log_l21_product": np.log(l21).sum(),
        "log_frobenius_product": sum(np.log(np.linalg.norm(w)) for w in kernels),
        "log_spectral_product": sum(np.log(tg.operator_norm(w)) for w in kernels),
        "gap_bound": 2 * complexity + 3 * confidence,
        "bound_v1": 8 * max(l21) * math.sqrt(6 * math.log(n) / n) + 1 + math.sqrt(math.log(20) / n),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4, abs=1e-5)
    assert row.bound_note == f"vacuous; {len(anchors)} anchors; known beta"
    assert math.isnan(few.gap_bound) and "too few anchors" in few.bound_note

    fitted = tg.fit(key, model, x, training)  # a trial is `fit` on its training path
    assert float(fitted.train_loss) == pytest.approx(row.train_loss, rel=1e-4)


@pytest.mark.slow
def test_the_bound_refuses_biases():
    row = tg.sweep(tg.AR1(), MODEL, TRAINING, {"n": 900}, 1).table.iloc[0]
    assert math.isnan(row.gap_bound) and "biases" in row.bound_note


class Mine(nn.Module):
    features: int = 4
    receptive_field: int = 3

    @nn.compact
    def __call__(self, x, deterministic):
        h = nn.tanh(nn.Conv(self.features, (3,), padding="CAUSAL")(x))
        return nn.Dense(1)(nn.Dropout(0.1)(h, deterministic=deterministic))


@pytest.mark.slow
def test_a_users_module_beside_a_built_in_one():
    over = {"model": {"mine": Mine(), "linear": LINEAR}, "features": [3], "n": 900, "steps": 800}
    results = tg.sweep(tg.AR1(rho=0.8), LINEAR, TRAINING, over, seeds=1)
    mine, linear = results.table.itertuples()
    assert (mine.model, mine.features, math.isnan(linear.features)) == ("mine", 3, True)
    assert mine.excess_risk < 0.05 and linear.excess_risk < 0.05
    assert "built-in" in mine.bound_note and np.isfinite(linear.gap_bound)
    y = Mine(features=3).apply(results.weights(mine), np.ones((9, 1)), deterministic=True)
    assert y.shape == (9, 1)


def test_a_trial_in_two_arms_trains_once():
    over = [{"arm": "matched", "n_eff": 300}, {"arm": "equal n", "n": [900, 800]}]
    arguments = (tg.AR1(rho=0.5), LINEAR, TRAINING, over, 1)
    table = tg.sweep(*arguments).table
    assert table["arm"].tolist() == ["matched", "equal n", "equal n"]
    assert table["trial"][0] == table["trial"][1] != table["trial"][2]
    assert tg.plan(*arguments).trials == 2
