"""`tg.tune` beside a full grid, and beside Optuna on a PyTorch loop with the same seconds.

One column is forecast at 24 leads. Optuna has its default sampler and pruner, and the same ranges,
targets, steps, checks, schedule and start from the identity. Both have one seed a setting, and
their seconds start after the imports, with nothing compiled. Use an idle machine.
"""

import argparse
import math
import time
import warnings
from typing import Any

import jax
import numpy as np

import tempgen_jax as tg

LEADS, CONTEXT, VALIDATION, STEPS, CHUNK, CHECKS = 24, 256, 2000, 900, 256, 18
TRAINING = tg.Training(
    steps=STEPS,
    chunk=CHUNK,
    schedule="cosine",
    horizon=range(1, LEADS + 1),
    context=CONTEXT,
    validation_size=VALIDATION,
    checks=CHECKS,
)
GRID = {"depth": [2, 4, 6], "learning_rate": [3e-4, 1e-3, 3e-3, 1e-2], "dropout": [0.0, 0.1]}
SPACE = {
    "depth": [2, 4, 6],
    "width": [16, 32],
    "learning_rate": (1e-4, 3e-2),
    "dropout": (0.0, 0.3),
}


def against_the_grid(series: tg.Series) -> None:
    given = series, tg.TCN(width=16), TRAINING, GRID
    tuned = tg.tune(*given, progress=False)
    means = tg.sweep(*given, progress=False).table.groupby(list(GRID))["validation_loss"].mean()
    found = tuned.chosen.table["validation_loss"].mean()
    print(
        f"Validation loss: tune {found:.4f}, {found / means.min() - 1:.2%} above the grid's best, "
        f"with {tuned.steps_share:.0%} of its steps. The grid's median is {means.median():.4f}"
    )


def with_optuna(series: tg.Series, seconds: float) -> tuple[float, int, float]:
    """The best validation loss, the settings that were tried, and the seconds taken."""
    import optuna
    import torch
    from torch.nn import functional

    parts = tg.split(series, CONTEXT, TRAINING.horizon, VALIDATION)
    train, held = (torch.tensor(x[:, 0]) for x in (parts.train, parts.validation))
    assert train.isfinite().all() and held.isfinite().all(), "this loop takes no missing values"
    # Every layer starts the same at any depth, so one draw for each width serves.
    starts = {}
    for width in SPACE["width"]:
        deepest = tg.TCN(max(SPACE["depth"]), width)
        layers = deepest.network(
            deepest.init(jax.random.key(0), np.zeros((1, 1), np.float32))
        ).layers[:-1]
        starts[width] = [torch.tensor(np.array(x.kernel)).permute(2, 1, 0) for x in layers]

    def objective(trial: Any) -> float:
        depth, width = (trial.suggest_categorical(x, SPACE[x]) for x in ("depth", "width"))
        rate = trial.suggest_float("learning_rate", *SPACE["learning_rate"], log=True)
        dropout, history = trial.suggest_float("dropout", *SPACE["dropout"]), 4 * (2**depth - 1)
        weights = [
            x.contiguous().clone() for x in (*starts[width][:depth], torch.zeros(LEADS, width, 1))
        ]
        optimizer = torch.optim.Adam([x.requires_grad_() for x in weights], rate, fused=True)

        def loss(x: Any, origin: int, count: int, training: bool) -> Any:
            h = x[None, None, origin - history : origin + count]
            for level, kernel in enumerate(weights[:-1]):
                h = functional.conv1d(h, kernel, dilation=2**level).relu()
                h = functional.dropout(h, dropout, training)
            actual = x[origin + 1 : origin + count + LEADS].unfold(0, LEADS, 1)
            return functional.mse_loss(functional.conv1d(h, weights[-1])[0].T, actual)

        best = math.inf
        for step in range(STEPS):
            optimizer.param_groups[0]["lr"] = rate * (1 + math.cos(math.pi * step / STEPS)) / 2
            optimizer.zero_grad()
            origin = int(torch.randint(CONTEXT - 1, len(train) - CHUNK - LEADS + 1, ()))
            loss(train, origin, CHUNK, True).backward()
            optimizer.step()
            if (step + 1) % (STEPS // CHECKS) == 0:
                with torch.no_grad():
                    best = min(best, float(loss(held, CONTEXT - 1, VALIDATION, False)))
                trial.report(best, step)
                if trial.should_prune():
                    raise optuna.TrialPruned
        return best

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    started = time.perf_counter()
    study.optimize(objective, timeout=seconds)
    return study.best_value, len(study.trials), time.perf_counter() - started


def against_optuna(series: tg.Series, seconds: float) -> None:
    started = time.perf_counter()
    tuned = tg.tune(series, tg.TCN(), TRAINING, SPACE, 1, seconds=seconds, progress=False)
    middle, found = time.perf_counter(), tuned.chosen.table["validation_loss"].mean()
    print(f"tune: {found:.4f}, of {tuned.race['setting'].nunique()} in {middle - started:.0f} s")
    print("Optuna: {:.4f}, of {} in {:.0f} s".format(*with_optuna(series, seconds)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file")
    parser.add_argument("column")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--only", choices=["grid", "optuna"])
    asked = parser.parse_args()
    warnings.simplefilter("ignore", tg.TempgenWarning)
    jax.config.update("jax_enable_compilation_cache", False)
    series = tg.read(asked.file, asked.column)
    if asked.only != "grid":
        against_optuna(series, asked.seconds)
    if asked.only != "optuna":
        against_the_grid(series)


if __name__ == "__main__":
    main()
