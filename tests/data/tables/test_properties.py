"""Whatever table pandas writes, `tg.read` gives its values back."""

import gzip
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from property_tools import seeded

import tempgen_jax as tg

ROWS = 20  # of days, so that one is past the 12th and tells the day from the month
NAMES = ["level", "Flow rate", "température"]
DAYS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y%m%d"]
TIMES = ["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p"]
NOTATIONS = [(",", "."), *((sep, mark) for sep in ";\t|" for mark in ".,")]
INNER_ROWS = st.sets(st.integers(3, ROWS - 2), max_size=3).map(sorted)


@st.composite
def tables(draw):
    """A table as it is written, without some rows and in either order, and the values it means."""
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, unique=True))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    values = random.normal(size=(ROWS, len(names))) * 10.0 ** draw(st.integers(-6, 6))
    values[draw(INNER_ROWS), 0] = np.nan
    days = pd.date_range(draw(st.dates(date(1990, 1, 1), date(2040, 1, 1))), periods=ROWS)
    frame = pd.DataFrame(values, days.rename("Date"), names, copy=True)
    skipped = draw(st.sets(st.integers(7, 12), max_size=2).map(sorted))  # no weekday is left out
    values[skipped] = np.nan
    return frame.drop(days[skipped]).iloc[:: draw(st.sampled_from([1, -1]))], values


def check(write, frame, values):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        with path.open("wb") as file:
            write(file)
        assert tg.columns(path) == list(frame.columns)
        series = tg.read(path, list(frame.columns))
    np.testing.assert_allclose(series.values, values, rtol=1e-12)
    assert series.rate == pytest.approx(1 / 86_400)


@pytest.mark.slow
@seeded(40)
@given(
    table=tables(),
    notation=st.sampled_from(NOTATIONS),
    spelling=st.sampled_from(DAYS + TIMES),
    missing=st.sampled_from(["", "NA", "NaN", "null", "?", "#N/A"]),
    title=st.sampled_from([[], ["River levels"], ["Station 12, daily", ""], ["# exported"]]),
    blanks=st.lists(st.integers(1, ROWS), max_size=3),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_text(table, notation, spelling, missing, title, blanks, ending, encoding, pack):
    (frame, values), (sep, decimal) = table, notation
    lines = frame.to_csv(
        sep=sep, decimal=decimal, date_format=spelling, na_rep=missing
    ).splitlines()
    for row in blanks:
        lines.insert(row, "")
    content = pack(ending.join([*title, *lines, ""]).encode(encoding))
    check(lambda file: file.write(content), frame, values)


@seeded(10)
@given(tables())
def test_parquet(table):
    check(table[0].to_parquet, *table)


@seeded(10)
@given(tables(), st.integers(0, 3), st.integers(0, 2))
def test_excel(table, row, column):
    frame, values = table
    check(lambda file: frame.to_excel(file, startrow=row, startcol=column), frame, values)
