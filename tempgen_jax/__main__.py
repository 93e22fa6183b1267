"""`python -m tempgen_jax` is the `tempgen` command."""

import sys

from tempgen_jax.cli import main

if __name__ == "__main__":
    sys.exit(main())
