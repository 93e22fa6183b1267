"""Build the kernel in place: python -m tempgen_jax.models._native"""

import sys

from tempgen_jax.models._native.build import FAILURE, build

if __name__ == "__main__":
    sys.exit(build()[0].name == FAILURE)
