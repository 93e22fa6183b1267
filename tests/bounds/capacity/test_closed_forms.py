"""The closed forms, against every sign vector at small n and against independent formulas."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

import tempgen_jax as tg
from tempgen_jax import bounds

N = 10
SIGNS = np.array(list(itertools.product([-1.0, 1.0], repeat=N)))
X = np.random.default_rng(0).normal(size=(N, 4)) * [2, 1, 1, 0.5]
LENGTH = math.sqrt(np.mean(np.sum(X**2, axis=1)))
ENTRY = math.sqrt(np.mean(X**2, axis=0).max())


def enumerated(outputs):
    """The complexity of a finite class, from its outputs of shape (functions, N)."""
    return (SIGNS @ np.transpose(outputs)).max(axis=1).mean() / N


def test_linear_balls_match_their_dual_norms():
    l2 = 3 * np.linalg.norm(SIGNS @ X, axis=1).mean() / N
    l1 = 3 * np.abs(SIGNS @ X).max(axis=1).mean() / N
    assert l2 <= bounds.rademacher_l2(3, N, scale=LENGTH) <= math.sqrt(2) * l2
    assert l1 <= bounds.rademacher_l1(3, N, dimension=4, scale=ENTRY) <= 3 * l1


def test_the_l1_bound_needs_its_factor_of_two():
    exact = enumerated(SIGNS)  # every sign vector is a coordinate, so the complexity is 1
    bound = bounds.rademacher_l1(1, N, dimension=len(SIGNS))
    assert bound / math.sqrt(2) < exact <= bound


def test_relu_networks_stay_below_their_bounds():
    # One unit, copied, attains the supremum over each of these balls.
    directions = np.random.default_rng(1).normal(size=(2000, 4))
    units = np.maximum(directions @ X.T, 0) / np.linalg.norm(directions, axis=1)[:, None]
    found = enumerated(np.concatenate([units, -units]))
    assert 3 * found <= bounds.rademacher_two_layer(1, 1, N, width=9, scale=LENGTH) <= 12 * found
    assert found <= bounds.rademacher_neyshabur([1, 1], N, scale=LENGTH) <= 4 * found
    assert found <= bounds.rademacher_golowich([1, 1], N, scale=LENGTH) <= 5 * found
    clipped = np.minimum(1, np.concatenate([units - 1, units + 1]) ** 2 / 4)
    assert enumerated(clipped) <= bounds.rademacher_bartlett([1, 1], [1, 1], N, width=4)


def test_convolutions_stay_below_the_tcn_bound():
    rng, outputs = np.random.default_rng(2), []
    for _ in range(2000):
        first, second = rng.normal(size=(2, 1, 2)), rng.normal(size=(2, 2))
        first /= np.linalg.norm(np.abs(first).sum(axis=0))
        second /= np.linalg.norm(second, axis=1).sum()
        hidden = np.maximum(X.reshape(N, 2, 2) @ first[:, 0], 0)
        outputs.append(rng.choice([-1, 1]) * np.maximum(np.sum(hidden * second, axis=(1, 2)), 0))
    found = enumerated(outputs)
    bound = bounds.rademacher_tcn(1, N, depth=2, receptive_field=4, scale=ENTRY)
    assert found <= bound <= 8 * found


def test_biases_and_skips_stay_below_the_path_bound():
    rng, outputs = np.random.default_rng(3), []
    for _ in range(2000):
        w, b, u, skip = (rng.normal(size=shape) ** 5 for shape in [(4, 2), 2, 2, 4])
        norm = (np.abs(w).sum(axis=0) + np.abs(b)) @ np.abs(u) + np.abs(skip).sum()
        outputs.append((np.maximum(X @ w + b, 0) @ u + X @ skip) / norm)
    found = enumerated(outputs)
    bound = bounds.rademacher_path(1, N, depth=1, inputs=4, skips=True, scale=ENTRY)
    assert found <= bound <= 4 * found


def test_the_first_version_of_the_lemma_is_false_and_ours_holds():
    taps, depth, m = 5, 8, 1000
    kernel = np.full(taps, taps**-0.5)  # its l2,1 norm is 1
    signal = np.ones(1 + depth * (taps - 1))
    for _ in range(depth):
        signal = np.maximum(np.convolve(signal, kernel, "valid"), 0)
    heads = np.arange(m + 1)
    exact = signal.item() * stats.binom.pmf(heads, m, 0.5) @ np.abs(2 * heads - m) / m
    lemma = 4 * math.sqrt(depth * taps * math.log(2 * m) / m)
    ours = bounds.rademacher_tcn(kernel.sum() ** depth, m, depth=depth, receptive_field=33)
    assert lemma == pytest.approx(2.21, abs=0.005)
    assert lemma < 13.97 < exact <= ours


def test_bartlett_is_the_best_dudley_integral():
    n, spectral, l21 = 10**8, np.array([2.0, 1.5]), np.array([5.0, 3.0])
    size = spectral.prod() * np.sum((l21 / spectral) ** (2 / 3)) ** 1.5
    q = 0.5 * 3 * math.sqrt(n * math.log(2 * 7**2)) * size
    alpha = np.geomspace(1e-3, math.sqrt(n), 100_000)
    best = np.min(4 * alpha / math.sqrt(n) + 12 * q / n * np.log(math.sqrt(n) / alpha))
    found = bounds.rademacher_bartlett(spectral, l21, n, width=7, scale=3, lipschitz=0.5)
    assert found == pytest.approx(best)


@pytest.mark.parametrize("k", [0, 1, 2, 3])
def test_the_cover_behind_bartlett_needs_no_rounding_up(k):
    """Sums of k atoms over k + 1 cover the atoms' hull to within 1 / sqrt(k + 1)."""
    atoms = np.concatenate([np.eye(6), -np.eye(6)])
    cover = np.zeros((1, 6))
    for _ in range(k):
        cover = (cover[:, None] + atoms / (k + 1)).reshape(-1, 6)
    hull = np.vstack([atoms, np.random.default_rng(0).dirichlet(np.full(12, 0.2), 200) @ atoms])
    distances = np.sum((hull[:, None] - cover) ** 2, axis=2).min(axis=1)
    assert distances.max() <= 1 / (k + 1)


def test_products_neither_overflow_nor_turn_to_nan():
    assert bounds.rademacher_neyshabur([1e300, 1e300, 1e-300, 1e-300], 64) == pytest.approx(1)
    assert bounds.rademacher_golowich([1e9] * 64, 100) == math.inf
    assert bounds.rademacher_golowich([1e300] * 64 + [0], 100) == 0
    assert bounds.rademacher_bartlett([1e9] * 64, [0] * 64, 100, width=2) == 0


def test_gaps_on_independent_points_are_the_textbook_ones():
    gap = bounds.finite_class(50, 1000, two_sided=True)
    assert 2 * 50 * math.exp(-2 * 1000 * gap.value**2) == pytest.approx(0.05)
    assert gap.quantity == "gap"
    assert bounds.parameter_counting(3, 999, bits=8).value == pytest.approx(
        bounds.finite_class(2**24, 999).value
    )
    root = math.sqrt(math.log(20) / 2000)
    assert bounds.rademacher_gap(0.1, 1000, lipschitz=2).value == pytest.approx(0.4 + root)
    assert bounds.vc(10, 1000).value == pytest.approx(
        math.sqrt(0.02 * math.log(100 * math.e)) + root
    )
    assert bounds.vc(10**6, 1000).vacuous


@pytest.mark.parametrize(
    ("route", "expected"), [("anchors", 3.6), ("coupling", 4.1), ("gaussian", 2.5)]
)
def test_counting_in_the_reference_case(route, expected):
    found = bounds.parameter_counting(440, 20_000, mixing=tg.AR1(rho=0.8), window=15, route=route)
    assert 0.09 + found.value == pytest.approx(expected, abs=0.07)


def test_dependence_shrinks_the_sample_that_the_complexity_sees():
    found = bounds.rademacher_gap(
        lambda m: bounds.rademacher_l2(1, m), 20_000, mixing=tg.AR1(rho=0.8), window=15
    )
    m, left = found.terms["effective size"], 0.05 - found.terms["delta spent on mixing"]
    assert m < 20_000 / 16
    assert found.value == pytest.approx(
        (2 + math.sqrt(-math.log(left) / 2)) / math.sqrt(m) + found.terms["slack"]
    )


def test_kl_inverse_inverts_the_divergence():
    p = bounds.kl_inverse(0.1, 0.02)
    assert p > 0.1
    assert stats.entropy([0.1, 0.9], [p, 1 - p]) == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.rademacher_l2(-1, 10), "radius"),
        (lambda: bounds.rademacher_l1(1, 0, dimension=2), "n must"),
        (lambda: bounds.rademacher_golowich([], 10), "each matrix"),
        (lambda: bounds.rademacher_golowich([1, math.nan], 10), "Each entry"),
        (lambda: bounds.rademacher_bartlett([1, 0], [1, 1], 10, width=2), "positive"),
        (lambda: bounds.rademacher_gap(0.1, 1000, mixing=tg.AR1()), "function"),
        (lambda: bounds.vc(3, 1000, mixing=tg.AR1(), route="gaussian"), "finite_class"),
        (lambda: bounds.finite_class(3, 1000, delta=1), "delta"),
        (lambda: bounds.kl_inverse(1.5, 0.1), "q must"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises(tg.TempgenError, match=message):
        call()
