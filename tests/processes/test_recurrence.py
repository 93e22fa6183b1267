"""The form that accelerators run, here on CPU, against the plain loop and against float64."""

import re

import jax
import numpy as np
import pytest
import scipy.signal

import tempgen_jax as tg
from tempgen_jax import _random
from tempgen_jax.processes import _recurrence as recurrence

KEY = jax.random.key(3)
CHAIN = tg.MarkovChain([[0.999, 0.001, 0], [0, 0.99, 0.01], [0.5, 0.25, 0.25]], [4, -1, 2])
VAR = tg.AR([[[0.5, 0.3], [0.0, 0.8]], [[0.2, -0.1], [0.1, 0.1]]])
PROCESSES = [tg.AR1(0.9), VAR, tg.GARCH(0.99), tg.Switching(-0.9, 0.01), CHAIN]


def name(process):
    return type(process).__name__


def sampler(length):
    return jax.jit(lambda process: process.sample(KEY, length))


def at_once(process, length):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recurrence, "scan", lambda _, start, rows, at_once: at_once(start, rows))
        return np.asarray(sampler(length)(process))


@pytest.mark.slow
@pytest.mark.parametrize("process", PROCESSES, ids=name)
def test_both_forms_draw_one_path_and_a_longer_one_begins_with_it(process):
    long = at_once(process, 1001)
    np.testing.assert_allclose(long, sampler(1001)(process), atol=2e-5)
    np.testing.assert_allclose(at_once(process, 7), long[:7], atol=2e-6)


@pytest.mark.parametrize("rho", [0.0, 0.9999, -0.9999])
def test_ar1_keeps_its_digits_near_a_unit_root(rho):
    rho, noise = float(np.float32(rho)), np.asarray(_random.rows(KEY, 2**16, 1), float)[:, 0]
    noise[1:] *= np.sqrt(1 - rho**2)
    exact = scipy.signal.lfilter([1], [1, -rho], noise)
    np.testing.assert_allclose(at_once(tg.AR1(rho), 2**16)[:, 0], exact, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "roots", [[0.9999, -0.9999], [0.995, 0.995], 0.9999 * np.exp([0.1j, -0.1j]), [0.95] * 3]
)
def test_ar_is_about_as_exact_as_the_plain_loop_near_unit_roots(roots):
    polynomial = np.poly(roots).real.astype(np.float32).astype(float)
    process, order = tg.AR(-polynomial[1:], scale="innovation"), len(roots)
    plain = np.asarray(sampler(2**15)(process), float)[:, 0]
    past = scipy.signal.lfiltic([1], polynomial, plain[order - 1 :: -1])
    noise = np.asarray(_random.rows(KEY, 2**15, 1), float)[order:, 0]
    exact, _ = scipy.signal.lfilter([1], polynomial, noise, zi=past)
    ours, theirs = (np.abs(x[order:] - exact).max() for x in (at_once(process, 2**15).T[0], plain))
    assert ours < max(3 * theirs, 1e-4 * exact.std())


@pytest.mark.slow
@pytest.mark.parametrize(("alpha", "memory"), [(0, 0.9999), (0.05, 0.9499), (0.9, 0), (0, 0)])
def test_garch_at_its_limits(alpha, memory):
    process = tg.GARCH(0.5, alpha, memory)
    np.testing.assert_allclose(at_once(process, 5000), sampler(5000)(process), 1e-3, 1e-3)


def test_rho_stays_traced_and_differentiable():
    shocks = np.asarray(_random.rows(KEY, 100, 1))

    def slope(run):
        last = jax.grad(lambda rho: run(rho.reshape(1, 1), shocks[0], shocks)[-1, 0])
        return jax.jit(jax.vmap(last))(np.float32([-0.5, 0.99]))

    np.testing.assert_allclose(slope(recurrence.linear_at_once), slope(recurrence.linear), 1e-4)


def trip_counts(process, length, platform):
    """Of each loop in the lowered program. None stands for one that is traced."""
    text = jax.export.export(sampler(length), platforms=[platform])(process).mlir_module()
    # Newer JAX makes a GPU's cumsum one associative scan, which XLA runs in parallel. Exporting
    # adds a loop that spells out its meaning, for compilers that lack the operation.
    for spelling in set(re.findall(r"is_associative = true.*decomposition = (@[\w.]+)", text)):
        text = re.sub(rf"(?s)func.func private {re.escape(spelling)}\(.*?\n  \}}", "", text)
    counts = []
    for loop in re.finditer(r"cond \{.*?compare +LT, \S+, (\S+),.*?\} do \{", text, re.DOTALL):
        function = text[text.rindex("func.func", 0, loop.start()) : loop.end()]
        limit = re.findall(rf"{loop[1]} = stablehlo.constant dense<(\d+)>", function)
        counts.append(int(limit[-1]) if limit else None)
    assert len(counts) == text.count("stablehlo.while")
    return counts


@pytest.mark.slow
@pytest.mark.parametrize("process", PROCESSES, ids=name)
def test_an_accelerator_takes_log_n_iterations(process):
    short, long = (trip_counts(process, 2**power, "cuda") for power in (12, 17))
    # The burn-in's length depends on the settings, and not on the path's.
    assert long.count(None) == isinstance(process, tg.GARCH | tg.Switching)
    short, long = (sum(filter(None, counts)) for counts in (short, long))
    assert 0 < long - short <= 2 * 5 and long <= 110
    assert max(filter(None, trip_counts(process, 2**17, "cpu"))) >= 2**17 - 2
