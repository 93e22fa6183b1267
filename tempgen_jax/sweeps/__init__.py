"""Grids of trials, run as compiled programs on every local device and kept in a store.

The names are listed in `__init__.pyi`, and each loads on first use.
"""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
