"""The usual protocol for long horizons, on ETT or Exchange: ridge, a TCN and their hybrid.

ETT trains on 8,640 rows, validates on 2,880 and tests on 2,880. Any other file is cut 70/10/20. The
training rows set the scale, and windows may reach back over a cut. Errors are means over every test
origin, lead and channel. Each model's settings and stopping step are chosen on validation.
"""

import argparse
import dataclasses
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import tempgen_jax as tg
from tempgen_jax.stats import rank_trials

ETT_CUTS = 8640, 11_520, 14_400
LAGS, SHARES = (96, 336, 720), 10.0 ** np.arange(-4, 2)  # penalties, for each row of the regression
RATES, SEEDS, NETWORK = (3e-4, 2e-3), range(3), tg.TCN(depth=6, width=16)


class Entry(NamedTuple):
    """One setting of a model, with weights for each seed."""

    validation: float
    setting: str
    model: Any
    weights: list[Any]


def ridges(known: np.ndarray, training: tg.Training, lags: int) -> Entry:
    """The best penalty. Under `vmap` they share one factorisation."""

    def model(penalty: Any) -> Any:
        return tg.PerChannel(tg.Ridge(lags, penalty, centre=True))

    penalties = np.float32(SHARES * (len(known) - training.validation_size) * known.shape[1])
    fits = jax.vmap(lambda x: tg.fit(jax.random.key(0), model(x), known, training))(penalties)
    at = int(fits.validation_loss.argmin())
    weights = [jax.tree.map(lambda x: x[at], fits.params)] * len(SEEDS)
    setting = f"{lags} lags, penalty {penalties[at]:.2g}"
    return Entry(float(fits.validation_loss[at]), setting, model(float(penalties[at])), weights)


def trained(model: Any, known: np.ndarray, training: tg.Training, rate: float) -> Entry:
    training = dataclasses.replace(training, learning_rate=rate)
    fits = [tg.fit(jax.random.key(seed), model, known, training) for seed in SEEDS]
    loss = float(np.mean([fitted.validation_loss for fitted in fits]))
    setting = f"rate {rate:g}, steps {[int(fitted.kept_step) for fitted in fits]}"
    return Entry(loss, setting, model, [fitted.params for fitted in fits])


def losses(entry: Entry, values: np.ndarray, first: int, leads: range) -> np.ndarray:
    """The squared error for each seed and test origin."""
    inputs = values[first - entry.model.receptive_field : -len(leads)]
    actual = values[np.arange(first - 1, len(values) - len(leads))[:, None] + leads]
    made = (np.asarray(tg.predict(entry.model, x, inputs, leads)) for x in entry.weights)
    return np.array([np.mean((forecasts - actual) ** 2, axis=(1, 2)) for forecasts in made])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="such as ETTh1.csv, of Zhou et al. (2021)")
    parser.add_argument("--leads", type=int, default=96)
    parser.add_argument("--tcn", action="store_true", help="also train the TCN alone")
    asked, started = parser.parse_args(), time.perf_counter()
    warnings.simplefilter("ignore", tg.TempgenWarning)  # the table shows which models do badly
    values, leads = tg.read(asked.file, tg.columns(asked.file)).values, range(1, asked.leads + 1)
    rows = len(values)
    train, first, end = (
        ETT_CUTS if "ETT" in asked.file.name else (rows * 7 // 10, rows - rows // 5, rows)
    )
    values = np.float32((values[:end] - values[:train].mean(axis=0)) / values[:train].std(axis=0))
    training = tg.Training(
        steps=400,
        chunk=128,
        schedule="cosine",
        horizon=leads,
        validation_size=first - train - len(leads) + 1,
        checks=8,
    )
    known = values[:first]
    chosen = {"ridge": min((ridges(known, training, lags) for lags in LAGS), key=lambda x: x[0])}
    networks = {"hybrid": tg.Hybrid(chosen["ridge"].model.model, NETWORK)}
    for name, model in (networks | ({"TCN": NETWORK} if asked.tcn else {})).items():
        entries = [trained(tg.PerChannel(model), known, training, rate) for rate in RATES]
        chosen[name] = min(entries, key=lambda entry: entry.validation)

    tested = {name: losses(entry, values, first, leads) for name, entry in chosen.items()}
    print(f"{asked.file.name}, {len(leads)} leads, {tested['ridge'].shape[1]:,} test origins")
    for name, entry in chosen.items():
        line = f"{name:7} validation {entry.validation / values.shape[1]:.4f}"
        line += f"  test {tested[name].mean():.4f}  ({entry.setting})"
        if name != "ridge":
            pair = rank_trials(
                {k: tested[k] for k in (name, "ridge")}, len(leads), 0.95
            ).pairs.iloc[0]
            ends = pair[["ratio", "ratio_low", "ratio_high"]] ** (
                1 if pair["first"] == name else -1
            )
            line += "  over ridge {:.3f} ({:.3f} to {:.3f})".format(ends.iloc[0], *sorted(ends[1:]))
        print(line)
    print(f"The 95% intervals cover seeds and time. {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
