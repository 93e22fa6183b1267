import dataclasses
from unittest import mock

import flax.linen as nn
import jax
import numpy as np
import pytest
from jax._src.interpreters import mlir

import tempgen_jax as tg
from tempgen_jax.complexity._logs import log

operator_norm = jax.jit(tg.operator_norm)
norms = jax.jit(tg.norms, static_argnums=0)


def toeplitz_norm(kernel, length, dilation=1):
    shifts = (np.eye(length, k=-tap * dilation) for tap in range(len(kernel)))
    return np.linalg.norm(sum(map(np.kron, shifts, kernel.astype(float))), 2)


def filled(model, fill):
    shapes = jax.eval_shape(model.init, jax.random.key(0), np.zeros((4, 1), np.float32))
    return jax.tree.map(lambda w: np.asarray(fill(w.shape), np.float32), shapes)


@pytest.mark.parametrize("shape", [(1, 4, 3), (2, 1, 1), (5, 1, 4), (3, 2, 3)])
def test_operator_norm_is_a_tight_upper_bound(shape):
    kernels = np.random.default_rng(0).normal(size=(30, *shape)).astype(np.float32)
    bounds = np.asarray(jax.jit(jax.vmap(tg.operator_norm))(kernels))
    response = np.fft.rfft(kernels.astype(float), n=2048, axis=1)
    ratio = bounds / np.linalg.norm(response, 2, axis=(2, 3)).max(axis=1)
    assert ratio.min() >= 1 and ratio.max() < 1.001
    for kernel, bound in zip(kernels[:2], bounds, strict=False):
        assert 1 <= bound / toeplitz_norm(kernel, 120) < 1.005
        assert toeplitz_norm(kernel, 30, dilation=4) <= bound


@pytest.mark.parametrize(
    ("kernel", "exact"),
    [
        (np.eye(32), 1),
        (np.outer(np.full(32, 2.0), np.ones(32)), 64),
        (np.zeros((5, 1, 1)), 0),
        (np.ones((5, 1, 1)), 5),  # the reshaped kernel has norm 2.24
        (np.full((5, 1, 1), 1e37), 5e37),
        (np.full((5, 1, 1), 1e-30), 5e-30),
        (np.array([1e38, 0, 0, 0, 0]).reshape(5, 1, 1), 1e38),
    ],
)
def test_operator_norm_of_special_kernels(kernel, exact):
    assert exact <= float(operator_norm(kernel)) <= 1.001 * exact


@pytest.mark.parametrize("taps", [(1.0, 1.0), (1.0, -1.0), (0.0, 0.0)])
def test_gradient_is_right_for_a_filter_that_blocks_a_frequency(taps):
    gradient = jax.jit(jax.grad(tg.operator_norm))(np.reshape(taps, (2, 1, 1)))
    np.testing.assert_allclose(np.ravel(gradient), taps, atol=1e-3)  # the norm is |a| + |b|


@pytest.mark.parametrize(
    "kernel", [np.ones(3), np.ones((0, 1, 1)), [[1j]], [["a"]], [[1e300]], [[1e-60]]]
)
def test_bad_kernels_are_refused(kernel):
    with pytest.raises(tg.SettingsError, match="kernel"):
        tg.operator_norm(kernel)


@pytest.mark.slow
def test_norms_measure_the_applied_weights_and_count_skips():
    model = tg.TCN(depth=2, width=2, kernel_size=2, residual=True, weight_norm=True, bias=True)
    rng = np.random.default_rng(0)
    params = filled(model, lambda shape: rng.normal(size=shape))
    names = ["conv_0", "conv_0b", "skip_0", "conv_1", "conv_1b", "readout"]
    kernels = [
        w["kernel"] * (w["gain"] / np.sqrt((w["kernel"] ** 2).sum((0, 1))) if "gain" in w else 1)
        for w in map(params["params"].get, names)
    ]
    oracles = {
        "frobenius": np.linalg.norm,
        "l21": lambda w: np.sqrt((w**2).sum((0, 1))).sum(),
        "spectral": lambda w: toeplitz_norm(w, 100),
        "tap": lambda w: np.linalg.norm(np.linalg.norm(w, axis=1).sum(0)),
    }
    whole, gated = (norms(model, params, depth=depth)._asdict() for depth in (2, 1))
    for name, oracle in oracles.items():
        a, b, skip, c, d, readout = each = [oracle(kernel) for kernel in kernels]
        first, column = np.log((a * b + skip) * readout), f"log_{name}_product"
        assert float(gated[column]) == pytest.approx(first, abs=3e-3)
        assert float(whole[column]) == pytest.approx(first + np.log(c * d + 1), abs=3e-3)
        if name in whole:
            np.testing.assert_allclose(whole[name], each, rtol=1e-3)
    assert float(whole["l21_sum"]) == pytest.approx(sum(map(oracles["l21"], kernels)), rel=1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_products_at_depth_64_neither_overflow_nor_vanish():
    model = tg.TCN(depth=64, width=1, kernel_size=1)
    for weight in (1e10, 1e-10):
        measured = norms(model, filled(model, lambda shape, w=weight: np.full(shape, w)))
        np.testing.assert_allclose(measured[4:], 65 * np.log(weight), rtol=1e-5)


@pytest.mark.slow
def test_an_all_zero_filter_has_finite_gradients():
    model = tg.TCN(depth=1, width=2, kernel_size=2, weight_norm=True)
    params = filled(model, np.ones)
    params["params"]["conv_0"]["kernel"][..., 0] = 0
    gradient = jax.jit(jax.grad(lambda p: sum(tg.norms(model, p)[3:])))(params)
    flat = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(gradient)])
    assert np.isfinite(flat).all() and flat.any()


def test_an_own_module_is_measured_by_its_kernels():
    model = nn.Sequential((nn.Conv(1, (4,)), nn.Dense(9)))
    measured = norms(model, filled(model, np.ones))
    np.testing.assert_allclose([measured.frobenius, measured.spectral], [[2, 3], [4, 3]], 1e-3)
    assert np.isnan(norms(nn.LayerNorm(), {"params": {}}).log_l21_product)


@pytest.mark.slow
def test_the_bound_is_tight_however_close_the_singular_values():
    rng = np.random.default_rng(0)
    for spread in (0, 1e-4, 1e-3, 1e-2, 0.1, 1):  # each stops after another number of squarings
        for taps in (3, 9):
            kernel = (spread * rng.normal(size=(taps, 32, 32)) / 10).astype(np.float32)
            kernel[-1] += np.eye(32)
            response = np.fft.rfft(kernel.astype(float), n=256 * taps, axis=0)
            assert 1 <= operator_norm(kernel) / np.linalg.norm(response, 2, (1, 2)).max() < 1.001


def test_gradient_of_a_matrix_norm_is_its_top_singular_pair():
    matrix = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
    left, _, right = np.linalg.svd(matrix)
    gradient = jax.jit(jax.grad(tg.operator_norm))
    np.testing.assert_allclose(gradient(matrix), np.outer(left[:, 0], right[0]), atol=1e-4)
    assert not np.any(gradient(0 * matrix)) and operator_norm(0 * matrix) == 0


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_diverged_weights_have_no_finite_norm(bad):
    assert not np.isfinite(operator_norm(np.float32([[1, 2], [bad, 0]])))


def test_log_is_exact_at_every_size():
    x = np.float32([*np.geomspace(1e-37, 3e38, 999), 1, 1.0001, 0.9999, 0, np.inf, np.nan])
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(jax.jit(log)(x), np.log(x.astype(float)), rtol=3e-7)


@pytest.fixture
def coarse_logs():
    """As on a TPU, but worse: the device's logs and exponentials all come out 1% low."""
    rules = {}
    for name in ("log", "log1p", "exp", "exp2", "expm1"):
        primitive = getattr(jax.lax, f"{name}_p")

        def lower(context, x, exact=mlir._lowerings[primitive].rule, **settings):
            low = jax.interpreters.mlir.lower_fun(lambda y: y - 0.01 * abs(y), False)
            return low(context, *exact(context, x, **settings))

        rules[primitive] = dataclasses.replace(mlir._lowerings[primitive], rule=lower)
    jax.clear_caches()
    with mock.patch.dict(mlir._lowerings, rules):
        yield
    jax.clear_caches()


@pytest.mark.slow
@pytest.mark.usefixtures("coarse_logs")
def test_the_bounds_hold_on_a_device_with_coarse_logs():
    assert jax.jit(jax.numpy.log)(np.e) == pytest.approx(0.99)
    model, rng = tg.TCN(depth=1, width=3, kernel_size=2, residual=True), np.random.default_rng(0)
    params = filled(model, lambda shape: rng.normal(size=shape))
    kernels = [layer.kernel for layer in model.network(params).layers]
    responses = (np.fft.rfft(np.asarray(w, float), n=2048, axis=0) for w in kernels)
    a, b, skip, readout = exact = [np.linalg.norm(x, 2, (1, 2)).max() for x in responses]
    measured = norms(model, params)
    for bounds in (measured.spectral, np.array([operator_norm(w) for w in kernels])):
        assert np.all((bounds >= np.array(exact)) & (bounds < 1.001 * np.array(exact)))
    assert 0 <= measured.log_spectral_product - np.log((a * b + skip) * readout) < 0.003
