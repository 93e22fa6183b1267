"""The model that `import_network` returns: a wiring as plain data, which a store can hold."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tempgen_jax import _checks, _random
from tempgen_jax._settings import assign
from tempgen_jax._windows import Task
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import _starts
from tempgen_jax.models._conventions import checked_input, needs_weights, weights_of
from tempgen_jax.models._graph import Graph, Node, walk
from tempgen_jax.models._kernels import PLAIN, Kernel
from tempgen_jax.models._network import Dropout, convolve
from tempgen_jax.models._stack import applied, checked_layer, filter_norms, outlined, whole_network


class Slot(NamedTuple):
    """A layer without its weights."""

    name: str
    taps: int
    inputs: int
    outputs: int
    dilation: int
    bias: bool
    weight_norm: bool

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.taps, self.inputs, self.outputs


class Imported(nn.Module):
    """A network that was read from PyTorch or Flax. It holds no weights.

    Attributes:
        layers: The layers in the order in which they run, which is that of `tg.norms`.
        wiring: The operations, and the values that each reads.
        dropout_rates: One for each dropout in the wiring.
        output_shape: That of one prediction: (outputs,) or (leads, outputs).
        dropout: Use this rate in place of all `dropout_rates`.
    """

    layers: tuple[Slot, ...] = ()
    wiring: tuple[Node, ...] = ()
    dropout_rates: tuple[float, ...] = ()
    output_shape: tuple[int, ...] = ()
    dropout: float | None = None

    def __post_init__(self) -> None:
        assign(  # JSON gives lists
            self,
            layers=tuple(Slot(*slot) for slot in self.layers),
            wiring=tuple(Node(operation, tuple(inputs)) for operation, inputs in self.wiring),
            dropout_rates=tuple(self.dropout_rates),
            output_shape=tuple(self.output_shape),
        )
        if self.dropout is not None:
            assign(self, dropout=_checks.real("dropout", self.dropout, at_least=0, below=1))
            if not self.dropout_rates:
                raise SettingsError(
                    "The imported network has no dropout to set the rate of. Give the module a "
                    "dropout layer with a rate above 0, and import it again."
                )
        super().__post_init__()

    @property
    def receptive_field(self) -> int:
        """The number of input steps that one output reads, the newest included."""
        spans = [(slot.taps - 1) * slot.dilation for slot in self.layers]
        return walk(self.wiring, 1, lambda field, at: field + spans[at], max)

    @property
    def outputs(self) -> int:
        """How many numbers it predicts from one window."""
        return math.prod(self.output_shape)

    @property
    def depth(self) -> int:
        """The most ReLUs on any path."""
        return self._outline().activations

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "*batch time channels"],
        train: bool = False,
        *,
        valid: bool = False,
        task: Task | None = None,
        kernel: Kernel = PLAIN,
    ) -> Float[Array, "..."]:
        """As a built-in model's call. With several leads in `task`, one output is one lead."""
        x = checked_input(x, self.receptive_field if valid else 0, batches=True)
        if x.shape[-1] != (channels := self.layers[0].inputs):
            raise SettingsError(
                f"The imported network reads {channels} channel(s), and the values have "
                f"{x.shape[-1]}. Give it (time, {channels}), whatever layout the module took."
                + " tg.PerChannel(model) applies it to each channel."
                * (channels == 1)
            )
        if needs_weights(self):
            for name, weights in self._fresh(self.make_rng("params")).items():
                self.put_variable("params", name, weights)
        graph, ends = self.network(self.variables.get("params", {})), self._ends(task)
        if kernel.bf16:
            graph, x = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), (graph, x))
        rates = [rate if self.dropout is None else self.dropout for rate in self.dropout_rates]

        def layer(h: Array, at: int) -> Array:
            return convolve(graph.layers[at], h, valid, kernel.form == "conv")

        def run(x: Array, key: PRNGKeyArray | None) -> Array:
            if x.ndim > 2:
                return jax.vmap(run)(x, None if key is None else jax.random.split(key, len(x)))

            def drop(h: Array, at: int) -> Array:
                return h if key is None else Dropout(key, rates[at])(h, at)

            y = walk(graph.nodes, x.T, layer, _add_newest, jax.nn.relu, drop).T
            return (y.astype(jnp.float32) if kernel.bf16 else y).reshape(len(y), *ends)

        return run(x, self.make_rng("dropout") if train and any(rates) else None)

    @nn.nowrap
    def network(self, params: Mapping[str, Any]) -> Graph:
        """The weights that a call applies, after weight normalisation."""
        weights = weights_of(params)
        layers = [
            applied(checked_layer(weights.get(slot.name), slot.name, slot.shape), slot.dilation)
            for slot in self.layers
        ]
        return whole_network(Graph(layers, self.wiring), weights)

    @nn.nowrap
    def _outline(self) -> Graph:
        """The network, with shapes in place of weights."""
        return Graph([outlined(x.shape, x.bias, x.dilation) for x in self.layers], self.wiring)

    @nn.nowrap
    def _ends(self, task: Task | None) -> tuple[int, ...]:
        """A vector is not split into leads and outputs, since their order would be a guess."""
        if task and task.lead_axis and len(self.output_shape) == 1:
            if task.lead_axis == self.output_shape:
                return self.outputs, 1
            if task.lead_axis == (1,):
                return 1, self.outputs
        return self.output_shape

    @nn.nowrap
    def _fresh(self, key: PRNGKeyArray) -> dict[str, dict[str, Array]]:
        draws, found = _random.normals(key, {slot.name: slot.shape for slot in self.layers}), {}
        for slot, role in zip(self.layers, _roles(self._outline()), strict=True):
            weights = found[slot.name] = {"kernel": _starts.identity(role, draws[slot.name])}
            if slot.weight_norm:
                weights["gain"] = filter_norms(weights["kernel"])
                if role == "readout":  # zeros have no direction
                    weights["kernel"] = _starts.he(role, draws[slot.name])
            if slot.bias:
                weights["bias"] = jnp.zeros(slot.outputs, jnp.float32)
        return found

    def __repr__(self) -> str:
        if not self.layers:
            return "Imported()"
        extras = {
            "skips": self._outline().skips,
            "biases": self._outline().biased,
            "weight norm": any(slot.weight_norm for slot in self.layers),
            "dropout": self.dropout_rates,
        }
        parts = [
            f"{len(self.layers)} layer(s) from {self.receptive_field:,} step(s) of "
            f"{self.layers[0].inputs} channel(s) to {self.outputs} output(s)",
            *(name for name, present in extras.items() if present),
        ]
        return f"Imported({', '.join(parts)})"


def _add_newest(a: Array, b: Array) -> Array:
    """Without padding, the branch that reads further back has fewer steps."""
    steps = min(a.shape[1], b.shape[1])
    return a[:, -steps:] + b[:, -steps:]


def _roles(graph: Graph) -> list[str]:
    """For each layer, the name of the one in a residual `TCN` that it starts like."""
    roles = ["conv_1"] * len(graph.layers)

    def layer(path: tuple[int, ...], at: int) -> tuple[int, ...]:
        if not path:
            roles[at] = "conv_0"
        return *path, at

    def add(*paths: tuple[int, ...]) -> tuple[int, ...]:
        branch = max(paths, key=len)
        if len(branch) > 1:
            roles[branch[-1]] = "conv_1b"
        return branch

    walk(graph.nodes, (), layer, add)
    return [*roles[:-1], "readout"] if graph.has_readout else roles
