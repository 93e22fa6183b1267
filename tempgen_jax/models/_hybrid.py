"""A solved model, and a network that is trained on what it leaves."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from tempgen_jax._settings import assign
from tempgen_jax._windows import Task
from tempgen_jax.errors import SettingsError
from tempgen_jax.models._adapter import call, check_model, fresh_weights
from tempgen_jax.models._baselines import is_naive, is_solved, starts_solved
from tempgen_jax.models._conventions import (
    Model,
    ModelLike,
    Params,
    checked_input,
    needs_weights,
    weights_of,
)
from tempgen_jax.models._describe import WRAPPED, is_builtin, kind
from tempgen_jax.models._imported import Imported
from tempgen_jax.models._kernels import PLAIN, Kernel
from tempgen_jax.models._nnx import as_model
from tempgen_jax.models._wrappers import PerChannel, Windowed, unbound, unwrapped


class Hybrid(nn.Module):
    """The sum of a solved model and a network that learns what that one leaves.

    The first is solved once, and then stays as it is. Training starts with the network switched
    off, and early stopping counts that start, so on validation a hybrid is never worse than its
    first part. Beside a `Ridge` with `centre`, the network reads the series less its running mean.

    Its weights have the entries "linear", "network" and "gate", which is 0 if the start was kept.

    Args:
        linear: A `Ridge` or a `Naive`.
        network: Any model that is trained. Norms, penalties and caps are those of this part.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.Hybrid(tg.Ridge(336, centre=True), tg.TCN()).receptive_field
        336
    """

    linear: ModelLike = dataclasses.field(metadata=WRAPPED)
    network: ModelLike = dataclasses.field(metadata=WRAPPED)

    def __post_init__(self) -> None:
        linear, network = as_model(self.linear), as_model(self.network)
        if not is_solved(linear) or is_solved(network) or is_hybrid(network):
            raise SettingsError(
                f"A Hybrid takes a model that is solved and then one that is trained, not "
                f"{kind(linear)} and {kind(network)}. Write tg.Hybrid(tg.Ridge(96), tg.TCN())."
            )
        assign(self, linear=linear, network=network)
        super().__post_init__()

    @property
    def receptive_field(self) -> int:
        """The number of input steps that one output reads, the newest included."""
        lags, field = (check_model(cast(Model, x)) for x in (self.linear, self.network))
        return max(lags, field + self._span - 1)

    @property
    def _span(self) -> int:
        """The rows of the running mean: all that the ridge's window has room for, or half of it."""
        linear = unwrapped(cast(Model, self.linear))
        if not getattr(linear, "centre", False):
            return 1
        return max(linear.lags - check_model(cast(Model, self.network)) + 1, linear.lags // 2, 2)

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "time channels"],
        train: bool = False,
        *,
        valid: bool = False,
        dropout: Float[Array, ""] | None = None,
        task: Task | None = None,
        kernel: Kernel = PLAIN,
    ) -> Float[Array, "_ *leads outputs"]:
        """A prediction for each row of `x`, or with `valid` for each full window."""
        field, parts = self.receptive_field, {"linear": self.linear, "network": self.network}
        x = checked_input(x, field if valid else 0)
        x = x if valid else jnp.pad(x, ((field - 1, 0), (0, 0)))
        windows, starting, found = len(x) - field + 1, needs_weights(self), {}
        for name, part in parts.items():
            part, key, options = unbound(part), None, {"task": task, "valid": True}
            rows = x[-(windows + part.receptive_field - 1) :]
            if name == "network":
                key = self.make_rng("dropout") if train else None
                rows = rows - _running_mean(x, self._span, len(rows)) if self._span > 1 else rows
                options |= {"dropout": dropout, "kernel": kernel}
            if starting and not is_naive(part):
                start = fresh_weights(self.make_rng("params"), part, rows, task=task)
                self.put_variable("params", name, start.get("params", {}))
            weights = {"params": self.get_variable("params", name, {})}
            found[name] = call(part, weights, rows, key, **options)[-windows:]
        if starting:
            self.put_variable("params", "gate", jnp.float32(1))
        if found["linear"].shape != found["network"].shape:
            raise SettingsError(
                f"The parts of {kind(self)} predict the shapes {found['linear'].shape[1:]} and "
                f"{found['network'].shape[1:]}. Give both the same outputs."
            )
        return found["linear"] + self.get_variable("params", "gate") * found["network"]


def _running_mean(x: Array, span: int, rows: int) -> Array:
    """Of the `span` rows up to each of the last `rows`."""
    x = x[-(rows + span - 1) :]
    sums = jnp.pad(jnp.cumsum(x - x[0], axis=0), ((1, 0), (0, 0)))  # a level would cost digits
    return x[0] + (sums[span:] - sums[:-span]) / span


def is_hybrid(model: Model) -> bool:
    """Whether `model` is a `Hybrid`, alone or inside `PerChannel`."""
    return type(unwrapped(model)).__call__ is Hybrid.__call__


def readout_shape(model: Model, params: Params) -> tuple[int, ...] | None:
    """(*leads, outputs) of a read-out whose size is known. None if the model has none."""
    model = unwrapped(model)
    if is_hybrid(model):  # its parts predict alike
        return readout_shape(model.linear, weights_of(params).get("linear", {}))
    if isinstance(model, Imported):
        return model.output_shape
    if not (is_builtin(model) or isinstance(model, Windowed)):
        return None
    readout = weights_of(params).get("readout")
    return None if readout is None else jnp.shape(readout["kernel"])[2:]


def least_squares_of(model: Model) -> Model | None:
    """The model, or the part of it, whose first weights come from least squares."""
    if is_hybrid(model):
        linear = unwrapped(model).linear
        model = linear if unwrapped(model) is model else PerChannel(linear)
    return model if starts_solved(model) or (is_solved(model) and not is_naive(model)) else None


def trained_of(model: Model) -> Model:
    """The model whose weights an optimiser moves, out of any `PerChannel` and `Hybrid`."""
    return unwrapped(unwrapped(model).network if is_hybrid(model) else model)


def trained_weights(model: Model, params: Params) -> Params:
    """Those of `trained_of`."""
    return {"params": weights_of(params)["network"]} if is_hybrid(model) else params


def with_trained(model: Model, params: Params, change: Callable[[Params], Params]) -> Params:
    """`params`, with `change` made to its `trained_weights`."""
    changed = change(trained_weights(model, params))
    return _with(params, network=changed["params"]) if is_hybrid(model) else changed


def switched_on(model: Model, params: Params) -> Params:
    """`params` as they are once training has begun."""
    return _with(params, gate=jnp.float32(1)) if is_hybrid(model) else params


def from_solution(model: Model, fresh: Params, solution: Params | None) -> Params:
    """The weights to start from, given the `solution` of any `least_squares_of`."""
    if not is_hybrid(model):
        return solution or fresh
    return _with(fresh, gate=jnp.float32(0), **({"linear": solution["params"]} if solution else {}))


def _with(params: Params, **entries: Any) -> Params:
    return {"params": {**params["params"], **entries}}
