"""Does a network earn its place? Ridge, a TCN and their hybrid on one column, tuned and ranked."""

import argparse
import itertools
import time

import numpy as np

import tempgen_jax as tg
from tempgen_jax.stats import rank_trials

# Of each forecast's mean squared error. The last two let no one event decide.
MEASURES = {"squared": lambda x: x, "capped at 4": lambda x: np.minimum(x, 4), "root": np.sqrt}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("column")
    parser.add_argument("leads", type=int)
    parser.add_argument("--store")
    asked, started = parser.parse_args(), time.perf_counter()
    series, leads = tg.read(asked.file, asked.column), range(1, asked.leads + 1)
    training = tg.Training(
        steps=2000, batch=2, chunk=256, schedule="cosine", horizon=leads, context=512
    )
    ridges = {"lags": [24, 96, 336], "centre": [False, True], "penalty": [1, 30, 1e3, 3e4]}
    ridge = tg.tune(series, tg.Ridge(1, bias=True), training, ridges, seeds=1)
    linear, network = tg.Ridge(bias=True, **ridge.settings), tg.TCN(depth=6, width=16, bias=True)
    over = [
        {"model": {"ridge": linear}},
        {"model": {"TCN": network, "hybrid": tg.Hybrid(linear, network)}}
        | {"learning_rate": [1e-3, 5e-3]},
    ]
    best = tg.sweep(series, linear, training, over, store=asked.store).best("learning_rate")
    trials = best.table.groupby("model")["trial"]
    losses = {name: np.array([best.losses(x) for x in each]) for name, each in trials}
    print("Ridge:", ridge.settings, best.table.groupby("model")["validation_loss"].mean(), sep="\n")
    for measure, name in itertools.product(MEASURES, ("TCN", "hybrid")):
        both = {model: MEASURES[measure](losses[model]) for model in (name, "ridge")}
        pair = rank_trials(both, asked.leads).pairs.iloc[0]
        ratio, low, high = pair[["ratio", "ratio_low", "ratio_high"]]
        print(f"{name} over ridge, {measure}: {ratio:.3f} ({low:.3f} to {high:.3f})")
    print(f"{time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
