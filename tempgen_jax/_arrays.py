"""The check on arrays of numbers, so that every bad array is refused in the same words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tempgen_jax.errors import DataError, TempgenError

OVER_TIME = ("time", "time channels")


def as_numbers(
    values: Any,
    name: str,
    shapes: Sequence[str] = (),
    *,
    fix: str = "",
    error: type[TempgenError] = DataError,
    parse: bool = False,
    cast: bool = True,
) -> Any:
    """`values` as real numbers, with NaN where one is missing or masked. It may be no copy.

    Args:
        values: An array of any library, a table, or nested lists.
        name: What a refusal calls them.
        shapes: The shapes allowed, each as the names of its axes, such as `OVER_TIME`. With any,
            an empty array is refused too.
        fix: A sentence that ends each refusal.
        error: The class of a refusal.
        parse: Also take arrays of text, dates or durations that convert to numbers.
        cast: Return NumPy float64. Otherwise a real array keeps its type, and a JAX array, traced
            or not, is returned as it is.
    """
    try:
        array = _real(values, parse, cast)
    except (TypeError, ValueError, OverflowError, RuntimeError) as cause:
        why = "its rows must all have the same length" if "inhomogeneous" in str(cause) else cause
        raise error(f"{name} must be an array of real numbers: {why}. {fix}".strip()) from None
    axes = [shape.split() for shape in shapes]
    if axes and not (array.size and array.ndim in map(len, axes)):
        allowed = " or ".join(str(tuple(names)).replace("'", "") for names in axes)
        raise error(
            f"{name} must have shape {allowed} and not be empty, but the shape is {array.shape}. "
            f"{fix}".strip()
        )
    return array


def _real(values: Any, parse: bool, cast: bool) -> Any:
    if isinstance(values, list | tuple) and np.ma.MaskedArray in set(map(type, values)):
        values = np.ma.asarray(values)
    from_jax = hasattr(values, "aval")
    array: Any = values if from_jax and not cast else np.asarray(values)
    dtype = array.dtype
    if not np.can_cast(dtype, np.longdouble):  # unlike the kind, this knows bfloat16
        if dtype.kind not in ("OSUTmM" if parse else "O"):
            raise TypeError(f"these have the type {dtype}")
        if dtype.kind == "O" and any(isinstance(x, np.complexfloating) for x in array.flat):
            raise TypeError("these are complex")  # NumPy would drop the imaginary part
        if hasattr(values, "isna"):  # pandas has missing values of its own
            array = values.to_numpy(dtype=np.float64, na_value=np.nan)  # pyright: ignore[reportAttributeAccessIssue]
        cast = True
    if cast:
        array = array.astype(np.float64, copy=False)
    return np.where(values.mask, np.nan, array) if np.ma.isMaskedArray(values) else array
