"""Rademacher estimates, against all sign vectors, brute force and closed-form upper bounds."""

import itertools

import jax
import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.complexity._ascent import last_outputs

KEY = jax.random.key(0)
SIGNS = np.array(list(itertools.product([-1.0, 1.0], repeat=6)))


def normal(*shape):
    return np.random.default_rng(1).standard_normal(shape).astype(np.float32)


def circle(order, count):
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    points = np.stack([np.cos(angle), np.sin(angle)])
    return points / np.linalg.norm(points, order, axis=0)


@pytest.mark.parametrize(("norm", "order"), [("l2", 2), ("l1", 1)])
def test_linear_balls_match_enumeration_and_stay_below_their_bounds(norm, order):
    x, ball = normal(6, 2), {"norm": norm, "radius": 3}
    brute = (SIGNS @ x @ (3 * circle(order, 4000))).max(axis=1) / 6
    every = tg.rademacher(KEY, tg.Linear(lags=2), x, signs=SIGNS, **ball)
    np.testing.assert_allclose(every.suprema, brute, rtol=1e-4)
    drawn = tg.rademacher(KEY, tg.Linear(lags=2), x, draws=4000, **ball)
    assert drawn.se == pytest.approx(brute.std() / np.sqrt(4000), rel=0.05)
    assert abs(drawn.value - brute.mean()) < 4 * drawn.se
    upper = np.linalg.norm(x) / 6 if order == 2 else np.abs(x).max() * np.sqrt(2 * np.log(4) / 6)
    assert every.value <= 3 * upper
    assert every.label == "exact supremum"


def test_the_ball_through_linear_weights_counts_the_bias():
    params = {"params": {"readout": {"kernel": np.full((2, 1, 1), -1.0), "bias": np.ones(1)}}}
    x = normal(6, 2)
    found = tg.rademacher(KEY, tg.Linear(lags=2, bias=True), x, params=params, signs=SIGNS, c=2)
    expected = 2.5 * np.abs(SIGNS @ np.c_[x, np.full(6, 2)]).max(axis=1) / 6
    np.testing.assert_allclose(found.suprema, expected, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("norm", "order", "gain"),
    [("frobenius", 2, 1), ("l21", 2, 1), ("tap", 1, 1), ("path", 1, 1), ("filter", 2, 2**0.5)],
)
def test_ascent_finds_the_brute_force_supremum_of_a_tiny_net(norm, order, gain):
    """With one hidden layer the best net repeats its best unit, which a fine grid finds."""
    x, model = normal(6, 2), tg.MLP(lags=2, depth=1, width=2)
    brute = 6 * gain * np.abs(SIGNS @ np.maximum(x @ circle(order, 40_000), 0)).max(axis=1) / 6
    radius = 6 if norm == "path" else [2, 3]
    found = tg.rademacher(KEY, model, x, norm=norm, radius=radius, signs=SIGNS, restarts=24)
    assert (found.suprema <= brute * 1.001).all()
    assert found.value == pytest.approx(brute.mean(), rel=0.02)
    assert found.label == "lower estimate"


@pytest.mark.slow
def test_a_tcn_stays_between_a_member_of_its_class_and_the_upper_bounds():
    x, model = normal(40, 4), tg.TCN(depth=2, width=4, kernel_size=2)
    signs, scale = np.sign(normal(48, 40)[-8:]), np.linalg.norm(x, axis=0).max()
    one_path = np.abs(signs @ np.maximum(x[:, -1], 0)).mean() / 40
    uppers = {
        "tap": 1 + np.sqrt(2 * (2 * np.log(2) + np.log(4))),
        "path": np.sqrt(2 * (2 * np.log(2) + np.log(2 * 5))),
    }
    for norm, upper in uppers.items():
        found = tg.rademacher(KEY, model, x, norm=norm, radius=1, signs=signs)
        assert one_path < found.value < upper * scale / 40


@pytest.mark.slow
def test_overlapping_taps_gain_the_root_of_the_kernel_size_at_each_layer():
    model = tg.TCN(depth=3, width=2, kernel_size=3)
    found = tg.rademacher(
        KEY, model, np.ones((6, 15)), norm="frobenius", radius=1, signs=SIGNS[-2:], restarts=8
    )
    np.testing.assert_allclose(found.suprema, 3**1.5 * np.array([4, 6]) / 6, rtol=1e-2)


def test_skipping_unread_positions_changes_no_prediction():
    model = tg.TCN(
        depth=3, width=3, kernel_size=2, dilation_base=3, bias=True, residual=True, outputs=1
    )
    x = normal(5, model.receptive_field, 2)
    shapes = jax.eval_shape(model.init, KEY, x)
    params = jax.tree.map(lambda leaf: normal(*leaf.shape), shapes)
    expected = jax.jit(model.apply)(params, x)[:, -1, 0]
    np.testing.assert_allclose(jax.jit(last_outputs)(model.network(params), x), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": tg.MLP(lags=2, bias=True), "norm": "l21"}, 'norm="path" does'),
        ({"windows": np.ones((6, 2, 2))}, "outputs=1"),
        ({"windows": np.ones((6, 3))}, "reads 2 step"),
        ({"windows": np.full((6, 2), np.nan)}, "finite"),
        ({"radius": None}, "radius, or params"),
        ({"radius": [1, 2]}, "one for each layer"),
        ({"radius": -1}, "above 0"),
        ({"signs": np.zeros((2, 6))}, "1 or -1"),
        ({"draws": 0}, "draws"),
    ],
)
def test_refusals(changes, message):
    arguments = {"model": tg.MLP(lags=2), "windows": np.ones((6, 2)), "radius": 1} | changes
    with pytest.raises(tg.TempgenError, match=message):
        tg.rademacher(KEY, **arguments)
