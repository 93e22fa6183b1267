"""Effective sample sizes, fair sweeps and guarantees for networks trained on time series.

The public names are listed in `__init__.pyi`. Each loads on first use, so importing the package
imports no JAX, changes no setting and starts no backend.
"""

import lazy_loader as _lazy

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
