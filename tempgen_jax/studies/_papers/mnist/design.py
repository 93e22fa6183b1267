"""`mnist`: the accuracy gap of three classifiers beside the parameter-counting bound."""

import functools
import hashlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import Digits, fetch_mnist, read_mnist
from tempgen_jax.studies._framework.checkpoints import Keep, unkept
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study
from tempgen_jax.studies._papers.mnist import trial
from tempgen_jax.studies._papers.mnist.findings import BITS, DELTA, analyse


class Preset(NamedTuple):
    """The size of a run. Each classifier is also trained on its whole pool."""

    steps: int
    sizes: tuple[int, ...]
    shuffles: int = 5


PRESETS = {
    "quick": Preset(1000, (64, 256, 1024, 4096, 16384)),
    "paper": Preset(2000, (64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768)),
}
_TEST_SHARE, _SPLIT_SEED = 0.2, 2025


def design(request: Request) -> Design:
    """Files that are given are checked now. A download waits for the run."""
    if len(request.data) > 1 or request.columns or request.read:
        raise tg.SettingsError(
            "mnist takes one --data folder of IDX files, and no --column, --read or --preprocess."
        )
    preset, given, warnings = PRESETS[request.preset], None, []
    source = "MNIST, downloaded when the run starts unless it is in the cache"
    if request.data:
        *given, warnings = _load(request.data[0], preset)
        source = f"a pool of {len(given[0].labels):,} digits and {len(given[1].labels):,} for tests"

    def compute(_: Mapping[str, Any], keep: Keep) -> dict[str, pd.DataFrame]:
        pool, test = given or _load(_download(), preset)[:2]
        rows = [row for each in trial.CLASSIFIERS for row in _rows(each, preset, pool, test, keep)]
        return {MAIN: pd.DataFrame(rows)}

    settings = {
        "preset": request.preset,
        "data": f"{source}. Pixels are divided by 255",
        "classifiers": "; ".join(
            f"{each.name} ({each.parameters:,} parameters)" for each in trial.CLASSIFIERS
        ),
        "hidden layer": f"{trial.WIDTH} ReLU units",
        "n": f"those of {', '.join(map(str, preset.sizes))} that the pool holds, and all of it",
        "shuffles": f"{preset.shuffles}. A subset is the first n digits of a shuffle of the pool",
        "training": f"cross-entropy, by Adam at {trial.LEARNING_RATE} with cosine decay, for "
        f"{preset.steps:,} steps of {trial.BATCH} digits drawn with replacement, at every n",
        "bounds": f"one-sided, on the error rate, with delta {DELTA} for each n and {BITS} bits "
        "for each parameter. The digits are taken as independent",
    }
    return Design(compute=compute, settings=settings, warnings=warnings)


def _download() -> Path:
    try:
        return fetch_mnist()
    except tg.DataError as error:
        raise tg.DataError(f"{error}\nOr give a folder of IDX files with --data.") from None


def _load(folder: Path, preset: Preset) -> tuple[Digits, Digits, list[Caveat]]:
    """The pool that subsets are drawn from, the test set, and any warning."""
    (pool, test), warnings = read_mnist(folder), []
    if pool is None:
        # At random, since the order of the file follows its two groups of writers.
        order = np.random.default_rng(_SPLIT_SEED).permutation(count := len(test.labels))
        test, pool = map(test.take, np.split(order, [round(_TEST_SHARE * count)]))
        text = (
            f"This is a subset of MNIST: the folder holds only the {count:,} test digits. They "
            f"were split once, at random, into a pool of {len(pool.labels):,} for training and "
            f"{len(test.labels):,} for testing."
        )
        warnings.append(Caveat(text, Cause.PARTIAL_STUDY, digits=count))
    binary = [int((part.labels < 2).sum()) for part in (pool, test)]
    if binary[0] <= preset.sizes[0] or not binary[1]:
        raise tg.DataError(
            f"{folder} holds too few zeros and ones: {binary[0]} for training and {binary[1]} for "
            f"testing. mnist needs {preset.sizes[0] + 1} and 1. Give the complete files."
        )
    return pool, test, warnings


def _rows(
    classifier: trial.Classifier, preset: Preset, pool: Digits, test: Digits, keep: Keep = unkept
) -> Iterator[dict[str, Any]]:
    data = [hashlib.sha256(np.ascontiguousarray(x).data).hexdigest() for x in (*pool, *test)]
    pool, test = (jax.device_put(x.take(x.labels < classifier.classes)) for x in (pool, test))
    size, test_size, parameters = len(pool.labels), len(test.labels), classifier.parameters
    orders = [np.random.default_rng(seed).permutation(size) for seed in range(preset.shuffles)]
    for n in (*(n for n in preset.sizes if n < size), size):
        hoeffding = tg.bounds.parameter_counting(parameters, n, bits=BITS, delta=DELTA)
        vc = tg.bounds.vc(parameters, n, delta=DELTA) if classifier == trial.BINARY else math.nan
        for seed, order in enumerate(orders):
            run = (classifier, preset.steps, pool, test, order, n, seed)
            found = keep([data, classifier, n, seed], functools.partial(trial.trial, *run))
            train_error = int(found["train_mistakes"]) / n
            test_error = int(found["test_mistakes"]) / test_size
            yield {
                "classifier": classifier.name,
                "parameters": parameters,
                "n": n,
                "seed": seed,
                "test_size": test_size,
                "train_loss": float(found["train_loss"]),
                "test_loss": float(found["test_loss"]),
                "train_accuracy": 1 - train_error,
                "test_accuracy": 1 - test_error,
                "gap": test_error - train_error,
                "hoeffding": float(hoeffding),
                "vc": float(vc),
            }


STUDY = Study(
    "mnist",
    "The accuracy gap of three digit classifiers beside the parameter-counting bound, on your IDX "
    "files (--data), or on MNIST, which it downloads.",
    design,
    analyse,
    takes_data=True,
)
