"""Causal convolutions, ReLUs and sums in any wiring, and one walk that every measure of it uses."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import jax

from tempgen_jax.models._network import Layer, Network

T = TypeVar("T")
Operation = Literal["layer", "relu", "sum", "dropout"]


class Node(NamedTuple):
    """One operation. Value 0 is the network's input, and value i the result of the i-th node."""

    operation: Operation
    inputs: tuple[int, ...]


def walk(
    nodes: Sequence[Node],
    start: T,
    layer: Callable[[T, int], T],
    add: Callable[[T, T], T],
    relu: Callable[[T], T] = lambda value: value,
    dropout: Callable[[T, int], T] = lambda value, _: value,
) -> T:
    """The output, from `start` as the input. Layers and dropouts are each told their number."""
    values, counts = [start], {"layer": 0, "dropout": 0}
    actions: dict[str, Any] = {"layer": layer, "sum": add, "relu": relu, "dropout": dropout}
    for operation, inputs in nodes:
        given: list[Any] = [values[at] for at in inputs]
        if operation in counts:
            given.append(counts[operation])
            counts[operation] += 1
        values.append(actions[operation](*given))
    return values[-1]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Graph:
    """The layers in the order of their nodes. Every node feeds the last, which is the output."""

    layers: list[Layer]
    nodes: tuple[Node, ...] = dataclasses.field(metadata={"static": True})

    @property
    def biased(self) -> bool:
        """Whether any layer has a bias."""
        return any(layer.bias is not None for layer in self.layers)

    @property
    def skips(self) -> bool:
        """Whether it is more than a chain."""
        return any(node.operation == "sum" for node in self.nodes)

    @property
    def activations(self) -> int:
        """The most ReLUs on any path."""
        return walk(self.nodes, 0, lambda count, _: count, max, lambda count: count + 1)

    @property
    def has_readout(self) -> bool:
        """Whether the output is one layer's, so that scaling that layer scales the network."""
        return self.nodes[-1].operation == "layer"


def as_graph(network: Network | Graph) -> Graph:
    """The same wiring, with the layers in the same order."""
    if isinstance(network, Graph):
        return network
    nodes: list[Node] = []

    def after(operation: Operation, *inputs: int) -> int:
        nodes.append(Node(operation, inputs))
        return len(nodes)

    h = 0
    for block in network.blocks:
        y = h
        for _ in block.layers:
            y = after("relu", after("layer", y))
        if block.residual:
            skip = h if block.projection is None else after("layer", h)
            y = after("relu", after("sum", y, skip))
        h = y
    after("layer", h)
    return Graph(network.layers, tuple(nodes))
