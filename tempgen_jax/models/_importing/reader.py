"""Turn the operations of one forward pass into a wiring and its weights, or refuse one by name.

Beside each array that depends on the input goes an array of cells, which says what step and
channel of which value each entry holds. Padding, slicing, reshaping and the like are just run on
the cells. So a product shows the lags and channels that it reads, however its code was written.
"""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tempgen_jax.errors import NotCovered
from tempgen_jax.models._graph import Node, Operation
from tempgen_jax.models._imported import Imported, Slot

ELSEWHERE = "For any other network, give tg.certify or tg.rank its losses on held-out data."
_COVERED = (
    "tg.import_network takes causal convolutions, dense layers, ReLUs, dropout and skips that "
    f"are added. {ELSEWHERE}"
)
_MOST_CELLS = 2**24  # they pass through the module's operations as float32

Weights = dict[str, np.ndarray]


class Signal(NamedTuple):
    """An array that depends on the input."""

    value: int  # as in `Node.inputs`
    # 1 + step * width + channel. 0 reads from before the start, and -k past the end, in layer k.
    cells: np.ndarray
    factor: float = 1.0  # which only a dropout may take up
    scaled_in: str = ""


class Constant(NamedTuple):
    """An array that does not, with the names of the parameters that it was made from."""

    array: Any
    sources: frozenset[str] = frozenset()


class Noise(NamedTuple):
    """A random array. As a mask it may know the share that it keeps, and their factor."""

    keeps: float | None = None
    factor: float = 1


class Reading(NamedTuple):
    """What a module computes."""

    model: Imported
    weights: dict[str, Weights]
    cells: np.ndarray  # of the module's output


class TooShort(Exception):
    """The input that was traced does not hold a whole window."""


class _Made(NamedTuple):
    node: Node
    width: int
    name: str = ""
    weights: Weights | None = None
    dilation: int = 1
    rate: float = 0.0


class Reader:
    """Is told each operation in turn. `where` names the part of the module that is running."""

    def __init__(
        self, title: str, axes: Mapping[str, int], parameters: Mapping[str, Any], grows: bool
    ) -> None:
        self.title, self.where, self._parameters, self._grows = title, "", parameters, grows
        self._steps, width = axes["time"], axes.get("channels", 1)
        self._made, self._layers = [_Made(Node("layer", ()), width)], []
        self.input = Signal(0, laid_out(1 + np.arange(self._steps * width), axes))

    def refuse(self, what: str, where: str | None = None) -> NoReturn:
        place = self.where if where is None else where
        raise NotCovered(f"Cannot import {self.title}: {place or 'it'} {what}. {_COVERED}")

    def refuse_operation(self, name: str, operands: Sequence[Any]) -> NoReturn:
        """A function has no name of its own in a module, so the layer before it is given too."""
        value = max(x.value for x in operands if isinstance(x, Signal))
        while value and not self._made[value].name:
            value = max(self._made[value].node.inputs)
        follows = f"what {self._made[value].name} gives" if value else "the input"
        self.refuse(f"applies {name} to {follows}")

    def move(self, signals: Sequence[Signal], run: Callable[[], Sequence[Any]]) -> list[Signal]:
        """For an operation that only copies entries. `run` applies it to the cells."""
        if len({(signal.value, signal.factor) for signal in signals}) > 1:
            self.refuse("joins the results of different layers, as a concatenated skip does")
        moved = [np.nan_to_num(np.asarray(cells)).astype(np.int32) for cells in run()]
        return [signals[0]._replace(cells=cells) for cells in moved]

    def relu(self, signal: Signal) -> Signal:
        return self._after("relu", [signal], signal.cells)

    def drop(self, signal: Signal, keeps: float) -> Signal:
        kept = signal._replace(factor=1.0)
        return kept if keeps == 1 else self._after("dropout", [kept], kept.cells, rate=1 - keeps)

    def scale(self, signal: Signal, factor: float) -> Signal:
        return signal._replace(factor=signal.factor * factor, scaled_in=self.where)

    def add(self, a: Any, b: Any) -> Signal:
        """A skip, or a bias."""
        a, b = (a, b) if isinstance(a, Signal) else (b, a)
        if isinstance(b, Constant):
            return self._biased(a, b)
        if not isinstance(b, Signal):
            self.refuse("adds noise")
        left, right = np.broadcast_arrays(a.cells, b.cells)
        known = (left > 0) & (right > 0)
        if self._made[a.value].width != self._made[b.value].width:
            self.refuse("adds values with different numbers of channels")
        if (left != right)[known].any():
            self._check_causal(np.minimum(left, right))
            self.refuse("adds values of different steps or channels")
        return self._after("sum", [a, b], np.minimum(left, right))

    def contract(self, a: Any, b: Any, axes: Sequence[Sequence[int]]) -> Signal:
        """`np.tensordot`."""
        flipped = not isinstance(a, Signal)
        signal, weights = self._with_weights(*((b, a) if flipped else (a, b)))
        ours, theirs = axes[::-1] if flipped else axes
        cells = np.moveaxis(signal.cells, ours, range(-len(ours), 0))
        matrix = np.moveaxis(np.asarray(weights.array, np.float32), theirs, range(len(theirs)))
        rows, columns = cells.shape[: cells.ndim - len(ours)], matrix.shape[len(theirs) :]
        matrix = matrix.reshape(-1, math.prod(columns))
        out = self._layer(signal, cells.reshape(-1, len(matrix)), weights._replace(array=matrix))
        cells = (
            out.cells.T.reshape(columns + rows) if flipped else out.cells.reshape(rows + columns)
        )
        return out._replace(cells=cells)

    def convolve(
        self,
        signal: Any,
        weights: Any,
        padding: Sequence[Sequence[int]],
        strides: Sequence[int],
        dilations: Sequence[int],
        groups: int,
    ) -> Signal:
        """Of (batch, channels, time) with (outputs, channels, taps)."""
        signal, weights = self._with_weights(signal, weights)
        kernel = np.asarray(weights.array, np.float32)
        if kernel.ndim != 3 or groups != 1:
            self.refuse("is a grouped convolution" if groups != 1 else "convolves over two axes")
        if strides[0] != 1:
            self.refuse(f"has a stride of {strides[0]}")
        before, after = padding[0]  # which cut, if they are negative
        cells = np.pad(signal.cells, ((0, 0), (0, 0), (max(before, 0), max(after, 0))))
        cells = cells[..., max(-before, 0) : cells.shape[2] + min(after, 0)]
        if cells.shape[2] < (span := (kernel.shape[2] - 1) * dilations[0] + 1):
            raise TooShort
        windows = np.lib.stride_tricks.sliding_window_view(cells, span, 2)[..., :: dilations[0]]
        matrix = kernel.reshape(len(kernel), -1).T
        rows = windows.swapaxes(1, 2).reshape(-1, len(matrix))
        out = self._layer(signal, rows, weights._replace(array=matrix))
        return out._replace(cells=out.cells.reshape(len(cells), -1, len(kernel)).swapaxes(1, 2))

    def finish(self, output: Any) -> Reading:
        """The operations that `output` needs, as a model."""
        self.where = ""
        if not isinstance(output, Signal):
            self.refuse("does not return one array that depends on its input")
        self._check_unscaled(output)
        self._check_causal(cells := np.atleast_1d(output.cells))
        if not (cells > 0).any():
            raise TooShort
        width = self._made[output.value].width
        newest = cells > (self._steps - 1) * width
        if not newest.any():
            self.refuse("gives no output that reads the newest step")
        shape = [size for at in np.nonzero(newest) if (size := len(np.unique(at))) > 1] or [1]
        in_order = np.array_equal((cells[newest] - 1) % width, np.arange(width))
        if not in_order or len(shape) > 2 or math.prod(shape) != width:
            self.refuse("selects or reorders the channels of its last layer")
        steps = np.where(cells > 0, (cells - 1) // width, np.nan)
        if any((np.diff(steps, axis=axis) < 0).any() for axis in range(cells.ndim)):
            self.refuse("returns its steps in another order than it reads them")

        needed = {output.value}
        for value in range(output.value, 0, -1):
            needed |= set(self._made[value].node.inputs) if value in needed else set()
        number = {value: at for at, value in enumerate(sorted(needed))}
        made = [self._made[value] for value in sorted(needed)[1:]]
        wiring = [x.node._replace(inputs=tuple(number[at] for at in x.node.inputs)) for x in made]
        slots, weights = [], {}
        for x in made:
            if x.weights is not None:
                name = "readout" if x is made[-1] else _unused(x.name, [*weights, "readout"])
                taps, inputs, outputs = x.weights["kernel"].shape
                bias, gain = "bias" in x.weights, "gain" in x.weights
                slots.append(Slot(name, taps, inputs, outputs, x.dilation, bias, gain))
                weights[name] = x.weights
        if not slots:
            self.refuse("has no layer with weights")
        rates = tuple(round(x.rate, 6) for x in made if x.node.operation == "dropout")
        model = Imported(tuple(slots), tuple(wiring), rates, tuple(shape), parent=None)
        return Reading(model, weights, cells)

    def _layer(self, signal: Signal, rows: np.ndarray, matrix: Constant) -> Signal:
        """`rows @ matrix` as a convolution. Each row holds the cells that one position reads."""
        width, name = self._made[signal.value].width, self._name(matrix.sources)
        self._layers.append(name)
        steps, channels = np.divmod(rows - 1, width)
        whole, blame = (rows > 0).all(axis=1), rows.min(axis=1, initial=0)
        if not whole.any():
            if len(rows) and (blame < 0).all():
                self._check_causal(blame)
            raise TooShort
        # Padding that repeats or mirrors the input narrows the rows at the ends.
        spans = np.where(whole, np.ptp(steps, axis=1), -1)
        widest = np.flatnonzero(spans == spans.max())
        usual = widest[len(widest) // 2]
        if self._grows and 2 * spans[usual] > self._steps:
            raise TooShort
        lags = steps[usual].max() - steps[usual]
        dilation = int(np.gcd.reduce(lags)) or 1
        places = (lags.max() - lags) // dilation * width + channels[usual]
        if len(places) % width or not np.array_equal(np.sort(places), np.arange(len(places))):
            self.refuse("does not read every channel once at evenly spaced lags", name)

        implied = np.where(rows > 0, steps + lags, -1)
        newest = implied.max(axis=1)
        fits = whole & (implied.min(axis=1) == newest) & (channels == channels[usual]).all(axis=1)
        if np.ptp(newest[fits]) >= len(np.unique(newest[fits])):
            self.refuse("skips steps, as a stride does", name)
        blame = np.where((blame == 0) & (newest >= self._steps), -len(self._layers), blame)
        outputs = matrix.array.shape[1]
        if self._steps * outputs >= _MOST_CELLS:
            self.refuse(f"is too wide to trace on {self._steps:,} steps", name)
        cells = 1 + newest[:, None] * outputs + np.arange(outputs)
        cells = np.where(fits[:, None], cells, blame[:, None]).astype(np.int32)
        kernel = matrix.array[np.argsort(places)].reshape(-1, width, outputs)
        weights = _split(kernel, [np.asarray(self._parameters[x]) for x in sorted(matrix.sources)])
        about = {"width": outputs, "name": name, "weights": weights, "dilation": dilation}
        return self._after("layer", [signal], cells, **about)

    def _biased(self, signal: Signal, constant: Constant) -> Signal:
        cells, added = np.broadcast_arrays(signal.cells, np.asarray(constant.array, np.float32))
        if not constant.sources and not added.any():  # as in `sum`, which starts from 0
            return signal._replace(cells=cells)
        self._check_unscaled(signal)
        made = self._made[signal.value]
        if made.weights is None:
            self.refuse_operation("a shift", [signal])
        bias, channels = np.zeros(made.width, np.float32), (cells[cells > 0] - 1) % made.width
        bias[channels] = added[cells > 0]
        if not np.array_equal(bias[channels], added[cells > 0], equal_nan=True):
            self.refuse("adds something that changes from step to step")
        bias += made.weights.get("bias", 0)
        self._made.append(made._replace(weights=made.weights | {"bias": bias}))
        return Signal(len(self._made) - 1, cells)

    def _after(
        self, operation: Operation, inputs: list[Signal], cells: np.ndarray, **about: Any
    ) -> Signal:
        for signal in inputs:
            self._check_unscaled(signal)
        node = Node(operation, tuple(signal.value for signal in inputs))
        self._made.append(_Made(node, **{"width": self._made[inputs[0].value].width, **about}))
        return Signal(len(self._made) - 1, cells)

    def _with_weights(self, signal: Any, weights: Any) -> tuple[Signal, Constant]:
        if not (isinstance(signal, Signal) and isinstance(weights, Constant)):
            self.refuse("has weights that are random or depend on the input, as in attention")
        return signal, weights

    def _name(self, sources: frozenset[str]) -> str:
        """That of the part which owns the largest parameter."""
        largest = max(sorted(sources), key=lambda x: np.size(self._parameters[x]), default="fixed")
        return re.sub(r"\.(parametrizations\..*|[^.]*)$", "", largest)

    def _check_unscaled(self, signal: Signal) -> None:
        if signal.factor != 1:
            self.refuse(f"multiplies by {signal.factor:g} outside a layer", signal.scaled_in)

    def _check_causal(self, cells: np.ndarray) -> None:
        if (cells < 0).any():
            raise NotCovered(
                f"Cannot import {self.title}: {self._layers[-cells[cells < 0].max() - 1]} is not "
                "causal, since its last outputs read padding from after the newest step. Pad on "
                "the left only, or cut those outputs off, as Chomp1d does."
            )


def laid_out(rows: np.ndarray, axes: Mapping[str, int]) -> np.ndarray:
    """The entries of (time, channels), with the `axes` that a module takes."""
    present = [name for name in ("batch", "time", "channels") if name in axes]
    return rows.reshape([axes[name] for name in present]).transpose([*map(present.index, axes)])


def _split(kernel: np.ndarray, sources: list[np.ndarray]) -> Weights:
    """A direction and a gain, if `kernel` is the weight norm of two `sources`. Else `kernel`."""
    outputs = kernel.shape[2]
    filters = np.sort(kernel.reshape(-1, outputs), axis=0)
    for direction, gain in itertools.permutations(sources if len(sources) == 2 else (), 2):
        if (direction.size, gain.size) != (kernel.size, outputs) or not gain.all():
            continue
        for axis in np.flatnonzero(np.equal(direction.shape, outputs)):
            theirs = np.moveaxis(direction, axis, -1).reshape(-1, outputs)
            factors = np.linalg.norm(theirs, axis=0) / gain.ravel()
            if factors.all() and np.allclose(np.sort(theirs / factors, axis=0), filters, 1e-4, 0):
                return {"kernel": kernel * factors, "gain": gain.ravel()}
    return {"kernel": kernel}


def _unused(name: str, taken: list[str]) -> str:
    """A layer that runs twice becomes two."""
    names = itertools.chain([name], (f"{name}_{count}" for count in itertools.count(2)))
    return next(x for x in names if x not in taken)
