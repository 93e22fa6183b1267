"""Recordings: the `Series` and the readers that make one from a file."""

from tempgen_jax.data._series import Series

__all__ = ["Series"]
