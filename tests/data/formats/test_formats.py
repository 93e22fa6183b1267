"""One table in every format, and each format's own traps."""

import io
import random
import struct
import sys
import zipfile
from datetime import date, datetime, time
from decimal import Decimal
from types import SimpleNamespace

import edfio
import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import wfdb
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import tempgen_jax as tg
from tempgen_jax.data import _options
from tempgen_jax.data._formats import detect, excel
from tempgen_jax.data._formats.format import Format


def saved(write, *args, **keywords):
    file = io.BytesIO()
    write(file, *args, **keywords)
    return file.getvalue()


def workbook(*rows, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in (sheets or {"Data": rows}).items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(list(row))
    return saved(book.save)


def table(seed):
    """Daily values in either order with one day left out, and the series that they stand for."""
    rng = np.random.default_rng(seed)
    values = np.round(rng.normal(0, 2000, 40), 2)
    values[rng.choice(40, 3)] = nan
    frame = pd.DataFrame({"Date": pd.date_range("2021-03-10", periods=40), "Débit": values.copy()})
    values[17] = nan
    return frame.drop(17).iloc[:: rng.choice([1, -1])].reset_index(drop=True), values


def as_excel(frame, pick):
    day = pick([datetime.fromisoformat, date.fromisoformat, str])
    number = pick([float, str, lambda x: f"{x:,.2f}", lambda x: f"{x:.2f}".replace(".", ",")])
    missing, margin = pick([None, "#N/A", "#DIV/0!", "NA"]), [None] * pick([0, 2])
    rows = [
        [*margin, day(f"{t:%F}"), *margin, missing if np.isnan(x) else pick([float, number])(x)]
        for t, x in frame.itertuples(index=False)
    ]
    rows[20:20] = pick([[], [[]]])
    title, footer = pick([[], [["Flow, 2021"], []]]), pick([[], [[], ["Source: us"]]])
    rows = [*title, [*margin, "Date", *margin, " DÉBIT "], *rows, *footer]
    return workbook(**pick([{}, {"About": [["Read me"]]}]), Data=rows)


def as_pandas(frame, pick):
    times, values = frame["Date"], frame["Débit"]
    zoned, decimals = times.dt.tz_localize("Europe/Paris"), values.map(lambda x: Decimal(str(x)))
    times = pick([times, zoned, times.dt.date, times.dt.to_period("D"), times.astype(str)])
    values = pick([values, values.astype("Float64"), decimals.where(values.notna(), None)])
    frame = pd.DataFrame({"Date": times, "Débit": values, "Note": "a"})
    return pick([frame, frame.set_index("Date"), frame.set_index(["Note", "Date"])])


def as_parquet(frame, pick):
    return saved(as_pandas(frame, pick).to_parquet, row_group_size=pick([7, 100]))


def as_numpy(frame, pick):
    arrays = {"Date": frame["Date"].to_numpy(), "Débit": frame["Débit"].to_numpy()}
    arrays["Débit"] = arrays["Débit"].astype(pick(["<f8", ">f8"]))
    records = np.rec.fromarrays(list(arrays.values()), names=list(arrays))
    return pick([saved(np.save, records), saved(pick([np.savez, np.savez_compressed]), **arrays)])


def edf(values=None, **more):
    values = np.arange(40.0) if values is None else values
    signals = [
        edfio.EdfSignal(values, 10, label="C3..", physical_range=(-8000, 8000)),
        edfio.EdfSignal(values[::2], 5, label="Resp", physical_range=(-8000, 8000)),
    ]
    return edfio.Edf(signals, annotations=[edfio.EdfAnnotation(0, None, "go")], **more).to_bytes()


WRITERS = {"excel": as_excel, "parquet": as_parquet, "numpy": as_numpy}


@pytest.mark.parametrize("form", [*WRITERS, "pandas"])
def test_every_format_reads_the_same(read, form):
    for seed in range(30):
        (frame, values), pick = table(seed), random.Random(seed).choice
        name = "débit" if seed % 2 else None
        if form == "pandas":
            series = tg.read(as_pandas(frame, pick), name)
        else:
            series = read(WRITERS[form](frame, pick), name)  # under the name table.csv
            assert "whatever the file's name says" in series.notes[0]
        assert_allclose(series.values[:, 0], values, rtol=1e-15, err_msg=f"seed {seed}")
        assert series.rate == pytest.approx(1 / 86_400)


@pytest.mark.parametrize("seed", range(3))
def test_signal_formats_read_the_same_within_one_digit(read, tmp_path, seed):
    values = np.nan_to_num(table(seed)[1])
    assert_allclose(read(edf(values), "c3").values[:, 0], values, atol=16_000 / 2**16)
    signal = edfio.BdfSignal(values, 10, physical_range=(-8000, 8000))
    assert_allclose(read(edfio.Bdf([signal]).to_bytes()).values[:, 0], values, atol=16_000 / 2**24)
    values = table(seed)[1]
    for fmt, bits in {"80": 8, "212": 12, "16": 16, "24": 24, "32": 32, "516": 16}.items():
        gain = 2.0 ** (bits - 14)
        scale = {"fmt": [fmt], "adc_gain": [gain], "baseline": [0]}
        wfdb.wrsamp("r", 10, ["mV"], ["x"], values[:, None], write_dir=str(tmp_path), **scale)
        assert_allclose(tg.read(tmp_path / "r").values[:, 0], values, atol=1 / gain, err_msg=fmt)


@pytest.mark.parametrize("form", [*WRITERS, "edf"])
def test_damaged_files_raise_only_data_errors(read, form):
    def write(seed):
        return edf() if form == "edf" else WRITERS[form](table(seed)[0], random.Random(seed).choice)

    files, name = [write(seed) for seed in range(5)], "C3" if form == "edf" else "Débit"
    for seed in range(100):
        content, rng = bytearray(files[seed % 5]), random.Random(seed)
        with pytest.raises(tg.DataError):
            read(bytes(content[: rng.randrange(len(content))]), name)
        for _ in range(rng.choice([1, 5, 100])):
            content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            series = read(bytes(content), name)
        except tg.DataError:
            continue
        if content.startswith(b"PK"):  # only these have checksums
            assert_allclose(series.values[:, 0], table(seed % 5)[1], rtol=1e-15)


def test_sheets(read):
    content = workbook(North=[["x"], [3], [1]], **{"2024": [["x", "y"], [4, 2], [1, 7]]})
    with pytest.raises(tg.DataError, match=r"2 sheets: 'North', '2024'.*sheet="):
        read(content, "x")
    with pytest.raises(tg.DataError, match=r"no sheet 'Nort'\. Did you mean 'North'"):
        read(content, sheet="Nort")
    assert read(content, sheet="north").values[:, 0].tolist() == [3, 1]
    assert read(content, "x", sheet=2024).values[:, 0].tolist() == [4, 1]
    assert "The sheet is '2024' (sheet=)." in read(content, "y").notes


def test_ambiguous_cells_are_refused_only_in_the_columns_read(read):
    content = workbook("abc", [1.234, 5, "1,234"], [7, "=A2*2", 2.125], [2, 4, "2,500"])
    assert read(content, "a").values[:, 0].tolist() == [1.234, 7, 2]
    with pytest.raises(tg.DataError, match="Cell B3 is a formula with no saved value"):
        read(content, "b")
    with pytest.raises(tg.DataError, match=r"Cell C2 .*'1,234'.*ambiguous"):
        read(content, "c")
    assert read(content, "c", decimal=",").values[:, 0].tolist() == [1.234, 2.125, 2.5]
    assert read(content, "c", decimal=".").values[:, 0].tolist() == [1234, 2.125, 2500]


@pytest.mark.parametrize("remark", [[], [["# pause"]]])
def test_an_empty_row_of_a_sheet_is_a_missing_value_beside_a_comment_too(read, remark):
    content = workbook("ab", [3, 1], [], *remark, [4, 1], [2, 7])
    assert_array_equal(read(content, "a").values[:, 0], [3, nan, 4, 2])


def test_a_long_sheet_with_a_margin_and_times_of_day(read):
    values = np.random.default_rng(0).normal(size=1200).round(6)
    rows = [[None, time(*divmod(i, 60)), x] for i, x in enumerate(values)]
    series = read(workbook(["Log"], [None, "clock", "x"], *rows))
    assert_array_equal(series.values[:, 0], values)
    assert series.rate == pytest.approx(1 / 60)


def test_parquet_loads_only_what_it_needs(read, monkeypatch):
    asked, whole = [], pq.ParquetFile.read
    monkeypatch.setattr(pq.ParquetFile, "read", lambda f, c: asked.append(c) or whole(f, c))
    times = pd.date_range("2021-10-30", periods=1500, freq="h", tz="Europe/Paris")
    a, b = np.random.default_rng(0).integers(0, 99, (2, 1500))
    content = saved(lambda f: pq.write_table(pa.table({"a": a, "b": b, "when": times}), f))
    series = read(content, "b")
    assert_array_equal(series.values[:, 0], b)
    assert (asked, series.rate) == ([["b", "when"]], pytest.approx(1 / 3600))


def test_arrays(read):
    a = np.random.default_rng(0).normal(size=(2, 9))
    for shaped in (a[0], a[:1], a[:1].T):
        assert_array_equal(read(saved(np.save, shaped)).values[:, 0], a[0])
    assert_array_equal(read(saved(np.save, a.T), "#2").values[:, 0], a[1])
    assert_array_equal(read(saved(np.save, a), "#2", time_axis=1).values[:, 0], a[1])
    assert_array_equal(read(saved(np.savez, ecg=a[0], fs=360)).values[:, 0], a[0])
    assert_array_equal(read(saved(np.savez, a=a, b=a[1]), key="B").values[:, 0], a[1])


def test_edf_rates_and_pauses(read):
    assert [read(edf(), name).rate for name in ("C3..", "resp")] == [10, 5]
    with pytest.raises(tg.DataError, match="C3 at 10 Hz, Resp at 5 Hz"):
        read(edf(), ["C3", "Resp"])
    paused = edf().replace(b"EDF+C", b"EDF+D")
    series = read(paused.replace(b"+3\x14", b"+5\x14"), "C3")
    assert_allclose(series.values[:, 0], np.r_[0:30, [nan] * 20, 30:40], atol=0.25)
    assert "20 samples became missing" in series.warnings[0]
    with pytest.raises(tg.DataError, match="overlap"):
        read(paused.replace(b"+3\x14", b"+1\x14"), "C3")
    with pytest.raises(tg.DataError, match="cannot be calibrated"):
        read(edf().replace(b"-8000", b"8000 "), "C3")


def archive(name, declared=None):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr(name, "1")
    content = bytearray(file.getvalue())
    if declared:
        struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, declared)
    return bytes(content)


HUGE = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
REFUSED = {
    "pickled objects": saved(np.save, np.array([1, None])),
    r"\(2, 9\) is ambiguous.*time_axis=1": saved(np.save, np.ones((2, 9))),
    r"shape \(2, 3, 4\)": saved(np.save, np.ones((2, 3, 4))),
    "complex": saved(np.save, np.ones(9, complex)),
    "saved in a row": saved(np.save, np.ones(9)) * 2,
    "several arrays.*key=": saved(np.savez, a=np.ones(3), b=np.ones(4)),
    "There are 1,000,000,000,000 values": saved(np.lib.format.write_array_header_1_0, HUGE),
    "unpacks to 2.0 GiB": archive("xl/workbook.xml", 2**31),
    "unpacks to 0.5 GiB": archive("xl/workbook.xml", 2**29),
    r"\.ods": archive("content.xml"),
    r"\.xlsb": archive("xl/workbook.bin"),
    "Unpack it": archive("a.csv"),
    r"\.xls\)": b"\xd0\xcf\x11\xe0",
    "web page": b"<html><table>",
    "is empty": workbook([]),
    "gives 4 data records, but the file holds 3": edf()[:-1],
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(read, message):
    with pytest.raises(tg.DataError, match=message):
        read(REFUSED[message])


@pytest.mark.parametrize(
    ("form", "module", "limit"),
    [("excel", excel, "MAX_ENTRIES"), ("parquet", _options, "MAX_VALUES")],
)
def test_limits(read, monkeypatch, form, module, limit):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(tg.DataError, match="limit"):
        read(WRITERS[form](table(0)[0], random.Random(0).choice))


@pytest.mark.parametrize(
    ("extra", "module"), [("excel", "openpyxl"), ("parquet", "pyarrow.parquet"), ("edf", "edfio")]
)
def test_a_missing_extra_gives_its_line(read, monkeypatch, extra, module):
    content = edf() if extra == "edf" else WRITERS[extra](table(0)[0], random.Random(0).choice)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(tg.DataError, match=rf'pip install "\.\[{extra}\]"'):
        read(content)


def test_columns_lists_what_read_takes(tmp_path):
    frame = table(0)[0].assign(No=range(39), site="a", rain=np.sin(np.arange(39)))
    files = [saved(write, index=False) for write in (frame.to_csv, frame.to_excel)]
    cases = [(content, ["Débit", "rain"]) for content in (*files, saved(frame.to_parquet))]
    cases += [(edf(), ["C3", "Resp"]), (b"x,x,y\n3,5,1\n1,9,8\n", ["#1", "#2", "y"])]
    for content, names in cases:
        (path := tmp_path / "file").write_bytes(content)
        assert tg.columns(path) == names
        assert [tg.read(path, name).values.shape[1] for name in names] == [1] * len(names)


def test_a_format_needs_only_its_declaration(tmp_path, monkeypatch):
    def values(path, wanted):
        return tg.Series(list(path.read_bytes()[3:]))

    toy = Format("Toy", ".toy", magic=b"TOY", read=values, names=lambda _: ["x"])
    monkeypatch.setattr(detect, "FORMATS", [*detect.FORMATS, toy])
    for name, notes in (("a.toy", 0), ("a.csv", 1)):
        (path := tmp_path / name).write_bytes(b"TOY\x03\x01")
        series = tg.read(path)
        assert series.values.ravel().tolist() == [3, 1]
        assert len(series.notes) == notes
        assert tg.columns(path) == ["x"]
    with pytest.raises(tg.SettingsError, match="sep cannot be set for Toy"):
        tg.read(path, sep=",")


@pytest.mark.parametrize("label", [b"EDF", b"BDF"])
def test_annotations_before_the_signals_shift_none(read, label):
    signals = [
        edfio.BdfSignal(np.full(10, value), 10, label=name, physical_range=(-8, 8))
        for value, name in enumerate(["X" * 15, "A", "B"])
    ]
    content = edfio.Bdf(signals).to_bytes().replace(b"X" * 15, label + b" Annotations")
    assert_allclose(read(content, ["B", "A"]).values, [[2, 1]] * 10, atol=1e-5)


def test_an_unfinished_edf_gives_its_whole_records(read):
    cut = edf()[:-5]
    uncounted = cut[:236] + b"-1      " + cut[244:]
    with pytest.raises(tg.DataError, match="partial=True"):
        read(cut, "C3")
    for series in (read(uncounted, "C3"), read(cut, "C3", partial=True)):
        assert_allclose(series.values[:, 0], np.arange(30), atol=0.25)
        assert "holds 3 and part of one" in series.warnings[0]
    assert not read(edf(), "C3", partial=True).warnings
    with pytest.raises(tg.DataError, match="no whole data record"):
        read(uncounted[:1030], "C3")


def test_what_would_unpack_past_the_free_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**24))
    zeros = np.zeros(2_000_000, np.int8)
    text = pa.DictionaryArray.from_arrays(zeros[:1000], ["a" * 100_000])
    tables = pa.table({"x": zeros}), pa.table({"x": zeros[:1000], "note": text})
    files = [saved(lambda f, t=t: pq.write_table(t, f, store_schema=False)) for t in tables]
    for content in (saved(np.savez_compressed, x=zeros), *files):
        assert len(content) < 50_000
        with pytest.raises(tg.DataError, match=r"GiB of memory, and 0\.0 GiB is free"):
            read(content, "x")
