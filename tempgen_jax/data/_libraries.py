"""Optional libraries: importing one, and reporting its failure on a damaged file."""

import importlib
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tempgen_jax.errors import DataError, TempgenError


def library(module: str, extra: str, task: str) -> Any:
    """The optional module that `task` needs, or an error with the line that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DataError(
            f"{task} needs the {extra} extra. "
            f'In a clone of the project, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def guarded(what: str) -> Generator[None]:
    """Turn whatever a library raises on a damaged file, even a bare Exception, into a DataError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles, or faults that are checked for here
            yield
    except TempgenError:
        raise
    except FileNotFoundError as error:
        name = Path(error.filename or str(error)).name
        raise DataError(f"{what}'s file {name} is missing from its folder.") from error
    except MemoryError as error:
        raise DataError(f"{what} does not fit in memory. Split it.") from error
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise DataError(f"{what} is cut short or garbled ({cause}). Copy it again.") from error
