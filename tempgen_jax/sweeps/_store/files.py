"""Write a file so that it is either whole or absent, whenever the process dies."""

import contextlib
import errno
import os
from pathlib import Path

from tempgen_jax.errors import StoreError

PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes) -> None:
    """Write beside `path`, flush to the disk, and rename."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise unwritable(path.parent, error) from error
    with contextlib.suppress(OSError):  # not every system can sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def unwritable(folder: Path, error: OSError) -> StoreError:
    """The error for a failed write into a store."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StoreError(
            f"The disk that holds {folder} is full. Finished trials are kept: free some space "
            "and run the same sweep again. keep_weights=False and keep_losses=False need far less."
        )
    return StoreError(
        f"Cannot write to {folder}: {error.strerror}. Finished trials are kept: fix that and run "
        "the same sweep again, or choose another folder."
    )
