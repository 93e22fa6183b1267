"""Checked inputs: values for each seed, pairs of them, and tables of trials."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._arrays import as_numbers
from tempgen_jax.errors import DataError, SettingsError


class HasTable(Protocol):
    """A sweep's `Results`, which this layer does not import."""

    @property
    def table(self) -> pd.DataFrame: ...


Trials = pd.DataFrame | HasTable  # a row for each trial


def numbers(name: str, values: Any, fix: str = "") -> np.ndarray:
    """`values` in float64, with NaN where one is missing or masked."""
    return as_numbers(values, name, fix=fix, parse=True)


def vector(name: str, values: ArrayLike) -> np.ndarray:
    """One number for each seed."""
    array = numbers(name, values, "Give one number per seed.")
    if array.ndim != 1:
        raise DataError(f"{name} must hold one number per seed, not shape {array.shape}.")
    return array


def pairs(a: ArrayLike, b: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that hold no NaN. Two pandas Series are paired by their index."""
    if isinstance(a, pd.Series) and isinstance(b, pd.Series) and not a.index.equals(b.index):
        shared = a.index.intersection(b.index)
        if shared.empty or not (a.index.is_unique and b.index.is_unique):
            raise DataError(
                "a and b cannot be paired by their index. Index both by seed, one value for "
                "each, or pass arrays to pair them by position."
            )
        a, b = a.loc[shared], b.loc[shared]
    first, second = vector("a", a), vector("b", b)
    if first.size != second.size:
        raise DataError(
            f"a has {first.size} values and b has {second.size}. Give each one value per seed."
        )
    whole = ~(np.isnan(first) | np.isnan(second))
    return first[whole], second[whole]


def table_of(results: Any, columns: Iterable[str] = (), fix: str = "") -> Any:
    """A sweep's table, or the DataFrame itself. It must have `seed` and `columns`."""
    table = results if isinstance(results, pd.DataFrame) else getattr(results, "table", None)
    if not isinstance(table, pd.DataFrame):
        kind = type(results).__name__
        raise SettingsError(
            f"Pass the Results of a sweep or a DataFrame, not a {kind}. {fix}".strip()
        )
    for name in ("seed", *columns):
        _checks.choice("column", name, map(str, table.columns))
    return table


def finished_trials(table: Any) -> Any:
    """The trials that did not diverge."""
    return table[table["status"] == "ok"] if "status" in table else table


def names(given: str | Iterable[str]) -> list[str]:
    """One column's name or several, as a list."""
    listed = _checks.several("A choice of columns", given)
    return [_checks.instance("A column", name, str, "given by name") for name in listed]
