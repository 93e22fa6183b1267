import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax import models
from tempgen_jax._windows import Task
from tempgen_jax.training import _solve


def solve(model, task, read, blocks, penalty):
    if models.is_naive(model):
        return {}
    return _solve.solve(model, task, _solve.reduced(model, task, read, blocks), penalty)


def reader(rows, task, lags, block=64):
    """The arguments of `solve`, then every window and its targets. The last block holds NaN."""
    count = len(rows) - lags - max(task.leads) + 1
    blocks = -(-count // block)
    padded = np.pad(rows, ((0, block), (0, 0)), constant_values=np.nan)
    at = np.arange(blocks * block)
    targets = padded[np.add.outer(at + lags - 1, np.array(task.horizon))]
    targets = targets[..., list(task.targets or range(task.inputs))]
    targets = targets == np.arange(task.classes) if task.classes else targets

    def read(index):
        def cut(array, size):
            return jax.lax.dynamic_slice_in_dim(jnp.float32(array), index * block, size)

        inputs = cut(padded[:, : task.inputs], block + lags - 1)
        return inputs, cut(targets, block), cut(at, block) < count

    windows = rows[at[:count, None] + np.arange(lags), : task.inputs]
    return (read, blocks), windows, targets[:count].astype(float)


def lstsq(design, targets, penalty=0.0, bias=False):
    design, targets = (np.float64(a.reshape(len(design), -1)) for a in (design, targets))
    x_mean, y_mean = bias * design.mean(0), bias * targets.mean(0)
    ridge = penalty**0.5 * np.eye(design.shape[1])
    zeros = np.zeros((len(ridge), len(y_mean)))
    stacked = np.vstack([design - x_mean, ridge]), np.vstack([targets - y_mean, zeros])
    weights = np.linalg.lstsq(*stacked, rcond=1e-9)[0]
    return weights, y_mean - x_mean @ weights


def walk(length=300, channels=3):
    return np.float32(np.random.default_rng(0).normal(size=(length, channels)).cumsum(0))


@pytest.mark.slow
@pytest.mark.parametrize("season", [1, 3])
def test_naive_continues_a_periodic_series_from_its_latest_season(season):
    x, task = walk(10), Task(3, (1, 2, 3, 4, 7), (2, 0))
    found = models.predict(tg.Naive(season), {}, x, task=task)
    for window, forecast in enumerate(found):
        seen = list(x[: window + season, [2, 0]])
        for _ in range(7):
            seen.append(seen[-season])
        np.testing.assert_array_equal(forecast, [seen[lead - 8] for lead in task.leads])
    same = models.predict(tg.PerChannel(tg.Naive(season)), {}, x, task=task)
    np.testing.assert_array_equal(same, found)


@pytest.mark.parametrize("model", [tg.Naive(), tg.PerChannel(tg.Ridge(2))])
@pytest.mark.parametrize(
    ("task", "message"), [(Task(2, 1, (2,)), "not among"), (Task(2, 1, (1,), 3), "labels")]
)
def test_a_target_without_a_past_is_refused(model, task, message):
    with pytest.raises(tg.SettingsError, match=message):
        models.initialise(jax.random.key(0), model, task)


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (tg.Ridge(4, outputs=2), Task(3)),
        (tg.Ridge(4, bias=True), Task(2, (1, 3), (2, 0))),
        (tg.PerChannel(tg.Ridge(4, bias=True)), Task(3, (1, 3), (2, 0))),
    ],
)
def test_ridge_matches_lstsq_for_a_batch_of_penalties(model, task):
    (read, blocks), design, targets = reader(walk() + 20, task, 4)
    ridge, penalties = models.unwrapped(model), np.array([0.0, 50.0])
    if ridge is not model:
        design = np.concatenate([design[..., channel] for channel in task.targets])
        targets = np.concatenate(np.moveaxis(targets, -1, 0))
    solved = jax.jit(jax.vmap(lambda *traced: solve(model, task, read, *traced)))
    found = solved(np.full(2, blocks), penalties)["params"]["readout"]
    for index, penalty in enumerate(penalties):
        weights, bias = lstsq(design, targets[..., : ridge.outputs], penalty, ridge.bias)
        np.testing.assert_allclose(found["kernel"][index].ravel(), weights.ravel(), atol=1e-4)
        if ridge.bias:
            np.testing.assert_allclose(found["bias"][index].ravel(), bias, atol=1e-3)


@pytest.mark.slow
def test_ridge_takes_the_smallest_weights_when_channels_repeat_or_are_constant():
    x = walk(5000, 1)
    task, rows = Task(3), np.hstack([x, 2 * x, np.full_like(x, 300)])
    arguments, design, targets = reader(rows, task, 2, block=16)
    found = solve(tg.Ridge(2, bias=True), task, *arguments, 0.0)["params"]["readout"]
    weights = lstsq(design, targets, bias=True)[0]
    np.testing.assert_allclose(found["kernel"].reshape(6, 3), weights, atol=2e-3)


def test_ridge_keeps_what_normal_equations_would_lose():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000, 1))
    task, rows = Task(2, 0, (2,)), np.float32(np.hstack([x, x + 1e-4 * noise, noise]))
    arguments, design, targets = reader(rows, task, 1)
    found = solve(tg.Ridge(1), task, *arguments, 0.0)["params"]["readout"]["kernel"]
    np.testing.assert_allclose(found[0], lstsq(design, targets)[0], rtol=0.01)


def test_one_score_for_two_classes_is_positive_for_the_second():
    x = np.float32(np.random.default_rng(0).normal(size=(100, 1)))
    task, model = Task(1, 0, (1,), 2), tg.Ridge(1, outputs=1)
    params = solve(model, task, *reader(np.hstack([x, x > 0]), task, 1)[0], 0.0)
    np.testing.assert_array_equal(models.predict(model, params, x, task=task) > 0, x > 0)


def test_which_models_are_solved():
    class Squashed(tg.Ridge):
        def __call__(self, x):
            return jnp.tanh(super().__call__(x))

    cases = [tg.PerChannel(tg.Naive()), tg.PerChannel(tg.Ridge(2, 3)), tg.Linear(), Squashed(2)]
    assert [models.is_solved(model) for model in cases] == [True, True, False, False]
    assert [models.is_naive(model) for model in cases] == [True, False, False, False]
    assert [models.penalty_of(model) for model in cases] == [None, 3.0, None, None]
    assert models.settings(tg.Ridge(2))[0].unnamed is dataclasses.MISSING
    with pytest.raises(tg.SettingsError, match="penalty"):
        tg.Ridge(2, penalty=-1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "mse"),
    [(tg.Naive(), 1.2944), (tg.Naive(24), 0.5122), (tg.PerChannel(tg.Ridge(336)), 0.3701)],
)
def test_the_published_errors_on_etth1(real_data, model, mse):
    rows = pd.read_csv(real_data / "csv" / "ETTh1.csv").to_numpy()[:14_400, 1:].astype(float)
    rows = np.float32((rows - rows[:8640].mean(0)) / rows[:8640].std(0))
    task, lags = Task(7, tuple(range(1, 97))), model.receptive_field
    params = solve(model, task, *reader(rows[:8640], task, lags, 512)[0], 0.0)
    test = rows[11_520 - lags :]
    errors = models.predict(model, params, test[:-96], task=task) - reader(test, task, lags)[2]
    assert len(errors) == 2785 and np.mean(np.float64(errors) ** 2) == pytest.approx(mse, abs=6e-5)
