"""The kernels that a built-in model starts from, made from standard normal draws."""

import jax.numpy as jnp
from jaxtyping import Array, Float

Kernel = Float[Array, "taps inputs outputs"]

STARTS = ("he", "identity")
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
        return kernel
    if name.endswith("b") and name != "conv_0b":  # the skip already passes the input on
        return _NOISE * kernel
    return (_NOISE * kernel).at[-1].add(jnp.eye(draw.shape[2], dtype=draw.dtype))
