"""A bound never gains from less data, more confidence, slower mixing or a larger class."""

import functools
import typing

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from property_tools import seeded

import tempgen_jax as tg
from tempgen_jax import bounds
from tempgen_jax.bounds._capacity.bound import _BY_NORMS
from tempgen_jax.bounds._inequalities import INEQUALITIES, Inequality

# Each pair is (easier, harder).
SIZES = st.integers(200, 20_000)
PAIRS = {
    "n": st.tuples(SIZES, SIZES).map(lambda pair: sorted(pair, reverse=True)),
    "delta": st.tuples(*[st.floats(1e-6, 0.5)] * 2).map(lambda pair: sorted(pair, reverse=True)),
    "memory": st.tuples(*[st.floats(0.05, 0.9)] * 2).map(sorted),
    "window": st.tuples(*[st.integers(1, 20)] * 2).map(sorted),
}
MIXINGS = {
    "gaussian": lambda memory: tg.AR1(rho=memory),
    "exponential": lambda memory: tg.Mixing.exponential(rate=-np.log(memory)),
    "polynomial": lambda memory: tg.Mixing.polynomial(power=2 / memory),
}


def certificate(n, **options):
    return tg.certify(np.full(n, 0.1), **options)


def online(n, *, mixing, delta, window):
    delay = bounds.online_delay(mixing, n, window=window, delta=delta)
    return bounds.online(np.full(n, 0.1), mixing=mixing, delta=delta, delay=delay, window=window)


BOUNDS = {
    "finite class": functools.partial(bounds.finite_class, 1000),
    "vc": functools.partial(bounds.vc, 3),
    "rademacher": functools.partial(bounds.rademacher_gap, lambda n: n**-0.5),
    "hoeffding": functools.partial(certificate, method="hoeffding"),
    "kl": functools.partial(certificate, method="kl"),
    "online": online,
}


def value(bound, mixing, memory, **options):
    """A bound above 1 says as little as a refusal does."""
    try:
        return min(1.0, BOUNDS[bound](mixing=MIXINGS[mixing](memory), **options).value)
    except tg.NotCovered:
        return 1.0


@pytest.mark.slow
@pytest.mark.parametrize("bound", BOUNDS)
@seeded(15)
@given(st.sampled_from(list(MIXINGS)), st.fixed_dictionaries(PAIRS))
def test_a_harder_setting_gives_no_lower_bound(bound, mixing, pairs):
    easy = {name: pair[0] for name, pair in pairs.items()}
    lowest = value(bound, mixing, **easy)
    assume(
        bound != "kl" or lowest < 0.8
    )  # near 1 it is not always monotone: a guess picks its spacing
    for name, (_, harder) in pairs.items():
        assert value(bound, mixing, **easy | {name: harder}) >= lowest * (1 - 1e-9), name


def test_the_kl_bound_keeps_its_order_near_1():
    options = {"window": 20, "delta": 1e-6, "method": "kl"}
    rates = np.geomspace(0.6, 3, 14)
    found = [certificate(200, mixing=tg.Mixing.exponential(r), **options) for r in rates]
    values = [one.terms["bound from all losses"] for one in found]
    assert values == sorted(values, reverse=True) and values[-1] < 0.99


COMPLEXITIES = {
    "l2": lambda norm, n, size: bounds.rademacher_l2(norm, n),
    "l1": lambda norm, n, size: bounds.rademacher_l1(norm, n, dimension=size),
    "two layers": lambda norm, n, size: bounds.rademacher_two_layer(norm, 2, n, width=size),
    "golowich": lambda norm, n, size: bounds.rademacher_golowich([norm] + [1] * size, n),
    "neyshabur": lambda norm, n, size: bounds.rademacher_neyshabur([norm] + [1] * size, n),
    "tcn": lambda norm, n, size: bounds.rademacher_tcn(norm, n, depth=size, receptive_field=size),
    "path": lambda norm, n, size: bounds.rademacher_path(norm, n, depth=size, inputs=size),
    "bartlett": lambda norm, n, size: bounds.rademacher_bartlett([2, 1], [norm, 1], n, width=size),
}


@seeded(60)
@given(
    st.tuples(*[st.floats(1e-3, 1e3)] * 2).map(sorted),
    PAIRS["n"],
    st.tuples(*[st.integers(1, 30)] * 2).map(sorted),
)
def test_a_complexity_grows_with_the_class_and_falls_with_n(norms, sizes, shapes):
    (norm, larger), (n, fewer), (size, wider) = norms, sizes, shapes
    for name, complexity in COMPLEXITIES.items():
        harder = [(larger, n, size), (norm, fewer, size), (norm, n, wider)]
        lowest = min(1, complexity(norm, n, size))
        assert min(complexity(*each) for each in harder) >= lowest * (1 - 1e-9), name


@seeded(60)
@given(
    st.tuples(*[st.floats(0, 1)] * 2).map(sorted), st.tuples(*[st.floats(0, 20)] * 2).map(sorted)
)
def test_the_kl_inverse_grows_with_both_arguments_and_beats_pinsker(means, budgets):
    (mean, higher), (budget, larger) = means, budgets
    found = bounds.kl_inverse(mean, budget)
    assert mean <= found <= min(1, mean + np.sqrt(budget / 2) + 1e-7)
    assert min(bounds.kl_inverse(higher, budget), bounds.kl_inverse(mean, larger)) >= found - 1e-7


def test_the_typed_options_are_those_that_work():
    assert set(tg.bounds.METHODS) == {"counting", "paper-v1", *_BY_NORMS}
    assert set(typing.get_args(Inequality)) == set(INEQUALITIES)
