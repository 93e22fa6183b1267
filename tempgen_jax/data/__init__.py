"""Recordings: the `Series` and the readers that make one from a file."""

from tempgen_jax.data._read import read
from tempgen_jax.data._series import Series

__all__ = ["Series", "read"]
