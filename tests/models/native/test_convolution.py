"""The native kernel against the plain path, and against float64 NumPy."""

import functools
import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from property_tools import seeded

import tempgen_jax as tg
from tempgen_jax._windows import Task
from tempgen_jax.models import Kernel, forms_for, initialise, predict
from tempgen_jax.models._native.build import FORMS
from tempgen_jax.models._native.convolution import activated

RATES = np.float32([0, 0.1, 0.6])
NO_DROPOUT = np.float32(0), np.zeros(2, np.uint32), np.uint32(0)
KERNELS = {True: Kernel("native"), False: Kernel("jax")}


def runs_natively(model):
    forms, why = forms_for(model)
    return forms == ("native",), why


@pytest.fixture(scope="module", params=FORMS)
def form(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEMPGEN_KERNEL", request.param)
        used, why = runs_natively(tg.TCN())
    if not used:
        pytest.skip(why)
    return request.param


@pytest.fixture
def kernel(monkeypatch):
    monkeypatch.delenv("TEMPGEN_KERNEL", raising=False)
    used, why = runs_natively(tg.TCN())
    if not used:
        pytest.skip(why)


def normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def weights(model, task, seed=0):
    """Random in every entry, since a fresh bias is zero. NumPy draws them, with no compiling."""
    rng = np.random.default_rng(seed)

    def draw(leaf):
        scale = (2 / np.prod(leaf.shape[:2])) ** 0.5 if leaf.ndim > 2 else 0.5
        return np.float32(scale * rng.standard_normal(leaf.shape))

    return jax.tree.map(draw, jax.eval_shape(lambda: initialise(jax.random.key(0), model, task)))


def error(found, expected):
    """The largest relative error, in the Euclidean norm, of any leaf."""
    chex.assert_trees_all_equal_shapes(found, expected)
    pairs = zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True)
    norm = np.linalg.norm
    return np.max([norm(np.float64(a) - np.float64(b)) / (norm(b) + 1e-30) for a, b in pairs])


def is_native(function, *arguments):
    return "tempgen_forward" in str(jax.make_jaxpr(function)(*arguments))


def assert_paths_agree(apply, params, shape):
    """Values, and the gradients of weights and inputs, of `apply(params, x, native)`."""

    @functools.partial(jax.jit, static_argnums=2)
    def run(params, x, native):
        y, pull = jax.vjp(lambda params, x: apply(params, x, native), params, x)
        return y, pull(normal(2, y.shape)[0])

    inputs = normal(0, *[shape] * 5)
    for native in (True, False):
        assert ("tempgen_forward" in str(run.trace(params, inputs[0], native).jaxpr)) == native
    results = [zip(run(params, x, True), run(params, x, False), strict=True) for x in inputs]
    values, gradients = np.transpose([[error(*pair) for pair in pairs] for pairs in results])
    assert values.max() < 1e-5
    # Now and then rounding puts a unit on the other side of the ReLU's corner.
    assert np.sum(gradients < 1e-5) >= 4, gradients


@pytest.mark.slow
@seeded(25)
@given(
    rows=st.integers(1, 700),
    taps=st.sampled_from([3, 5]),
    dilation=st.integers(1, 70),
    inputs=st.sampled_from([16, 32, 48, 80, 1, 3, 21]),
    outputs=st.sampled_from([16, 32, 48, 64]),
)
@example(rows=1, taps=5, dilation=9, inputs=16, outputs=16)
@example(rows=6 * 48, taps=3, dilation=1, inputs=32, outputs=48)
@example(rows=4 * 48 + 1, taps=5, dilation=48, inputs=48, outputs=32)
def test_a_layer_matches_the_definition_in_float64(form, rows, taps, dilation, inputs, outputs):
    dilation = 1 if inputs % 16 else dilation
    shapes = (rows + (taps - 1) * dilation, inputs), (taps, inputs, outputs), (outputs,)
    x, kernel, bias, dy = normal(rows, *shapes, (rows, outputs))

    @jax.jit
    def native(x, kernel, bias, dy):
        y, pull = jax.vjp(
            lambda *given: activated(form, dilation, *given, *NO_DROPOUT), x, kernel, bias
        )
        return y, *pull(dy)

    found = native(x, kernel, bias, dy)
    windows = np.arange(rows)[:, None] + dilation * np.arange(taps)
    y = np.maximum(np.einsum("tki,kio->to", np.float64(x)[windows], kernel) + bias, 0)
    slope = np.float64(dy) * (np.asarray(found[0]) > 0)  # rounding decides at the ReLU's corner
    dx = np.zeros(x.shape)
    np.add.at(dx, windows, np.einsum("to,kio->tki", slope, kernel))
    dkernel = np.einsum("tki,to->kio", x[windows], slope)
    assert error(found, (y, dx, dkernel, slope.sum(0))) < 1e-5


@pytest.mark.slow
@seeded(3)
@given(data=st.data(), seed=st.integers(0, 2**16))
def test_random_networks_match_the_plain_path(form, data, seed):
    pick = np.random.default_rng([seed, FORMS[form].lanes]).choice
    flags = {name: bool(pick(2)) for name in ("bias", "residual", "weight_norm")}
    sizes = {"depth": [2, 3], "width": [16, 32, 48], "kernel_size": [3, 5], "dilation_base": [2, 3]}
    model = tg.TCN(**flags, **{name: int(pick(among)) for name, among in sizes.items()})
    channels, rows = int(pick([1, 3, 16])), data.draw(st.integers(1, 120))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEMPGEN_KERNEL", form)
        assert_paths_agree(
            lambda params, x, native: predict(model, params, x, kernel=KERNELS[native]),
            weights(model, channels, seed),
            (model.receptive_field - 1 + rows, channels),
        )


@pytest.mark.slow
@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_dropout_draws_the_plain_paths_masks(form, impl, monkeypatch):
    monkeypatch.setenv("TEMPGEN_KERNEL", form)
    model, key = tg.TCN(depth=2, width=48), jax.random.key(7, impl=impl)

    def apply(params, x, native):  # over several blocks of draws, at a traced rate
        options = {"dropout_key": key, "kernel": KERNELS[native]}
        return jax.lax.map(lambda r: predict(model, params, x, dropout=r, **options), RATES)

    assert_paths_agree(apply, weights(model, 1), (600, 1))


@pytest.mark.slow
def test_derivatives_of_a_gradient_match_the_plain_path(kernel):
    model = tg.TCN(depth=2, width=16, bias=True, dropout=0.2)
    point, direction = ((weights(model, 1, seed), *normal(seed, (40, 1))) for seed in (0, 1))

    def second(native):
        def loss(both):
            return jnp.sum(
                predict(model, *both, dropout_key=jax.random.key(0), kernel=KERNELS[native]) ** 2
            )

        forwards = jax.jvp(jax.grad(loss), [point], [direction])[1]
        return forwards, jax.vjp(jax.grad(loss), point)[1](direction)

    assert error(*(jax.jit(second, static_argnums=0)(native) for native in (True, False))) < 1e-4


@pytest.mark.slow
def test_dropout_leads_and_a_traced_depth_through_per_channel(kernel):
    inner = tg.TCN(3, 16, 3, bias=True, residual=True, weight_norm=True, dropout=0.3)
    model, task = tg.PerChannel(inner), Task(2, (1, 2, 3))

    def apply(params, x, native):
        options = {"task": task, "dropout_key": jax.random.key(1), "kernel": KERNELS[native]}
        depths = jnp.array([2, 3])
        return jax.vmap(lambda depth: predict(model, params, x, depth=depth, **options))(depths)

    assert_paths_agree(apply, weights(model, task), (50, 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outer", "inner"), [((0, 0), (None, 0)), ((0, None), (None, 0)), ((None, 0), (0, None))]
)
def test_nested_vmaps_with_batched_or_shared_weights(kernel, outer, inner):
    model = tg.TCN(depth=2, width=16, bias=True)
    lead = [[n for n, axes in ((2, outer), (3, inner)) if axes[i] == 0] for i in (0, 1)]
    each = [weights(model, 1, seed) for seed in range(np.prod(lead[0]))]
    params = jax.tree.map(lambda *w: np.reshape(w, (*lead[0], *w[0].shape)), *each)

    def apply(params, x, native):
        one = jax.vmap(lambda params, x: predict(model, params, x, kernel=KERNELS[native]), inner)
        return jax.vmap(one, outer)(params, x)

    assert_paths_agree(apply, params, (*lead[1], 30, 1))


@pytest.mark.parametrize("taps", [3, 5])
def test_a_nan_or_an_infinity_reaches_the_loss(form, taps, monkeypatch):
    monkeypatch.setenv("TEMPGEN_KERNEL", form)
    model = tg.TCN(depth=2, width=16, kernel_size=taps, bias=True)
    loss = jax.jit(lambda params, x: jnp.sum(predict(model, params, x, kernel=KERNELS[True]) ** 2))
    leaves, tree = jax.tree.flatten((weights(model, 1), *normal(0, (31, 1))))
    assert np.isfinite(loss(*tree.unflatten(leaves)))
    for index, end, bad in itertools.product(range(len(leaves)), (0, -1), (np.nan, np.inf)):
        spoilt = [leaf.copy() for leaf in leaves]
        spoilt[index].flat[end] = bad
        assert not np.isfinite(loss(*tree.unflatten(spoilt))), (index, end, bad)


def test_other_types_take_the_plain_path(kernel):
    model = tg.TCN(depth=1, width=16)
    params, x = weights(model, 1), np.zeros((9, 1), np.float32)

    def apply(params, x):
        return predict(model, params, x, kernel=KERNELS[True])

    assert is_native(apply, params, x)
    assert not is_native(apply, params, np.int32(x))
    assert not is_native(apply, jax.tree.map(jnp.bfloat16, params), x)
    with jax.enable_x64():
        assert not is_native(apply, params, np.float64(x))


class Shifted(tg.TCN):
    def __call__(self, x):
        return super().__call__(x) + 1


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (tg.TCN(depth=1), "native, "),
        (tg.PerChannel(tg.TCN(depth=2, width=48, kernel_size=3, residual=True)), "native, "),
        (tg.TCN(depth=1, width=20), "jax: width 20 is no multiple of 16"),
        (tg.TCN(depth=1, kernel_size=4), "jax: kernel size 4 is neither 3 nor 5"),
        (tg.MLP(lags=5), "jax: the kernel is for convolutions of 3 or 5 taps"),
        (tg.Linear(lags=5), "jax: the kernel is for convolutions of 3 or 5 taps"),
        (tg.Windowed(tg.TCN(depth=1), 8), "jax: the kernel is for tg.TCN, not Windowed(TCN)"),
        (Shifted(depth=1), "jax: the kernel is for tg.TCN, not Shifted"),
    ],
)
def test_forms_for_tells_what_predict_does(kernel, model, why):
    used, phrase = runs_natively(model)
    assert phrase.startswith(why)
    x = np.zeros((40, 1), np.float32)
    assert (
        is_native(lambda p: predict(model, p, x, kernel=KERNELS[True]), weights(model, 1)) == used
    )
    assert used == why.startswith("native")
