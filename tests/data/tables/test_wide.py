"""Tables with a series in each row, spans of time, and times in two columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tempgen_jax as tg
from tempgen_jax.caveats import Cause

VALUES = np.random.default_rng(0).normal(size=(30, 12)).cumsum(axis=1).round(2)
IDS = tuple(f"shop {chr(97 + i % 26)}{i * 7 % 30}" for i in range(30))
DAYS = pd.date_range("2024-01-25", periods=12)
HEADINGS = {
    "numbered": ([f"d_{i}" for i in range(1, 13)], None),
    "lettered": ([f"V{i}" for i in range(2, 14)], None),
    "counted": (list(range(1, 13)), None),
    "months": (list(pd.date_range("2024", periods=12, freq="MS").strftime("%b")), None),
    "years": (list(range(1990, 2002)), np.arange(1990, 2002)),
    "dates": (list(DAYS.strftime("%Y-%m-%d")), DAYS),
    "US dates": (list(DAYS.strftime("%m/%d/%y")), DAYS),
    "packed": (list(DAYS.strftime("%Y%m%d")), DAYS),
}


def wide(headings, values=VALUES):
    return pd.DataFrame(values, pd.Index(IDS, name="shop"), headings).reset_index()


def written(tmp_path, text):
    (path := tmp_path / "table.csv").write_text(text)
    return path


@pytest.mark.parametrize("form", ["csv", "semicolons", "xlsx", "pandas"])
@pytest.mark.parametrize("kind", HEADINGS)
def test_each_row_is_a_record(tmp_path, kind, form):
    headings, times = HEADINGS[kind]
    source = frame = wide(headings)
    if form == "xlsx":
        frame.to_excel(source := tmp_path / "table.xlsx", index=False)
    elif form != "pandas":
        marks = {"sep": ";", "decimal": ","} if form == "semicolons" else {}
        source = written(tmp_path, frame.to_csv(index=False, **marks))
    for keys in {"id": "shop"}, {}:
        series = tg.read(source, time_axis=1, **keys)
        assert_array_equal(series.values.reshape(30, 12), VALUES)
        assert (series.ids, series.starts) == (IDS, tuple(range(0, 360, 12)))
        assert series.concurrent
        assert_array_equal(series.times, None if times is None else np.tile(times, 30))
        with pytest.raises(tg.DataError, match=r"look like time steps.*time_axis=1"):
            tg.read(source, "#3", **keys)
    assert_array_equal(tg.read(source, "#3", time_axis=0).values[:, 0], VALUES[:, 1])


@pytest.mark.parametrize("padding", [",,", ""])
def test_trailing_empty_cells_are_dropped(tmp_path, padding):
    text = f"V1,V2,V3,V4,V5\nA,1,2{padding}\nB,,4,,5\nC,,,,\nD,6,7,9,8\n"
    series = tg.read(written(tmp_path, text), id="V1", time_axis=1)
    assert_array_equal(series.values[:, 0], [1, 2, np.nan, 4, np.nan, 5, 6, 7, 9, 8])
    assert (series.ids, series.starts) == (("A", "B", "D"), (0, 2, 6))
    assert any("no values were left out: 'C'" in note for note in series.notes)


def test_dated_headings_are_sorted_and_filled_and_other_columns_left_out(tmp_path):
    text = "site,lat,2024-01-05,2024-01-03,2024-01-02,2024-01-01,total\n"
    text += "a,51.5,5,3,2,1,11\nb,48.1,9,8,,,17\n"
    series = tg.read(path := written(tmp_path, text), time_axis=1, gaps="missing")
    assert_array_equal(series.values[:, 0], [1, 2, 3, np.nan, 5, 8, np.nan, 9])
    assert pd.DatetimeIndex(series.times).day.tolist() == [1, 2, 3, 4, 5, 3, 4, 5]
    one = tg.read(path, time_axis=1, where={"site": "b"}, gaps="missing")
    assert_array_equal(one.values[:, 0], [8, np.nan, 9])


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("k,t1,t2,t3\na,1,5,3\na,4,9,6\n", {"id": "k"}, "Several rows have the ID 'a'"),
        ("k,t1,t2,t3\na,1,5,3\nb,4,9,6\n", {"column": "t1"}, "leave out column="),
        ("k,t1,t2,t3\na,1,5,3\nb,4,x,6\nc,1,7,2\n", {}, "Line 3 of column 't2'"),
        ("k,t1,t2,t3\na,1,5,3\nb,4,9,6\nd,4,9,7\nc,1\n", {}, "cut short"),
        ('{"start": "2024", "target": [1, 2]}\n' * 3, {}, "JSON.*time_axis=1"),
    ],
)
def test_refusals(tmp_path, text, keys, message):
    with pytest.raises(tg.DataError, match=message):
        tg.read(written(tmp_path, text), time_axis=1, **keys)


def test_a_bare_matrix_is_judged_by_its_values():
    for values, warned in (VALUES, True), (np.tile(VALUES, 3).T, False):
        codes = [one.code for one in tg.read(pd.DataFrame(values), "#2").warnings]
        assert (Cause.WIDE_TABLE in codes) == warned


def test_numbered_channels_beside_a_time_are_read_downward():
    frame = wide(HEADINGS["numbered"][0]).assign(date=pd.date_range("2024", periods=30))
    assert_array_equal(tg.read(frame, "d_2").values[:, 0], VALUES[:, 1])


def test_m4(real_data):
    path = real_data / "m4" / "Hourly-train.csv"
    series, frame = tg.read(path, id="V1", time_axis=1), pd.read_csv(path, index_col=0)
    assert (series.ids, series.times) == (tuple(frame.index), None)
    assert_array_equal(series.values[:, 0], frame.to_numpy()[frame.notna()])


HOURS = pd.date_range("2025-02-11", periods=72, freq="h").delete([30, 31])
ENDS = HOURS + pd.Timedelta(hours=1)
DOTS, ISO, DATE = "%d.%m.%Y %H:%M", "%Y-%m-%dT%H:%MZ", HOURS.strftime("%Y-%m-%d")


@pytest.mark.parametrize(
    "columns",
    [
        {"Period (UTC)": HOURS.strftime(DOTS) + " - " + ENDS.strftime(DOTS)},
        {"MTU": HOURS.strftime(DOTS) + " - " + ENDS.strftime(DOTS) + " (CET/CEST)"},
        {"when": HOURS.strftime(DOTS) + " \N{EN DASH} " + ENDS.strftime("%H:%M")},
        {"when": HOURS.strftime(ISO) + "/" + ENDS.strftime(ISO)},
        {"day": DATE, "slot": HOURS.strftime("%H:%M") + "-" + ENDS.strftime("%H:%M")},
        {"day": DATE, "Hour of day": HOURS.hour},
    ],
)
def test_spans_and_hours(tmp_path, columns):
    frame = pd.DataFrame(columns | {"load": VALUES.ravel()[:70]})
    series = tg.read(written(tmp_path, frame.to_csv(index=False)))
    assert_array_equal(series.times, pd.date_range(HOURS[0], periods=72, freq="h"))
    assert np.flatnonzero(np.isnan(series.values)).tolist() == [30, 31]


@pytest.mark.parametrize("slot", [HOURS.hour + 1, HOURS.hour * 100])
def test_a_column_that_counts_within_the_day_is_named(slot):
    frame = pd.DataFrame({"date": DATE, "SP": slot, "load": VALUES.ravel()[:70]})
    with pytest.raises(tg.DataError, match=r"pass time=\['date', 'SP'\]"):
        tg.read(frame, "load")
    times = tg.read(frame, "load", time=["date", "SP"]).times
    assert_array_equal(times, pd.date_range(HOURS[0], periods=72, freq="h"))


def test_a_year_and_a_week():
    mondays = pd.date_range("2019-12-02", periods=120, freq="7D")  # 2020 has 53 weeks
    frame = mondays.isocalendar()[["year", "week"]].reset_index(drop=True)
    frame["cases"] = VALUES.ravel()[:120]
    assert_array_equal(tg.read(frame).times, mondays)
    frame.loc[3, "week"] = 53
    with pytest.raises(tg.DataError, match="Row 4 of the data has no ISO week in 'year', 'week'"):
        tg.read(frame)


def test_a_first_series_that_counts_is_not_the_header(tmp_path):
    series = tg.read(written(tmp_path, "k,t1,t2,t3\na,1,2,3\nb,4,9,6\n"), time_axis=1)
    assert series.ids == ("a", "b")


def test_years_below_a_title_are_the_header(tmp_path):
    text = "Source,WDI,,,\n\nname,code,1960,1961,1962\nAruba,ABW,5,7,6\nChad,TCD,,3,9\n"
    series = tg.read(written(tmp_path, text), time_axis=1)
    assert_array_equal(series.times, [1960, 1961, 1962, 1961, 1962])


@pytest.mark.parametrize("padding", ["", ","])
def test_a_span_alone_on_its_line_is_a_title(tmp_path, padding):
    span, rows = "2024-01-13 to 2024-01-15", "2024-01-13,4\n2024-01-14,7\n2024-01-15,5\n"
    series = tg.read(written(tmp_path, f"{span}{padding}\ndate,level\n{rows}{span}\n"))
    assert (series.names, series.values.ravel().tolist()) == (("level",), [4, 7, 5])
