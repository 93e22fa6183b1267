"""The values that a trial's name leaves out. They belong to the store's format: never edit one.

They are not the defaults, which may change. A new setting goes into `LATER`, with the value under
which trials are computed as they were without it.
"""

import dataclasses
import inspect
from typing import Any

# fmt: off
FIRST: dict[str, dict[str, Any]] = {
    "Series": {
        "stride": 1, "test_fraction": 0.2, "buffer": None, "preprocess": (), "scaling": "standard",
    },
    "Training": {
        "epochs": None, "steps": None, "batch": 1, "chunk": 512, "optimizer": "adam",
        "learning_rate": 0.001, "weight_decay": 0.0, "schedule": "constant", "clip_norm": None,
        "loss": "squared", "horizon": 1, "context": None, "test_size": 100_000,
        "norm_penalty": None, "norm_cap": None, "norm_kind": "path",
    },
    "TCN": {
        "depth": 4, "width": 32, "kernel_size": 5, "dilation_base": 2, "bias": False,
        "residual": False, "weight_norm": False, "dropout": 0.0, "outputs": None,
    },
    "MLP": {"lags": 32, "depth": 2, "width": 32, "bias": False, "dropout": 0.0, "outputs": None},
    "Linear": {"lags": 32, "bias": False, "outputs": None},
    "Ridge": {"penalty": 0.0, "bias": False, "outputs": None},
    "Naive": {"season": 1},
    "Windowed": {"window": 16},
    "Adapter": {"declared_field": None, "recurrent": False},
    "AR1": {"rho": 0.5, "scale": "marginal"},
    "AR": {"covariance": None, "scale": None},
    "GARCH": {"rho": 0.5, "alpha": 0.08, "memory": 0.9},
    "StableGLM": {
        "dimension": None, "rho": None, "negative_slope": 0.5, "noise": 0.1, "matrix_seed": None,
        "matrix": None,
    },
    "MarkovChain": {"values": None},
    "Switching": {"rho": 0.5, "rate": 0.001, "ratio": 2.4},
}
# Older stores do not list these settings.
LATER: dict[str, dict[str, Any]] = {
    "Series": {
        "target": [], "exclude": [], "labels": None, "folds": 1, "fold": 0,
        "split_by": "record",
    },
    "Training": {
        "validation_size": None, "checks": None, "keep": "last", "precision": None,
        "check_start": False,
    },
    "TCN": {"weight_init": "he"},
    "MLP": {"weight_init": "he"},
    "Linear": {"weight_init": "he"},
    "Ridge": {"centre": False},
}
# fmt: on


def later(cls: type, name: str) -> Any:
    """The value in `LATER` of a field that `cls` has from one of our classes, or MISSING."""
    owner = next(c for c in cls.__mro__ if name in inspect.get_annotations(c) or c is object)
    known = LATER.get(owner.__name__, {}) if _package(owner) == "tempgen_jax" else {}
    return known.get(name, dataclasses.MISSING)


def unnamed(cls: type, field: "dataclasses.Field[Any]", others: Any = dataclasses.MISSING) -> Any:
    """The value at which a name leaves `field` out. A field that is not ours gets `others`."""
    if (value := later(cls, field.name)) is not dataclasses.MISSING:
        return value
    if _package(cls) != "tempgen_jax":
        return others
    return FIRST.get(cls.__name__, {}).get(field.name, dataclasses.MISSING)


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]
