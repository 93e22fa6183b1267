"""`tg.norms` and `tg.rademacher`, compiled, beside NumPy or PyTorch loops for the same work."""

import multiprocessing
import statistics
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np

import tempgen_jax as tg
from _output import is_smoke, save
from tempgen_jax.sweeps._workload import kernel_shapes


def seconds(function: Callable[[], Any]) -> float:
    """A median of three, after a call that compiles."""
    runs = timeit.repeat(lambda: jax.block_until_ready(function()), number=1, repeat=4)
    return statistics.median(runs[1:])


def time_norms(models: int) -> dict[str, float]:
    model, keys = tg.TCN(depth=4, weight_init="he"), jax.random.split(jax.random.key(0), models)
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
    return {"tempgen": seconds(lambda: compiled(weights)), "loop": seconds(loop)}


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
    return {"tempgen": seconds(compiled), "loop": seconds(loop)}


def time_search(draws: int, steps: int) -> dict[str, float]:
    rng, model = np.random.default_rng(0), tg.TCN(depth=2, weight_init="he")
    windows = rng.standard_normal((200, model.receptive_field, 1), np.float32)
    signs = rng.choice(np.float32([-1, 1]), (draws, len(windows)))

    def compiled() -> Any:
        ball = {"norm": "frobenius", "radius": 1}
        key = jax.random.key(0)
        return tg.rademacher(key, model, windows, signs=signs, steps=steps, restarts=1, **ball)

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        theirs, loop = pool.submit(_torch_suprema, kernel_shapes(2), windows, signs, steps).result()
    # The searches start from different weights, so they agree only on average.
    ours = np.asarray(compiled().suprema)
    assert abs(np.mean(ours - theirs)) < 4 * np.std(ours - theirs, ddof=1) / draws**0.5
    means = {"tempgen_value": float(ours.mean()), "loop_value": float(theirs.mean())}
    return {"tempgen": seconds(compiled), "loop": loop} | means


def _torch_suprema(*arguments: Any) -> Any:
    import _torch_ascent  # in a worker, so that PyTorch's threads never meet JAX's

    return _torch_ascent.suprema(*arguments)


def main() -> None:
    smoke = is_smoke(__doc__)
    found = {
        "norms, NumPy": time_norms(2 if smoke else 32),
        "linear Rademacher, NumPy": time_rademacher(16 if smoke else 4096),
        "TCN Rademacher, PyTorch": time_search(8, 5) if smoke else time_search(32, 200),
    }
    for name, times in found.items():
        print(f"{name}: {times['tempgen']:.4f} s, against {times['loop']:.4f} s in a loop")
    ax = tg.plot.figure()
    ax.barh(list(found), [times["loop"] / times["tempgen"] for times in found.values()])
    ax.set(xlabel="speed relative to the loop")
    save("complexity_speed", {"seconds": found}, ax, smoke)


if __name__ == "__main__":
    main()
