"""The statistics of a diagnosis, from each target's loss. `sweeps/_diagnosis` makes the fits."""

from tempgen_jax.stats._gaps.evidence import Evidence
from tempgen_jax.stats._gaps.history import Outlook, learning_curve
from tempgen_jax.stats._gaps.parts import CAUSES, MATTERS, GapLosses, split_gap
from tempgen_jax.stats._gaps.windows import compare_windows

__all__ = [
    "CAUSES",
    "MATTERS",
    "Evidence",
    "GapLosses",
    "Outlook",
    "compare_windows",
    "learning_curve",
    "split_gap",
]
