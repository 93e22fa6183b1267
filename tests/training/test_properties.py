"""Windows and splits of drawn recordings, against brute force."""

import itertools

import jax
import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from property_tools import seeded

import tempgen_jax as tg
from tempgen_jax._windows import Task
from tempgen_jax.training import score, select_targets, target_rows, usable_rows

ROWS, FIELD, HORIZON = 40, 3, 2  # fixed, so that each program compiles once
rows = st.sets(st.integers(0, ROWS - 1), max_size=8).map(sorted)
reaches, counts = st.integers(0, 8), st.integers(1, ROWS + 5)


@jax.jit
def select(values, reach, n, filled=False):
    return select_targets(values, target_rows(values, filled, reach), n)


@st.composite
def holed(draw):
    values = np.sqrt(np.arange(1, 2 * ROWS + 1, dtype=np.float32)).reshape(ROWS, 2)
    for channel in range(2):
        values[draw(rows), channel] = np.nan
    return values


def whole_windows(values, reach):
    return [t for t in range(reach, len(values)) if not np.isnan(values[t - reach : t + 1]).any()]


@seeded(100)
@given(holed(), reaches, counts, rows)
def test_the_targets_are_the_first_n_rows_with_a_whole_window(values, reach, n, filled):
    usable = whole_windows(values, reach)
    assert np.flatnonzero(usable_rows(values, reach)).tolist() == usable
    expected = [t for t in usable if t not in filled][:n]
    found = jax.device_get(select(values, reach, n, filled=np.isin(np.arange(ROWS), filled)))
    assert np.flatnonzero(found.rank).tolist() == expected
    assert found.rank[expected].tolist() == list(range(1, found.count + 1))
    stop = expected[-1] + 1 if expected else 0
    np.testing.assert_array_equal(found.values[:stop], np.nan_to_num(values[:stop]))
    assert not found.values[stop:].any()


@seeded(30)
@given(reaches, counts)
def test_promising_that_nothing_is_missing_changes_no_target(reach, n):
    values, filled = np.ones((ROWS, 2), np.float32), np.zeros(ROWS, bool)
    fast, plain = jax.jit(select_targets)(values, reach, n), select(values, reach, n, filled=filled)
    np.testing.assert_equal(tuple(jax.device_get(fast)), tuple(jax.device_get(plain)))


@jax.jit
def loss_of_the_oldest_input(values, n):
    targets = select(values, FIELD + HORIZON - 1, n)
    predictors = {"model": lambda x: x[: 1 - FIELD]}
    return score(predictors, targets, FIELD, Task(2, HORIZON), "squared").losses["model"]


@seeded(50)
@given(holed(), counts)
def test_each_target_is_scored_once_against_its_own_window(values, n):
    reach = FIELD + HORIZON - 1
    scored = np.array(whole_windows(values, reach)[:n])
    assume(len(scored))
    expected = ((values[scored] - values[scored - reach]) ** 2).sum(axis=1).mean()
    np.testing.assert_allclose(loss_of_the_oldest_input(values, n), expected, rtol=1e-4)


@st.composite
def recordings(draw):
    """Each value is the number of its row, so a window tells which rows it read."""
    length = draw(st.integers(60, 150))
    values = np.arange(length, dtype=float)
    values[sorted(draw(st.sets(st.integers(2, length - 1), max_size=10)))] = np.nan
    return tg.Series(
        values,
        starts=(0, *sorted(draw(st.sets(st.integers(2, length - 1), max_size=4)))),
        stride=draw(st.integers(1, 3)),
        test_fraction=draw(st.floats(0.05, 0.6)),
        buffer=draw(st.none() | st.integers(0, 10)),
        scaling="none",
    )


@seeded(150)
@given(recordings(), st.integers(1, 5), st.integers(1, 3))
def test_no_window_crosses_the_split_a_record_or_a_hole(series, context, horizon):
    parts, reach = tg.split(series, context, horizon), context + horizon - 1
    train, test = (
        [side[t - reach : t + 1, 0].astype(int).tolist() for t in whole_windows(side, reach)]
        for side in (parts.train, parts.test)
    )
    assert (len(train), len(test)) == (parts.n_train, parts.n_test)

    length, starts = len(series.values), list(series.starts)
    if len(starts) > 1:
        held_out = np.clip(round(series.test_fraction * len(starts)), 1, len(starts) - 1)
        test_start, buffer = starts[-held_out], 0
    else:
        test_start = length - round(series.test_fraction * length)
        buffer = -(-length // 50) if series.buffer is None else series.buffer
    assert parts.buffer == buffer

    def windows(start, stop):
        """Those that lie within one record and within these rows, and meet no hole."""
        edges = [start, *(row for row in starts if start < row < stop), stop]
        for first, last in itertools.pairwise(edges):
            kept = range(first, last, series.stride)
            for t in whole_windows(series.values[kept], reach):
                yield list(kept[t - reach : t + 1])

    assert train == list(windows(0, test_start - buffer))
    assert test == list(windows(test_start, length))
    assert not {row for window in train for row in window} & {r for w in test for r in w}
