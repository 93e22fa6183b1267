"""The measurements that need the original values, which no compiled program sees.

After `Difference` or `Seasonal` a program's naive forecast repeats the last change. Here it repeats
the last level, and then goes through the steps, so that its loss is in the units of the others.
"""

import weakref
from typing import Any

import numpy as np

from tempgen_jax.models import Params
from tempgen_jax.sweeps._design.cells import Cell, Trial
from tempgen_jax.sweeps._engine.forecasts import TEST, Replay
from tempgen_jax.training import Metrics, clipped_loss, metric_of

_persistence: weakref.WeakKeyDictionary[Cell, float] = weakref.WeakKeyDictionary()


def restated(
    trial: Trial, found: dict[str, Any], weights: Params | None, metrics: Metrics
) -> dict[str, Any]:
    """A trial's raw measurements, with baselines and "original_losses" on the original values."""
    cell = trial.cell
    if not cell.undoing:
        return found
    found = found | {"means": {name: np.array(x, float) for name, x in found["means"].items()}}
    test = Replay(trial, weights)
    if "persistence" in found["means"]:
        if cell not in _persistence:
            _persistence[cell] = test.persistence_loss(found["errors"].shape[-1])
        found["means"]["persistence"][TEST] = _persistence[cell]
    if cell.naive_season:
        for part in range(len(trial.stretches)):
            _score(trial, part, metrics, found)
    differs = cell.undoing.accumulates and not cell.undoing.obstacle
    if differs and "losses" in found and weights is not None and not found["diverged"]:
        found["original_losses"] = test.losses(original=True).to_numpy(np.float32)
    return found


def _score(trial: Trial, part: int, metrics: Metrics, found: dict[str, Any]) -> None:
    """Put the naive forecast's scores on one part in `found`."""
    replay, task = Replay(trial, {}, part), trial.cell.task
    each, errors, moments, count = [], 0, 0, len(replay.targets)
    for _, made, actual in replay.blocks():
        losses = {"model": replay.loss(made, actual)}
        losses["clipped"] = clipped_loss(made - actual).mean(axis=1)
        for name, metric in metrics:
            prediction, target = replay.shaped(made, actual)
            losses[f":{name}"] = np.asarray(metric_of(name, metric, prediction, target, task))
        each.append(losses)
        if part == TEST:
            errors += np.stack(
                [f(made - actual).sum(axis=0, dtype=float) for f in (np.square, abs)]
            )
            sums = [[x.sum(axis=0, dtype=float) for x in (y, y * y)] for y in (made, actual)]
            moments += np.array(sums).swapaxes(0, 1) / count
    losses = {name: np.concatenate([block[name] for block in each]) for name in each[0]}
    for name, values in losses.items():
        found["means"][name][part] = values.mean()
    if part == TEST:
        mean, square = np.asarray(moments)
        ours, theirs = np.maximum(square - mean**2, 0).sum(axis=(1, 2))
        found |= {"errors": errors / count, "spread": np.sqrt(ours / max(theirs, 1e-300))}
        if "losses" in found:
            found["losses"] = np.array(found["losses"])
            found["losses"][replay.targets - trial.stretches[TEST].start] = losses["model"]
