"""The `tempgen` command: parsing and printing only.

Commands import the library inside their bodies, so that `--help` loads neither JAX nor pandas.
"""

from tempgen_jax.cli._main import main

__all__ = ["main"]
