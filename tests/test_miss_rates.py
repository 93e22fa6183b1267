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
        ("over_time", 100, 3),
        ("ranking", 30, 4),
        ("ranked_trials", 30, 2),
        ("seeds_and_time", 200, 4),
        ("over_seeds", 40, 5),
        ("monitor", 6, 3),
        ("certify", 3, 5),
        ("online", 6, 1),
        ("closed_forms", 200, 4),
    ],
)
def test_the_level_holds_where_the_assumptions_do(check, paths, rows):
    unmet = ("false", "estimated", "infinite")
    found = rates(check, "AR(1)", paths)
    missed = {name: one[0] for name, one in found.items() if not any(w in name for w in unmet)}
    assert len(missed) == rows and max(missed.values()) <= most(paths), missed


@pytest.mark.slow
@pytest.mark.parametrize("process", [*list(SCRIPT.PROCESSES)[1:], *SCRIPT.UNTUNED])
def test_a_mean_over_time_holds_on_every_series(process):
    found = rates("over_time", process, 150)
    assert max(one[0] for name, one in found.items() if "infinite" not in name) <= most(150), found


@pytest.mark.slow
@pytest.mark.parametrize("process", ["AR(1)", "GARCH", "Switching"])
def test_a_real_difference_is_found(process):
    assert rates("power", process, 60)["Found, on 999 steps"][0] >= 1 - most(60, 0.1)


@pytest.mark.slow
def test_a_backtest_with_shared_shocks_seldom_has_a_false_winner_and_finds_a_true_one():
    assert SCRIPT.on_panels((20, 8, 20, 0.9), 100, "high") <= most(100)
    assert SCRIPT.on_panels((100, 8, 3, 0), 30, "worse") > 0.3


def test_a_short_stretch_speaks_of_itself_and_its_failure_for_the_long_run_is_seen():
    own, long_run = (missed for missed, _ in rates("last_steps", "Switching", 100).values())
    assert own <= most(100) < long_run


@pytest.mark.parametrize("process", SCRIPT.PROCESSES)
@pytest.mark.parametrize("horizon", [1, 5])
def test_the_true_risks_predict_the_losses(process, horizon):
    paths = 200
    x, risk = SCRIPT.PROCESSES[process].draw(np.random.default_rng(0), paths, 300)
    risks = np.array([risk(path, 0.5, horizon) for path in range(paths)])
    squares = np.array([risk(path, 0.5, horizon, SCRIPT.square_risk) for path in range(paths)])
    left = ((x - 0.5) ** 2 - squares).mean(axis=1)
    assert abs(left.mean()) < 4 * left.std() / np.sqrt(paths)
    for weight in 1, risks:  # a conditional mean leaves nothing that it could itself explain
        left = (weight * (SCRIPT.clipped(x - 0.5) - risks)).mean(axis=1)
        assert abs(left.mean()) < 4 * left.std() / np.sqrt(paths)
