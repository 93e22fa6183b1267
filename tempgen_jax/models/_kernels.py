"""Which form of the convolution a built-in model runs. All compute the same, up to rounding."""

import os
from typing import Literal, NamedTuple

from tempgen_jax import _checks
from tempgen_jax.models._graph import Graph
from tempgen_jax.models._native.build import FORMS
from tempgen_jax.models._native.convolution import form_for
from tempgen_jax.models._network import Network

# Stacked slices and one matmul; `lax.conv`, which copies less; or the C++ kernel for CPUs.
Form = Literal["jax", "conv", "native"]


class Kernel(NamedTuple):
    """How one call computes."""

    form: Form = "jax"
    bf16: bool = False  # for activations, and the copies of the weights that meet them


PLAIN = Kernel()


class Forms(NamedTuple):
    """Those that may train a model, and a phrase that says why. Timing chooses among two."""

    forms: tuple[Form, ...]
    why: str


def forms_of(network: Network | Graph, accelerator: bool, bf16: bool) -> Forms:
    """For a network, or its shapes."""
    wanted = os.environ.get("TEMPGEN_KERNEL") or "auto"
    wanted = _checks.choice("TEMPGEN_KERNEL", wanted, ("auto", "jax", "conv", *FORMS))
    if wanted in ("jax", "conv"):
        return Forms((wanted,), f"{wanted}: TEMPGEN_KERNEL={wanted}")
    if accelerator and any(layer.kernel.shape[0] > 1 for layer in network.layers):
        return Forms(("jax", "conv"), "jax or conv: whichever is faster on the device")
    if accelerator or bf16:
        return Forms(("jax",), "jax: the kernel is for float32 on a CPU")
    if isinstance(network, Graph):
        return Forms(("jax",), "jax: the kernel is for tg.TCN, not Imported")
    built, why = form_for(network)
    return Forms(("native" if built else "jax",), why)
