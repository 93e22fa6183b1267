"""A sweep's `measures`, checked."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import Params
from tempgen_jax.sweeps._design.code import Traced
from tempgen_jax.sweeps._measures.built_in import distance, sharpness
from tempgen_jax.sweeps._measures.windows import Windows

Function = Callable[[Params, Params, Windows], ArrayLike]
MeasureName = Literal["distance", "sharpness"]
MeasuresLike = Mapping[str, Function | MeasureName] | Sequence[MeasureName] | MeasureName

_BUILT_IN: dict[str, Function] = {"distance": distance, "sharpness": sharpness}
_FIX = (
    "It takes (params, initial, windows) and returns one real number. windows has count, "
    "loss(params), predict(params, x) and mean(function)."
)


@dataclasses.dataclass(frozen=True, eq=False)
class Measure:
    """One column's function, for one sweep."""

    name: str
    function: Function
    built_in: str | None
    traced: dict[str, Traced] = dataclasses.field(default_factory=dict)  # by the shapes

    @property
    def what(self) -> str:
        """As a message names it."""
        return f"The measure {self.name!r}"

    def __call__(self, params: Params, initial: Params, windows: Any) -> Array:
        """Its value, at the highest matmul precision."""
        with (
            jax.default_matmul_precision("highest"),
            _checks.users_code(f"{self.what} fails", "" if self.built_in else _FIX),
        ):
            found = self.function(params, initial, windows)
        if not isinstance(found, jax.Array | np.ndarray | np.number | int | float):
            raise SettingsError(f"{self.what} returns a {type(found).__name__}. {_FIX}")
        if np.size(found) != 1 or jnp.iscomplexobj(found):
            kind = f"{jnp.result_type(found)} of shape {np.shape(found)}"
            raise SettingsError(f"{self.what} returns {kind}. {_FIX}")
        return jnp.asarray(found, float).reshape(())


def as_measures(given: Any) -> tuple[Measure, ...]:
    """From a dict of functions or names, or from names alone."""
    given = [given] if isinstance(given, str) else () if given is None else given
    _checks.instance("measures", given, Iterable, 'a list of names, or a dict such as {"a": f}')
    found = {}
    for name, x in given.items() if isinstance(given, Mapping) else ((x, x) for x in given):
        if not (isinstance(name, str) and name):
            shown = getattr(x, "__name__", repr(x))
            raise SettingsError(f'A measure needs a name. Write measures={{"name": {shown}}}.')
        built_in = None if callable(x) else _checks.choice("measure", x, _BUILT_IN)
        function: Any = _BUILT_IN[built_in] if built_in else x
        found[name] = Measure(name, function, built_in)
    return tuple(found.values())
