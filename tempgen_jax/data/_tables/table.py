"""A table, whatever its file format."""

from collections.abc import Iterator
from typing import Protocol

import pandas as pd

from tempgen_jax.caveats import Caveat
from tempgen_jax.data._entries import Kind, Notation


class Table(Protocol):
    """What a file format provides. Columns go by position, and rows by their line number."""

    names: list[str]
    kinds: list[Kind]
    sample: pd.DataFrame  # the first rows, as stripped text
    complete: bool  # whether the sample is all there is
    notation: Notation
    index: list[int]  # the columns that label the rows, as a pandas index does
    notes: list[str]
    warnings: list[Caveat]

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        """All rows, with at least these columns. `texts` may come as times, `numbers` as text."""
        ...
