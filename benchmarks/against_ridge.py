"""Does a network earn its place? Ridge, a TCN and their hybrid on one column, tuned and ranked."""

import argparse
import time

import tempgen_jax as tg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("column")
    parser.add_argument("leads", type=int)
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
    ranking = tg.sweep(series, linear, training, over).best("learning_rate").rank()
    print(ridge.settings, ranking.table, ranking.pairs, sep="\n")
    print(f"{time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
