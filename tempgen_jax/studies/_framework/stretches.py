"""How the studies of a recording size its training stretches, and how far those overlap."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tempgen_jax.training import Split, Training

MATCHED, EQUAL_N = "matched N_eff", "equal N"  # the arms
FEWEST = 128  # targets in a training or test stretch
SHARE = 0.5  # of the training targets, at most, so that seeds get different stretches
LOSSES = ["train_loss", "test_loss", "persistence_loss", "mean_loss", "gap"]
BASELINES = {"persistence_loss": "last value", "mean_loss": "predicting the mean"}


def equal_steps(steps: int, context: int) -> Training:
    """One step count and one context for every arm, so that only the rows differ."""
    return Training(steps=steps, learning_rate=3e-3, schedule="cosine", context=context)


def is_typical(split: Split, all_targets: int) -> bool:
    """A long window over scattered holes would leave only the unusually complete stretches."""
    return split.n_train >= all_targets / 2


def has_room(split: Split) -> bool:
    """Whether a training stretch and the test stretch can each hold enough targets."""
    return min(SHARE * split.n_train, split.n_test) >= FEWEST


def overlap(starts: Sequence[int], stops: Sequence[int]) -> float:
    """The share of a stretch that another also covers, averaged over all pairs of stretches."""
    shares = [
        max(0, min(b, d) - max(a, c)) / (b - a)
        for (a, b), (c, d) in itertools.permutations(zip(starts, stops, strict=True), 2)
    ]
    return float(np.mean(shares)) if shares else float("nan")


def round_down(value: float) -> float:
    """`value` cut to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return round(math.floor(value / unit) * unit, 12)
