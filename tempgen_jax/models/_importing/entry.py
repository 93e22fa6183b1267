"""Find the input that a module takes, read the module, and check the result against it."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from tempgen_jax import _checks
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.models._conventions import Model, Params, is_torch
from tempgen_jax.models._importing.jaxpr import FlaxModule
from tempgen_jax.models._importing.pytorch import TorchModule
from tempgen_jax.models._importing.reader import ELSEWHERE, Reader, Reading, TooShort, laid_out
from tempgen_jax.models._nnx import is_nnx

Axes = Mapping[str, int]
Source = FlaxModule | TorchModule

_LENGTHS = (263, 1031, 4099, 16411)  # primes, so that time is not taken for a layer's width
_LAYOUTS = (
    ("batch", "time", "channels"),
    ("batch", "channels", "time"),
    ("time", "channels"),
    ("batch", "time"),
    ("time",),
)
_TOLERANCE = 1e-4  # of the largest output
_EXAMPLE = 'input_shape={"batch": 1, "time": 24, "channels": 3}'


def import_network(
    module: object,
    params: Params | None = None,
    *,
    input_shape: Mapping[str, int] | None = None,
) -> tuple[Model, Params]:
    """A PyTorch or Flax network as a model and its weights, for norms, bounds and training.

    The module may hold causal convolutions, dense layers, ReLUs, dropout and skips that are added,
    with any widths, biases and weight norm. It is read from the operations that it runs, so how it
    is written does not matter, and it is left as it was. The result must give the module's outputs
    on random inputs, to within 0.01% of the largest.

    The model takes (time, channels), and its outputs predict the first channels, or the leads of
    one channel. The weights know nothing of scaling: give `tg.predict`, `tg.fit` and the bounds
    values in the units that the module was trained on. `tg.sweep` and `tg.fit_posterior` use only
    the architecture, and draw fresh weights, as does `tg.fit` without `params`.

    Args:
        module: A `torch.nn.Module`, or a Linen or NNX module, from one array to one array.
        params: A Linen module's weights. For the others, a `state_dict` or an `nnx.state` to use
            in place of the module's own.
        input_shape: The axes of its input in order, with their sizes, such as
            `{"batch": 1, "time": 24, "channels": 3}`. It is needed only if a dense layer reads a
            whole window. "batch" and "channels" may be left out.

    Raises:
        NotCovered: If a layer is of another kind or is not causal. The message names it.

    Example:
        >>> import flax.linen as nn
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> net = nn.Sequential([nn.Conv(8, 3, padding="CAUSAL"), nn.relu, nn.Dense(1)])
        >>> model, params = tg.import_network(net, net.init(jax.random.key(0), np.zeros((9, 2))))
        >>> model
        Imported(2 layer(s) from 3 step(s) of 2 channel(s) to 1 output(s), biases)
        >>> bool(np.isfinite(tg.norms(model, params).log_path_norm))
        True
    """
    given = None if input_shape is None else _checked_axes(input_shape)
    source = _source(module, params)
    if bad := [name for name, x in source.parameters.items() if not np.isfinite(x).all()]:
        raise SettingsError(
            f"The weights {bad[0]} of {source.title} hold NaN or infinity. Train it again with a "
            "lower learning rate."
        )
    with jax.default_matmul_precision("highest"):
        axes, reading = _read(source, given)
        weights = {"params": jax.tree.map(lambda x: jnp.array(x, jnp.float32), reading.weights)}
        _check_outputs(source, axes, reading, weights)
        model = _with_dropout(source, axes, reading)
    if not given and model.receptive_field == 1 and (size := model.layers[0].inputs) > 1:
        raise SettingsError(
            f"The {size} inputs of {source.title} may be {size} steps or {size} channels. Say "
            f'which, as input_shape={{"batch": 1, "time": {size}}} or '
            f'{{"batch": 1, "time": 1, "channels": {size}}}.'
        )
    return model, weights


def _source(module: Any, params: Any) -> Source:
    if is_torch(module):
        return TorchModule(module, params)
    if isinstance(module, nn.Module) or is_nnx(type(module)):
        return FlaxModule(module, params)
    what = f"the class {module.__name__}" if isinstance(module, type) else type(module).__name__
    raise SettingsError(
        f"module must be an instance of a PyTorch, Linen or NNX module, not {what}. Build the "
        "module, and give any saved weights as params."
    )


def _checked_axes(shape: Any) -> Axes:
    _checks.instance("input_shape", shape, Mapping, f"a dict of named axes, as in {_EXAMPLE}")
    names = [_checks.choice("axis", name, _LAYOUTS[0]) for name in shape]
    if "time" not in names:
        raise SettingsError(f'input_shape needs an axis "time", as in {_EXAMPLE}.')
    sizes = {name: _checks.whole(f"The size of {name}", shape[name], high=2**20) for name in names}
    return sizes | ({"batch": 1} if "batch" in sizes else {})


def _guesses(source: Source) -> Iterator[dict[str, int]]:
    """The first layer's weights show the channels, alone or times some lags."""
    sizes = {size for x in source.parameters.values() if x.ndim > 1 for size in x.shape}
    parts = {size // lags for size in sizes for lags in range(2, size) if not size % lags}
    for channels, layout in itertools.product(
        [*sorted({1, *sizes}), *sorted(parts - sizes)], _LAYOUTS
    ):
        if channels == 1 or "channels" in layout:
            yield {name: channels if name == "channels" else 1 for name in layout}


def _traced(source: Source, axes: Axes, *, grows: bool = False, train: bool = False) -> Reading:
    reader = Reader(source.title, axes, source.parameters, grows)
    return reader.finish(source.trace(reader, train))


def _read(source: Source, given: Axes | None) -> tuple[Axes, Reading]:
    if given:
        try:
            with _checks.users_code(f"{source.title} fails on {dict(given)}", "Check input_shape."):
                return given, _traced(source, given)
        except SettingsError as error:
            if not isinstance(error.__cause__, TooShort):
                raise
        raise NotCovered(
            f"Cannot import {source.title}: on {given['time']:,} steps its output reads padding, "
            "so it is no convolution of the series. Use a window as long as its receptive field, "
            "and no padding before a dense layer that reads every step."
        )
    guesses, failures, short = list(_guesses(source)), [], False
    for steps in _LENGTHS:
        refusals = []
        for guess in guesses:
            try:
                return (axes := guess | {"time": steps}), _traced(source, axes, grows=True)
            except TooShort:
                guesses, refusals, short = [guess], [], True
                break
            except NotCovered as error:
                refusals.append(error)
            except Exception as error:  # a user's code may raise anything at a wrong shape
                failures.append(error)
        if refusals:
            raise refusals[0]
    if short:
        raise NotCovered(
            f"Cannot import {source.title}: even on {_LENGTHS[-1]:,} steps its output reads "
            "padding or the whole input. Pad with zeros on the left, and take the last step. For "
            f"a longer window, give its length, as in {_EXAMPLE}."
        )
    fix = f"If it takes windows of one length, give its axes in order, as in {_EXAMPLE}."
    what = f"{source.title} fails on each shape that was tried, such as (1, {_LENGTHS[0]}, 1)"
    with _checks.users_code(what, fix):
        raise failures[0]


def _check_outputs(source: Source, axes: Axes, reading: Reading, weights: Params) -> None:
    """Every output with a whole window, so that nothing which the trace missed can pass."""
    model, known = reading.model, reading.cells > 0
    run, draws = jax.jit(model.apply), np.random.default_rng(0)
    for size in (1, 100):
        x = size * draws.standard_normal((axes["time"], model.layers[0].inputs), np.float32)
        ours = np.ravel(run(weights, x))
        theirs = np.atleast_1d(np.asarray(source.run(laid_out(x, axes)), np.float32))
        error = np.abs(ours[reading.cells[known] - 1] - theirs[known]).max()
        if not error <= _TOLERANCE * np.abs(ours).max():
            cause = "It may compute in half precision, or change an array in place through a view"
            if model.dropout_rates:
                cause = "It has dropout in evaluation mode: pass that the module's mode"
            raise NotCovered(
                f"Cannot import {source.title}: its outputs differ by {error:.3g} from those of "
                f"the layers that were read. {cause}. {ELSEWHERE}"
            )


def _with_dropout(source: Source, axes: Axes, reading: Reading) -> Any:
    """Only a pass in training mode shows it."""
    fix = "It must run there too, so that its dropout can be read."
    with _checks.users_code(f"{source.title} fails in training mode", fix):
        model = _traced(source, axes, train=True).model
    kept = [
        (x.layers, [node.operation for node in x.wiring if node.operation != "dropout"])
        for x in (model, reading.model)
    ]
    if kept[0] != kept[1]:
        raise NotCovered(
            f"Cannot import {source.title}: it runs other layers in training than in evaluation. "
            "Let only its dropout depend on the mode."
        )
    return model
