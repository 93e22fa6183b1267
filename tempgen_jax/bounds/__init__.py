"""Generalisation bounds for dependent data, in NumPy float64.

The names are listed in `__init__.pyi`, and each loads on first use.
"""

import lazy_loader as _lazy

_AT_THE_TOP = {"Bound", "NoiseLevel", "Posterior", "bound", "certify", "fit_posterior"}
_AT_THE_TOP |= {"Monitor", "monitor", "noise_level", "points_needed"}
_FOR_SWEEPS = {"anchor_gap_bound", "anchor_spacing", "first_version_curve", "uncovered"}

__getattr__, __dir__, _names = _lazy.attach_stub(__name__, __file__)
__all__ = sorted(set(_names) - _AT_THE_TOP - _FOR_SWEEPS)  # pyright: ignore[reportUnsupportedDunderAll]
