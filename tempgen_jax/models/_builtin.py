"""The built-in models. Each only says which layers it has."""

import dataclasses
from typing import Literal, get_args

import flax.linen as nn

from tempgen_jax.models._network import Block, Network
from tempgen_jax.models._stack import MakeLayer, Stack

WeightInit = Literal["identity", "he"]
LinearInit = Literal["least_squares", "identity", "he"]
_STARTS = {"starts": get_args(WeightInit)}
_LINEAR_STARTS = {"starts": get_args(LinearInit)}


class TCN(Stack):
    """A temporal convolutional network: causal convolutions with ReLU, then a linear read-out.

    The defaults, no biases and no skips, give the class that the norm-product bounds cover.
    `residual`, `weight_norm`, `bias` and `dropout` together give the block of Bai, Kolter and
    Koltun (2018, arXiv 1803.01271).

    Args:
        depth: The number of blocks. Block l has dilation `dilation_base ** l`.
        width: The channels in each hidden layer.
        kernel_size: The taps in each convolution.
        dilation_base: The factor by which the dilation grows from block to block.
        bias: Give every layer a bias.
        residual: Give each block two convolutions and a skip. Otherwise it has one convolution.
        weight_norm: Learn each filter's length apart from its direction.
        dropout: The share of hidden values that are zeroed in training.
        outputs: Predict the first `outputs` channels of the input. The default is all of them.
        weight_init: With "identity" the later layers start by passing their input on, and the
            read-out starts at zero. From "he", a random start, deep networks learn little.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> model = tg.TCN(depth=3, kernel_size=3)
        >>> model.receptive_field, tg.TCN(depth=3, kernel_size=3, residual=True).receptive_field
        (15, 29)
        >>> x = tg.AR1().sample(jax.random.key(0), 100)
        >>> model.apply(model.init(jax.random.key(1), x), x).shape
        (100, 1)
    """

    depth: int = 4
    width: int = 32
    kernel_size: int = 5
    dilation_base: int = 2
    bias: bool = False
    residual: bool = False
    weight_norm: bool = False
    dropout: float = 0.0
    outputs: int | None = None
    weight_init: WeightInit = dataclasses.field(default="identity", metadata=_STARTS)

    @property
    def receptive_field(self) -> int:
        """The number of input steps that one output reads, the newest included."""
        dilations = sum(self.dilation_base**level for level in range(self.depth))
        return 1 + (self.kernel_size - 1) * dilations * (2 if self.residual else 1)

    @nn.nowrap
    def _build(self, make: MakeLayer, channels: int, outputs: int) -> Network:
        blocks = []
        for level in range(self.depth):
            inputs, dilation = self.width if level else channels, self.dilation_base**level
            layers = (make(f"conv_{level}", (self.kernel_size, inputs, self.width), dilation),)
            projection = None
            if self.residual:
                shape = (self.kernel_size, self.width, self.width)
                layers += (make(f"conv_{level}b", shape, dilation),)
                if inputs != self.width:
                    projection = make(f"skip_{level}", (1, inputs, self.width), 1)
            blocks.append(Block(layers, projection, self.residual))
        readout = make("readout", (1, self.width, outputs), 1)
        return Network(tuple(blocks), readout)


class MLP(Stack):
    """A ReLU network on the last `lags` steps.

    Args:
        lags: The number of past steps in the input, the newest included.
        depth: The number of hidden layers.
        width: The units in each hidden layer.
        bias: Give every layer a bias.
        dropout: The share of hidden values that are zeroed in training.
        outputs: Predict the first `outputs` channels of the input. The default is all of them.
        weight_init: With "identity" the later layers start by passing their input on, and the
            read-out starts at zero. From "he", a random start, deep networks learn little.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.MLP(lags=16, depth=3).receptive_field
        16
    """

    lags: int = 32
    depth: int = 2
    width: int = 32
    bias: bool = False
    dropout: float = 0.0
    outputs: int | None = None
    weight_init: WeightInit = dataclasses.field(default="identity", metadata=_STARTS)

    @property
    def receptive_field(self) -> int:
        """The number of input steps that one output reads, the newest included."""
        return self.lags

    @nn.nowrap
    def _build(self, make: MakeLayer, channels: int, outputs: int) -> Network:
        shapes = [(self.lags, channels, self.width)]
        shapes += [(1, self.width, self.width)] * (self.depth - 1)
        blocks = tuple(Block((make(f"conv_{i}", shape, 1),)) for i, shape in enumerate(shapes))
        return Network(blocks, make("readout", (1, self.width, outputs), 1))


class Readout(Stack):
    """A read-out alone, on `lags` steps. Its subclasses differ in how they are fitted."""

    @property
    def receptive_field(self) -> int:
        """The number of input steps that one output reads, the newest included."""
        return self.lags

    @nn.nowrap
    def _build(self, make: MakeLayer, channels: int, outputs: int) -> Network:
        return Network((), make("readout", (self.lags, channels, outputs), 1))


class Linear(Readout):
    """A linear function of the last `lags` steps.

    Args:
        lags: The number of past steps in the input, the newest included.
        bias: Add an intercept.
        outputs: Predict the first `outputs` channels of the input. The default is all of them.
        weight_init: Training starts from "least_squares" on its targets, with the ridge penalty
            that generalised cross-validation picks; from zero, with "identity"; or at random, with
            "he". Least squares needs data, so `init` and `tg.fit_online` start from zero, as does
            a model with over 2,048 inputs.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.Linear(lags=32).receptive_field
        32
    """

    lags: int = 32
    bias: bool = False
    outputs: int | None = None
    weight_init: LinearInit = dataclasses.field(default="least_squares", metadata=_LINEAR_STARTS)
