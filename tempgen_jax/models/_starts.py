"""The kernels that a built-in model starts from, made from standard normal draws."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Kernel = Float[Array, "taps inputs outputs"]

_NOISE = 0.1  # in the later layers, as a share of He's


def he(name: str, draw: Kernel) -> Kernel:
    """He's rule: a layer that feeds a ReLU gets twice the variance of one that does not."""
    gain = 2 if name.startswith("conv") else 1
    return (gain / (draw.shape[0] * draw.shape[1])) ** 0.5 * draw


def identity(name: str, draw: Kernel) -> Kernel:
    """Later layers pass the first layer's features on, and the network predicts zero."""
    kernel = he(name, draw)
    if name == "readout":
        return jnp.zeros_like(kernel)
    if name in ("conv_0", "skip_0"):
        return _paired(kernel) * _leaning(len(kernel))[:, None, None]
    if name.endswith("b") and name != "conv_0b":  # the skip already passes the input on
        return _NOISE * kernel
    return (_NOISE * kernel).at[-1].add(jnp.eye(draw.shape[1], draw.shape[2], dtype=draw.dtype))


def nested_readout(draw: Kernel) -> Kernel:
    """Small but not zero: two networks that feed each other zeros get no gradient."""
    return _NOISE * he("readout", draw)


def _paired(kernel: Kernel) -> Kernel:
    """Filters w and -w, so that the read-out alone can form w.x = relu(w.x) - relu(-w.x)."""
    return kernel.at[..., 1::2].set(-kernel[..., :-1:2])


def _leaning(taps: int) -> np.ndarray:
    """A factor for each tap, oldest first, that favours the newest steps."""
    factors = np.arange(taps, 0, -1.0) ** -1.5
    factors /= np.sqrt(np.mean(factors**2))
    # A long kernel keeps nearly He's size on its old taps, or a season would be slow to learn.
    return np.maximum(factors, 1 - 4 / taps).astype(np.float32)
