"""Models that apply another module: to each channel alone, or to each window alone."""

import dataclasses
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax._settings import assign
from tempgen_jax._windows import Task
from tempgen_jax.errors import SettingsError
from tempgen_jax.models._adapter import (
    MAX_RECEPTIVE_FIELD,
    call,
    check_model,
    fresh_weights,
    output_counts,
)
from tempgen_jax.models._conventions import (
    Model,
    ModelLike,
    checked_input,
    needs_weights,
)
from tempgen_jax.models._describe import WRAPPED, has_network, kind
from tempgen_jax.models._kernels import PLAIN, Forms, Kernel, forms_of
from tempgen_jax.models._nnx import Adapter, as_model


class PerChannel(nn.Module):
    """One set of weights, applied to each channel alone.

    With named targets it reads only those channels. The weights are those of `model` on one
    channel, so they fit a series with any number of channels.

    Args:
        model: Any model. It sees one channel and predicts it.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> model, x = tg.PerChannel(tg.Linear(lags=4)), np.zeros((10, 7))
        >>> params = model.init(jax.random.key(0), x)
        >>> params["params"]["readout"]["kernel"].shape, model.apply(params, x).shape
        ((4, 1, 1), (10, 7))
    """

    model: ModelLike = dataclasses.field(metadata=WRAPPED)

    def __post_init__(self) -> None:
        assign(self, model=as_model(self.model))
        super().__post_init__()

    @property
    def receptive_field(self) -> int:
        """The number of input steps that one output reads, the newest included."""
        return check_model(cast(Model, self.model))

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "time channels"],
        train: bool = False,
        *,
        valid: bool = False,
        depth: Int[Array, ""] | None = None,
        dropout: Float[Array, ""] | None = None,
        task: Task | None = None,
        kernel: Kernel = PLAIN,
    ) -> Float[Array, "_ *leads outputs"]:
        """The model's predictions for each channel, side by side."""
        x, inner = checked_input(x), unbound(self.model)
        if task is not None:
            x, task = x[:, own_channels("PerChannel", task)], Task(1, task.horizon)
        if needs_weights(self):
            start = fresh_weights(self.make_rng("params"), inner, x[:, :1], task=task)
            for name, weights in start.get("params", {}).items():
                self.put_variable("params", name, weights)
        params = {"params": self.variables.get("params", {})}
        extras = {
            "task": task,
            "valid": valid,
            "depth": depth,
            "dropout": dropout,
            "kernel": kernel,
        }

        def one(column: Array, key: PRNGKeyArray | None) -> Array:
            y = call(inner, params, column[:, None], key, **extras)
            if len(shape := getattr(y, "shape", ())) < 2 or shape[-1] != 1:
                raise SettingsError(
                    f"Inside PerChannel, {kind(inner)} maps one channel to shape {shape}. It must "
                    "return (time, 1), or (time, leads, 1) for several leads."
                )
            return y[..., 0]

        keys = _dropout_keys(self, train, x.shape[1])
        return jnp.moveaxis(jax.vmap(one)(x.T, keys), 0, -1)


class Windowed(nn.Module):
    """Any sequence module, run on each window alone, so that it reads nothing else.

    The module maps (window, channels) to (time, features), of which the last row is taken, or to
    one vector. It may be recurrent, or read its window in both directions. A linear read-out to
    the leads and outputs follows, unless a module of your own already gives that shape.

    Args:
        module: A Linen or NNX module, or a bare recurrent cell. It needs no `receptive_field`.
        window: The number of past steps that one prediction reads, the newest included.

    Example:
        >>> import flax.linen as nn
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> model, x = tg.Windowed(nn.GRUCell(4), window=8), np.zeros((20, 2))
        >>> model.apply(model.init(jax.random.key(0), x), x).shape
        (20, 2)
    """

    module: ModelLike = dataclasses.field(metadata=WRAPPED)
    window: int = 16

    def __post_init__(self) -> None:
        window = _checks.whole("window", self.window, high=MAX_RECEPTIVE_FIELD)
        assign(self, module=as_model(self.module), window=window)
        super().__post_init__()

    @property
    def receptive_field(self) -> int:
        """The number of input steps that one output reads, the newest included."""
        return self.window

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "time channels"],
        train: bool = False,
        *,
        valid: bool = False,
        task: Task | None = None,
    ) -> Float[Array, "_ *leads outputs"]:
        """A prediction for each row of `x`, or with `valid` for each full window."""
        x, inner = checked_input(x, self.window if valid else 0), unbound(self.module)
        if isinstance(inner, nn.RNNCellBase):
            inner = nn.RNN(inner, parent=None)
        x = x if valid else jnp.pad(x, ((self.window - 1, 0), (0, 0)))
        windows = x[jnp.arange(len(x) - self.window + 1)[:, None] + jnp.arange(self.window)]
        task, starting = task or Task(x.shape[1]), needs_weights(self)

        def last(window: Array, key: PRNGKeyArray | None) -> Array:
            y = call(inner, {"params": self.get_variable("params", "module", {})}, window, key)
            if not isinstance(y, jax.Array):
                raise SettingsError(
                    f"Inside Windowed, {kind(inner)} returns a {type(y).__name__}. It must return "
                    "one array: (time, features), or one vector."
                )
            whole = y.ndim < 2 or (_fits(y.shape, task) and not _is_recurrent(inner))
            return jnp.atleast_1d(y) if whole else y[-1]

        fix = "It must take one array of shape (time, channels)."
        with _checks.users_code(
            f"{kind(inner)} fails on a window of shape {windows.shape[1:]}", fix
        ):
            if starting:
                start = fresh_weights(self.make_rng("params"), inner, windows[0])
                if start.get("params"):
                    self.put_variable("params", "module", start["params"])
            h = jax.vmap(last)(windows, _dropout_keys(self, train, len(windows)))

        # A recurrent layer's state is no forecast, even if it happens to have the right size.
        if starting and (_is_recurrent(inner) or not _fits(h.shape[1:], task)):
            size, shape = h[0].size, (*task.lead_axis, task.outputs or task.inputs)
            draw = jax.random.normal(self.make_rng("params"), (1, size, *shape), jnp.float32)
            weights = {"kernel": draw / size**0.5, "bias": jnp.zeros(shape, jnp.float32)}
            self.put_variable("params", "readout", weights)
        if (readout := self.get_variable("params", "readout")) is None:
            return h
        return jnp.tensordot(h.reshape(len(h), -1), readout["kernel"][0], 1) + readout["bias"]


def unwrapped(model: Model) -> Model:
    """The model inside any `PerChannel`. The two have the same weights."""
    while isinstance(model, PerChannel) and type(model).__call__ is PerChannel.__call__:
        model = cast(Model, model.model)
    return model


def forms_for(model: Model, accelerator: bool = False, bf16: bool = False) -> Forms:
    """The forms of the convolution that may train `model`."""
    inner = unwrapped(as_model(model))
    if not has_network(inner):
        return Forms(("jax",), f"jax: the kernel is for tg.TCN, not {kind(inner)}")
    return forms_of(inner._outline(), accelerator, bf16)


def own_channels(name: str, task: Task) -> list[int]:
    """The input channels that are predicted, for a model that reads each target's own past."""
    if task.classes:
        raise SettingsError(
            f"{name} predicts values from their own past, so it cannot predict labels. Use a "
            "model that maps inputs to classes, such as tg.Ridge or tg.TCN."
        )
    if not task.sees_targets:
        raise SettingsError(
            f"{name} predicts each target from its own past, but a target is not among the "
            "inputs. Make it an input, or use a model that mixes channels, such as tg.Ridge."
        )
    return list(task.targets or range(task.inputs))


def unbound(module: Any) -> Model:
    """Flax binds a module that is a field. Unbound, it is a pure function that `vmap` can take."""
    return module if module.scope is None else module.unbind()[0]


def _dropout_keys(module: Model, train: bool, count: int) -> PRNGKeyArray | None:
    """Counted from the end, so that a longer context leaves the masks unchanged."""
    if not train:
        return None
    key = module.make_rng("dropout")
    return jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(count)[::-1])


def _fits(shape: tuple[int, ...], task: Task) -> bool:
    counts = output_counts(task) if task.outputs else [task.inputs]
    return any(shape == (*task.lead_axis, count) for count in counts)


def _is_recurrent(module: Model) -> bool:
    if isinstance(module, Adapter):
        return module.recurrent
    return isinstance(module, nn.RNN | nn.Bidirectional)
