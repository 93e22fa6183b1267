"""A network's weights as float64 arrays, and the norms that the capacity bounds read."""

import functools
import math
from typing import Any

import jax
import numpy as np
from scipy import special

from tempgen_jax.bounds._capacity.logs import log
from tempgen_jax.complexity import MESH_PER_TAP
from tempgen_jax.errors import NotCovered
from tempgen_jax.models import Layer, Model, Params, as_graph, walk


class Weights:
    """The weights that `model` applies. Each list of norms has the read-out last."""

    def __init__(self, model: Model, params: Params) -> None:
        graph = as_graph(model.network(params))
        self.network = jax.tree.map(lambda x: np.asarray(x, np.float64), graph)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self.network)):
            raise NotCovered(
                "The weights hold NaN or infinity, so they have no norm. Train again with a lower "
                "learning rate."
            )
        self.layers: list[Layer] = self.network.layers
        self.kernels = [np.asarray(layer.kernel) for layer in self.layers]
        self.biased, self.skips, self.activations = graph.biased, graph.skips, graph.activations
        self.channels, self.outputs = self.kernels[0].shape[1], self.kernels[-1].shape[2]

    @functools.cached_property
    def positions(self) -> np.ndarray:
        """How many steps of the input, and then of each layer, feed one prediction. No skips."""
        lags, counts = np.zeros(1, np.int64), [1]
        for layer in reversed(self.layers):
            delays = [tap * layer.dilation for tap in range(len(layer.kernel))]
            lags = np.unique(np.add.outer(lags, delays))
            counts.append(len(lags))
        return np.array(counts[::-1])

    @property
    def unrolled_width(self) -> int:
        """The longest side of any layer, written as a dense matrix on one window."""
        channels = [self.channels, *(kernel.shape[2] for kernel in self.kernels)]
        return int((self.positions * channels).max())

    def log_tap_product(self) -> float:
        """The product of sqrt(sum_j (sum_k |W[k, :, j]|)^2)."""
        taps = [np.linalg.norm(np.linalg.norm(w, axis=1).sum(axis=0)) for w in self.kernels]
        return float(log(taps).sum())

    def log_frobenius(self) -> np.ndarray:
        """Of each dense matrix, which repeats its kernel at every position."""
        return log([np.linalg.norm(w) for w in self.kernels]) + log(self.positions[1:]) / 2

    def l21(self, centre: "Weights | None" = None) -> np.ndarray:
        """Of each kernel less the centre's: the sum of its filters' lengths."""
        return np.array([np.sqrt((w**2).sum(axis=(0, 1))).sum() for w in self._less(centre)])

    def log_spectral(self, centre: "Weights | None" = None) -> np.ndarray:
        """From above, of each dense matrix less the centre's."""
        return log(list(map(_operator_norm, self._less(centre), self.positions[1:])))

    def log_path_norm(self) -> float:
        """The output on an all-ones window, with every weight and bias made positive."""
        start, nodes = np.zeros(self.channels), self.network.nodes
        return walk(nodes, start, lambda h, at: _log_paths(h, self.layers[at]), np.logaddexp).item()

    def _less(self, centre: "Weights | None") -> list[np.ndarray]:
        if centre is None:
            return self.kernels
        return [w - start for w, start in zip(self.kernels, centre.kernels, strict=True)]


def _log_paths(log_inputs: np.ndarray, layer: Layer) -> Any:
    gains = log(np.abs(layer.kernel).sum(axis=0))
    paths: Any = special.logsumexp(log_inputs[:, None] + gains, axis=0)
    return paths if layer.bias is None else np.logaddexp(paths, log(np.abs(layer.bias)))


def _operator_norm(kernel: np.ndarray, positions: int) -> float:
    """As `tg.operator_norm`, but in float64, and exact for a layer that is applied once."""
    taps = len(kernel)
    if positions == 1 or taps == 1:
        return float(np.linalg.norm(kernel.reshape(-1, kernel.shape[2]), 2))
    mesh = MESH_PER_TAP * (taps - 1)
    peak = np.linalg.svd(np.fft.rfft(kernel, mesh, axis=0), compute_uv=False).max()
    return float(peak / math.cos(math.pi / (2 * MESH_PER_TAP)))
