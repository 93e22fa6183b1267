"""A built-in or imported model, from its kind and its settings."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tempgen_jax.models._baselines import Naive, Ridge
from tempgen_jax.models._builtin import MLP, TCN, Linear
from tempgen_jax.models._conventions import Model
from tempgen_jax.models._describe import with_settings
from tempgen_jax.models._hybrid import Hybrid
from tempgen_jax.models._imported import Imported
from tempgen_jax.models._wrappers import PerChannel, Windowed

_PLAIN = {
    "TCN": TCN,
    "MLP": MLP,
    "Linear": Linear,
    "Naive": Naive,
    "Ridge": lambda: Ridge(1),
    "Imported": Imported,
}
_WRAPPERS = {"PerChannel": (PerChannel, 1), "Windowed": (Windowed, 1), "Hybrid": (Hybrid, 2)}


def rebuilt(description: Mapping[str, Any]) -> Model:
    """`description` has the `kind` as its "type", and the `settings` by name."""
    changes = {name: value for name, value in description.items() if name != "type"}
    return with_settings(_made(iter(re.findall(r"\w+", description["type"]))), changes)


def _made(names: Iterator[str]) -> Model:
    if (name := next(names)) in _PLAIN:
        return _PLAIN[name]()
    wrapper, count = _WRAPPERS[name]
    return wrapper(*(_made(names) for _ in range(count)))
