"""`tg.norms` and `tg.rademacher`, compiled, beside a NumPy loop that computes the same numbers."""

import statistics
import timeit
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import tempgen_jax as tg
from _output import is_smoke, save


def seconds(function: Callable[[], Any]) -> float:
    """A median of three, after a call that compiles."""
    runs = timeit.repeat(lambda: jax.block_until_ready(function()), number=1, repeat=4)
    return statistics.median(runs[1:])


def time_norms(models: int) -> dict[str, float]:
    model, keys = tg.TCN(depth=4), jax.random.split(jax.random.key(0), models)
    weights = jax.jit(jax.vmap(lambda key: model.init(key, np.zeros((61, 1)))))(keys)
    kernels = jax.device_get(jax.tree.leaves(weights))
    compiled = jax.jit(lambda w: jax.lax.map(lambda one: tg.norms(model, one), w))

    def logs(w: np.ndarray) -> np.ndarray:
        response = np.fft.rfft(w, max(1, 64 * (len(w) - 1)), axis=0)
        spectral = np.linalg.svd(response, compute_uv=False).max()
        return np.log([np.linalg.norm(w), np.sqrt((w**2).sum((0, 1))).sum(), spectral])

    def loop() -> np.ndarray:
        return np.array([sum(logs(layer[i]) for layer in kernels) for i in range(models)])

    found = compiled(weights)
    products = (found.log_frobenius_product, found.log_l21_product, found.log_spectral_product)
    np.testing.assert_allclose(np.transpose(products), loop(), atol=5e-3)
    return {"tempgen": seconds(lambda: compiled(weights)), "numpy": seconds(loop)}


def time_rademacher(draws: int) -> dict[str, float]:
    rng, model = np.random.default_rng(0), tg.Linear(lags=32)
    windows = rng.standard_normal((2000, 32, 1), np.float32)
    signs = rng.choice(np.float32([-1, 1]), (draws, len(windows)))

    def compiled() -> Any:
        key = jax.random.key(0)
        return tg.rademacher(key, model, windows, norm="l2", radius=1, signs=signs).value

    def loop() -> Any:
        return np.mean([np.linalg.norm(row @ windows[..., 0]) for row in signs]) / len(windows)

    np.testing.assert_allclose(compiled(), loop(), rtol=1e-4)
    return {"tempgen": seconds(compiled), "numpy": seconds(loop)}


def main() -> None:
    smoke = is_smoke(__doc__)
    found = {
        "norms": time_norms(2 if smoke else 32),
        "linear Rademacher": time_rademacher(16 if smoke else 4096),
    }
    for name, times in found.items():
        print(f"{name}: {times['tempgen']:.4f} s, against {times['numpy']:.4f} s in NumPy")
    ax = tg.plot.figure()
    ax.barh(list(found), [times["numpy"] / times["tempgen"] for times in found.values()])
    ax.set(xlabel="speed relative to a NumPy loop")
    save("complexity_speed", {"seconds": found}, ax, smoke)


if __name__ == "__main__":
    main()
