"""A small seeded part of benchmarks/miss_rates.py."""

import functools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

SCRIPT = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/miss_rates.py"))
)


@functools.cache
def case(process):
    return SCRIPT.Case(process, length=1000, reference=600)


def rates(check, process, paths):
    """For each row, the shares of paths that missed, and that missed silently."""
    found = SCRIPT.counts(getattr(SCRIPT, check), case(process), paths)
    return {name: count / paths for name, count in found.items()}


def most(paths, rate=0.05):
    return rate + 3 * np.sqrt(rate * (1 - rate) / paths)


@pytest.mark.parametrize(
    ("check", "paths", "rows"),
    [
        ("n_eff", 40, 2),
        ("over_time", 100, 4),
        ("ranking", 30, 3),
        ("seeds_and_time", 200, 4),
        ("over_seeds", 40, 5),
        ("monitor", 6, 3),
        ("certify", 3, 4),
        ("online", 6, 1),
        ("closed_forms", 200, 4),
    ],
)
def test_the_level_holds_where_the_assumptions_do(check, paths, rows):
    unmet = ("false", "estimated", "infinite")
    found = rates(check, "AR(1)", paths)
    missed = {name: one[0] for name, one in found.items() if not any(w in name for w in unmet)}
    assert len(missed) == rows and max(missed.values()) <= most(paths), missed


def test_a_failure_is_seen_and_a_warning_keeps_it_from_being_silent():
    missed, silent = rates("over_time", "Long memory", 100)["`mean_over_time`, values"]
    assert missed > most(100) and 0 < silent < missed


@pytest.mark.parametrize("process", SCRIPT.PROCESSES)
@pytest.mark.parametrize("horizon", [1, 5])
def test_the_true_risks_predict_the_losses(process, horizon):
    paths = 200
    x, risk = SCRIPT.PROCESSES[process].draw(np.random.default_rng(0), paths, 300)
    risks = np.array([risk(path, 0.5, horizon) for path in range(paths)])
    for weight in 1, risks:  # a conditional mean leaves nothing that it could itself explain
        left = (weight * (SCRIPT.clipped(x - 0.5) - risks)).mean(axis=1)
        assert abs(left.mean()) < 4 * left.std() / np.sqrt(paths)
