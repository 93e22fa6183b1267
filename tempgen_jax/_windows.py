"""The arithmetic of a window: the rows that a model reads, and the target that it predicts."""

from typing import Any


def reach_of(field: Any, horizon: Any) -> Any:
    """The steps from a window's oldest input to its target. Either number may be traced.

    `field` counts the input rows, and the target lies `horizon` steps after the newest of them.
    """
    return field + horizon - 1
