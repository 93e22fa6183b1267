"""A long table's columns as they stand, for backtests."""

from typing import Any


def read_long(path: Any, **overrides: Any) -> Any:
    """The table as a DataFrame."""
    raise NotImplementedError
