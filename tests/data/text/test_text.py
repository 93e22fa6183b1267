import csv
import gzip
import io
import itertools
import random
from datetime import datetime, timedelta

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import tempgen_jax as tg
from tempgen_jax.data import _options
from tempgen_jax.data._text import file

DATES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d"]
DATES += ["%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%m/%d/%y", "%m/%d/%Y %I:%M %p", "%a, %d %b %Y"]


def dialect(seed):
    """One table saved in a random way: its bytes, the signal's name and its values."""
    pick = random.Random(seed).choice
    rng = np.random.default_rng(seed)
    values = np.round(rng.normal(0, 2000, 40), 2)
    values[rng.choice(40, 3)] = nan
    sep = pick([",", ";", "\t", "|", " "])
    decimal, grouper = pick([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0")])
    missing = pick(["NA", ".", "?", "-", "#N/A", "nan", "NULL", "n/a"] + [""] * (sep != " "))
    form, marks = pick(DATES), str.maketrans({".": decimal, ",": grouper})
    rows = [
        [
            (datetime(2021, 3, 1) + timedelta(days=day)).strftime(form),
            missing if np.isnan(value) else f"{value:,.2f}".translate(marks),
            pick(["Zürich", "a, b", "c; d"]),
        ]
        for day, value in enumerate(values)
    ][:: pick([1, -1])]
    if pick([0, 1]):
        rows.insert(20, pick([[], [""] * 3]) if sep != " " else [])
    header = pick([["Date", "Débit", "Note"], ["date ", " DÉBIT ", "note"], None])
    title = pick([[], [["River flow, 2021"], []], [["Station", "17"], ["Rate", "1"], []]])
    footer = pick([[], [[], ["Source: the 2021 survey"]], [["Total", "12", "x"]]])
    text = io.StringIO()
    quoting = pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    end = pick(["\n", "\r\n", "\r"])
    writer = csv.writer(text, delimiter=sep, quoting=quoting, lineterminator=end)
    writer.writerows(([*title, header] if header else []) + rows + footer)
    content = text.getvalue().encode(pick(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]))
    return pick([bytes, gzip.compress])(content), "débit" if header else None, values


@pytest.mark.slow
def test_every_dialect_reads_the_same(read):
    for seed in range(150):
        content, name, values = dialect(seed)
        series = read(content, name if seed % 2 else None)
        assert_allclose(series.values[:, 0], values, rtol=1e-15, err_msg=f"seed {seed}")


@pytest.mark.slow
def test_damaged_files_raise_only_data_errors(read):
    refused = 0
    for seed in range(200):
        content, rng = bytearray(dialect(seed)[0]), random.Random(seed)
        if seed % 2:
            del content[rng.randrange(len(content)) :]
        else:
            for _ in range(rng.choice([1, 5, 100])):
                content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            read(bytes(content))
        except tg.DataError:
            refused += 1
    assert refused > 100  # a cut at the end of a row leaves a valid file


@pytest.mark.parametrize(
    ("text", "overrides", "expected"),
    [
        ("2020-01-01 10:00:00,3\n2020-01-01 11:00:00,1\n", {}, [3, 1]),
        ("Site 123456 a,3\nSite 123456 a,1\n", {}, [3, 1]),
        ("site,x\nk,NA\nk,3\nk,1\n", {}, [nan, 3, 1]),
        ("site,x\nk,\nk,3\nk,1\n", {}, [nan, 3, 1]),
        ("'Time','II'\n'm:ss.mmm','mV'\n'0:00.003',1\n'0:00.000',3\n", {"column": "II"}, [3, 1]),
        ("date,HR,x\n2020-01-01,70,3\n2020-01-02,20,1\n", {"column": "x"}, [3, 1]),
        ("3\n1\n4", {}, [3, 1, 4]),
        ("NA\n3\n1\n4\nNA\n", {}, [nan, 3, 1, 4, nan]),
        ('x\n""\n3\n1\n""\n', {}, [nan, 3, 1, nan]),
        ("x\n3,5\n1,25\n4\n", {}, [3.5, 1.25, 4]),
        ("x\n1,234.5\n987.5\n2,000.0\n", {}, [1234.5, 987.5, 2000]),
        ("3,5\n1,25\n4,0\n", {"decimal": ","}, [3.5, 1.25, 4]),
        ("3,5\n1,25\n4,0\n", {"sep": ",", "column": "#2"}, [5, 25, 0]),
        ("x\n\n3\n\n1\n", {"blank_rows": "missing"}, [nan, 3, nan, 1]),
        ("x\n3\n\n1\n", {"blank_rows": "skip"}, [3, 1]),
        ("a,b\n3,1\n,\n4,1\n\n2,7\n,\n", {"column": "a"}, [3, nan, 4, 2]),
        ('t,x\n0,"1,234"\n1,"2,500"\n', {"decimal": "."}, [1234, 2500]),
        ("t;x\n0;1.234\n1;2.500\n", {"decimal": ","}, [1234, 2500]),
        ("t;x\n0;1.234\n1;0.500\n", {}, [1.234, 0.5]),
        ("t,x\n0,1.234\n1,2.500\n", {}, [1.234, 2.5]),
        ("# t x\n0.0   3e0\n# pause\n0.5\t1e0\n1.0  4e0\n", {"column": "x"}, [3, 1, 4]),
        ("t x\n0 3,5\n1 1,5\n2 4,5\n", {}, [3.5, 1.5, 4.5]),
        ("time x\n2020-01-01 10:00 3\n2020-01-01 11:00 1\n", {"column": "x"}, [3, 1]),
        ('"x" "y"\n"1" 3 0\n"2" 1 0\n"3" 4 0\n', {"column": "x"}, [3, 1, 4]),
        (",0\n0,3.5\n1,1.5\n2,4.5\n", {}, [3.5, 1.5, 4.5]),
        ("0,1\n3.5,2.5\n1.5,7.5\n", {"column": "0"}, [3.5, 1.5]),
        ("sep=;\nt;x\n(s);(mV)\n0;3\n1;1\n", {"column": "x"}, [3, 1]),
        ("t,x,\n0,3,\n1,1,\n", {}, [3, 1]),
        ("t,x\n0,3,\n1,1,\n", {}, [3, 1]),
        ('x,note\n3,"a\nb"\n1,5" of rain\n4,c\n', {}, [3, 1, 4]),
        ("t,x\n0,\N{MINUS SIGN}3\n1, NA \n2,1\n", {}, [-3, nan, 1]),
        ("t,x\n0,3\n1,-999.0\n2,off\n3,inf\n", {"missing": [-999, "off", "inf"]}, [3, *[nan] * 3]),
        ("a,b\n1,2\nt,x\n0,3\n1,1\n2,9\n", {"header": 3, "footer": 1}, [3, 1]),
        ('t, s, x\n0, "a", 3\n , , \n1, "b", NA\n2, "c", 1\n', {}, [3, nan, 1]),
        ("step,x\n-,-\n0,3\n1,1\n2,4\n", {}, [3, 1, 4]),
        ("a,b\n-,-\n3,1\n-,2\n4,7\n", {"column": "a"}, [nan, 3, nan, 4]),
        ("a,b\n3,1\n,2\n,\n4,7\n", {"column": "a", "blank_rows": "skip"}, [3, nan, 4]),
        ("site,x\nNA,3\nNA,1\nZA,9\nZA,2\n", {"where": {"site": "NA"}}, [3, 1]),
        ("x,x\n3,5\n1,9\n", {"column": "#2"}, [5, 9]),
    ],
)
def test_values(read, text, overrides, expected):
    assert_array_equal(read(text, **overrides).values[:, 0], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("t,x\n", "no data rows"),
        ('t,x\n0,"1,234"\n1,"2,500"\n', "Line 2.*'1,234' is ambiguous.*decimal="),
        ("t;x\n0;1.234\n1;2.500\n", "'1.234' is ambiguous"),
        ("t;x\n0;1,5\n1;2.5\n2;0,5\n", "decimal mark"),
        ("3,5\n1,25\n4,0\n", "ambiguous.*sep="),
        ("x\n3\n1\n4\n<5\n", "Line 5 .* '<5'"),
        ("x\n3\n1\n4\ninf\n", "Line 5 .* infinite"),
        ("t,x\n0,3\n1,abc\n2,4\n", "Line 3 of column 'x': 'abc' is not a number"),
        ("t,x\n0,abc\n1,3\n2,4\n3,1\n", "Line 2 .* 'abc'"),
        ("t,x\n0,3\n1,4\n2,abc\n", "Line 4 .* 'abc'"),
        ("x\n3\n1\n4\n1.2e", "Line 5"),
        ("t,x\n0,3\n1,inf\n2,4\n", "Line 3 .* infinite"),
        ("t,x,s\n0,3,a\n1,a\n2,4,a\n3,1,a\n", "Line 3 has 2 field"),
        ("t,x\n0,3\n1,1,5\n2\n3,4\n4,1\n5,9\n", "Line 3 has 3 field"),
        ("t x\n0 3\n1\n2 4\n3 1\n", "Line 3 has 1 field"),
        ("date,x\n2020-01-01,3\n2020-01-02,1\n2020-01-0", "Line 4.*cut short"),
        ("date,x\n2020-01-01,3,5\n2020-01-02,1,5\n", "header on line 1 has 2 fields"),
        ('x,s\n3,a\n1,"b\n4,c\n1,d"\n5,e\n9,f\n2,g\n', "Line 3.*quote"),
        ("t,x\n0,3\n1,1\x005\n", "NUL"),
        ("a,b\n3,1\n1,5\n4,2\n", "2 signals: 'a', 'b'"),
        ("price,n\n$3.5,7\n$1.5,2\n$4.0,9\n", "2 signals: 'price', 'n'"),
        ("No,date\n1,2020-01-01\n2,2020-01-02\n", "No column holds a signal"),
        ("PK\x03\x04", "Excel"),
        pytest.param(",".join(["1.5"] * 10_001), "10,000 columns", id="wide"),
        pytest.param("\n".join([",".join(["1"] * 200_000)] * 3), "10,000 columns", id="wider"),
        pytest.param(";".join(["signal"] * 200_000), "10,000 columns", id="wide header"),
        ("@relation a\n@frequency daily\n@horizon 4\n@data\nA:3,1,4\n", r"\.tsf"),
        ("t x\n1 3\n2 1 4\n3\n4 1\n5 9\n6 2\n7 6\n", "Line 3 has 3 field"),
        pytest.param("1" * 2**21, "line is longer", id="long"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(tg.DataError, match=message):
        read(text)


@pytest.mark.parametrize("column", ["a", ["a", "b"]])
@pytest.mark.parametrize("rows", ["3,1,7\n4\n", "4\n3,1,7\n", "2,6\n3,1,7\n4\n"])
def test_a_long_row_does_not_hide_a_short_one(read, rows, column):
    with pytest.raises(tg.DataError, match=r"field.* where the table has 2"):
        read("a,b\n" + rows + "5,9\n2,6\n" * 5, column, header=1)


def test_guesses_are_noted(read):
    series = read("Größe\nDate;x\n14/01/2020;1.000,5\n13/01/2020;2\nEnd\n".encode("cp1252"))
    notes = " ".join(series.notes)
    for guess in ("semicolon", "cp1252", "Größe", "End", "day first", "reversed", "thousands"):
        assert guess in notes


def test_ambiguous_lines_in_a_single_column_get_a_warning(read):
    series = read("x\n3\n\n1\n4\n\n")
    assert_array_equal(series.values[:, 0], [3, nan, 1, 4])
    assert "blank_rows='skip'" in series.warnings[0]
    assert read("x\r\r\n3\r\r\n1\r\r\n4\r\r\n").values[:, 0].tolist() == [3, 1, 4]
    assert "'off', which was taken for a footer" in read("x\n3\n1\n4\noff\n").warnings[0]
    assert read("x\n3\n1\n4\n\nEnd\n").warnings == ()


def test_faults_and_marks_past_the_head_are_seen(read, monkeypatch):
    monkeypatch.setattr(file, "_BLOCK", 2000)
    monkeypatch.setattr(file, "_BLOCK_PER_COLUMN", 0)
    values = np.random.default_rng(0).integers(0, 99, 3000).astype(float)
    lines = ["t;x", *(f"{t};{x:g}" for t, x in enumerate(values)), "Source: us"]
    lines[2001], values[2000] = "2000;1,5", 1.5
    assert_array_equal(read("\n".join(lines)).values[:, 0], values)
    for line, message in [("2000;1.500", "ambiguous"), ("2000;1;5", "3 field"), ("2000", "1 f")]:
        lines[2001] = line
        with pytest.raises(tg.DataError, match=f"Line 2002.*{message}"):
            read("\n".join(lines))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(("T (°C)", name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        *((name, "cp1252") for name in ("°C °C °C °C", "Größe", "Vazão", "Päivä", "€", "µg/m³")),
        *((name, "cp1252") for name in ("ÉTÉ ANNÉE", "Çà été ôté", "Överskott", "«É»")),
        *(
            (name, "utf-8")
            for name in ("Уровень", "水位", "\N{MINUS SIGN}x", "§§§ ±±± ¼½¾", "µg/m³ €")
        ),
    ],
)
def test_encodings(read, name, encoding):
    for repeats in 1, 400:
        series = read((f"{name},b\n" + "3,2\n1,7\n4,1\n" * repeats).encode(encoding), "#1")
        assert (series.names, series.values[:3, 0].tolist()) == ((name,), [3, 1, 4])


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Уровень", "cp1251"), ("Год", "cp1251"), ("水位", "shift_jis"), ("温度", "gbk")],
)
def test_other_encodings_are_refused_with_advice_that_works(read, name, encoding):
    content = f"date,{name}\n2024-01-13,3\n2024-01-14,1\n".encode(encoding)
    with pytest.raises(tg.DataError, match=f"encoding=.*'{encoding}'"):
        read(content)
    assert read(content, encoding=encoding).names == (name,)


def test_a_bad_byte_in_a_remark_does_not_outweigh_a_byte_order_mark(read):
    assert read("Débit,note\n3,a\n1,".encode("utf-8-sig") + b"\xe9\n4,c\n").names == ("Débit",)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_letter_at_or_past_the_end_of_the_head(read, monkeypatch, encoding):
    text = "x,débit\n" * (encoding == "utf-8") + "3,a\n1,b\n" * 20 + "4,é\n2,c\n"
    for size in 100, len(text) - 5, len(text) - 4:
        monkeypatch.setattr(file, "_HEAD", size)
        assert read(text.encode(encoding), time=False).values[-3:, 0].tolist() == [1, 4, 2]


@pytest.mark.parametrize(
    "above",
    [
        "TOA5,Shed,CR300,1\nTIMESTAMP,RECORD,Level\nTS,RN,meters\n,,Avg\n",
        "Date,No,Level\nday,count,cm\n",
    ],
)
def test_units_are_not_names(read, above):
    series = read(above + "".join(f"2024-01-1{i},{i},{x}\n" for i, x in enumerate([3, 1, 4, 1, 5])))
    assert (series.names, series.values[:, 0].tolist()) == (("Level",), [3, 1, 4, 1, 5])


def test_units_of_time_are_not_names(tmp_path):
    rows = "".join(f"2024 01 01 09 {i}0 {x} {x / 2}\n" for i, x in enumerate([3, 1, 4, 1, 5]))
    (path := tmp_path / "a").write_text(
        "#YY MM DD hh mm gust swell\n#yr mo dy hr mn m/s m\n" + rows
    )
    assert tg.columns(path) == ["gust", "swell"]


@pytest.mark.parametrize("word", ["now", "today"])
@pytest.mark.parametrize("form", [None, "%Y-%m-%d"])
def test_the_present_is_no_date(read, word, form):
    text = f"date,x\n2024-01-13,3\n{word},1\n2024-01-15,4\n2024-01-16,2\n2024-01-17,7\n"
    with pytest.raises(tg.DataError, match=f"Line 3.*'{word}' is not a date"):
        read(text, date_format=form, gaps="close")


@pytest.mark.parametrize("sep", ",; \t")
def test_a_comment_among_rows_with_an_unnamed_empty_field(read, sep):
    text = 'n,x\n"a b",3,""\n# pause\n"c",1,""\n"d",4,""\n'.replace(",", sep)
    assert read(text, "x", sep=sep, header=1).values[:, 0].tolist() == [3, 1, 4]


@pytest.mark.parametrize("sep", ",;\t")
@pytest.mark.parametrize("remark", ["", "# pause\n"])
def test_bare_separators_are_missing_values_beside_a_comment_too(read, sep, remark):
    text = f"a,b\n3,1\n,\n{remark}4,1\n2,7\n".replace(",", sep)
    assert_array_equal(read(text, "a").values[:, 0], [3, nan, 4, 2])


def test_lines_longer_than_a_csv_field_may_be(read):
    values = np.random.default_rng(0).normal(size=(3, 7000))
    text = "\n".join(",".join(map(repr, row)) for row in values.tolist())
    assert_allclose(read(text, "#7000", time=False).values[:, 0], values[:, -1], rtol=1e-12)


def test_a_quoted_line_break_between_two_blocks(read, monkeypatch):
    monkeypatch.setattr(file, "_BLOCK_PER_COLUMN", 0)
    text = "x,note\n" + '3,"a\nb"\n1,c\n4,"d\n""e""\nf"\n' * 12
    for size in range(20, 50):
        monkeypatch.setattr(file, "_BLOCK", size)
        assert read(text, sep=",", time=False).values[:, 0].tolist() == [3, 1, 4] * 12


def test_a_gzip_is_measured_before_it_is_parsed(read, tmp_path, monkeypatch):
    """Its trailer gives only the size of the last member."""
    content = gzip.compress(b"3\n1\n" * 4000) + gzip.compress(b"4\n")
    assert len(read(content).values) == 8001
    monkeypatch.setattr(file, "_ALWAYS_UNPACKED", 1000)
    monkeypatch.setattr(file, "blocks", None)
    with pytest.raises(tg.DataError, match=r"limit.* 100 times.*Unpack it"):
        read(content)
    assert tg.columns(tmp_path / "table.csv") == ["#1"]


def test_running_out_of_memory_is_a_data_error(read, monkeypatch):
    monkeypatch.setattr(file, "blocks", lambda *_: np.empty(2**50))
    with pytest.raises(tg.DataError, match="free memory"):
        read("x\n3\n1\n")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_VALUES"])
def test_limits_count_unpacked_text(read, monkeypatch, limit):
    monkeypatch.setattr(_options, limit, 1000)
    with pytest.raises(tg.DataError, match="limit"):
        read(gzip.compress(b"3\n1\n" * 2000))


@pytest.mark.parametrize(
    "overrides",
    [{"seperator": ";"}, {"sep": "ab"}, {"encoding": "x"}, {"header": 0}, {"column": 1}],
)
def test_bad_overrides(read, overrides):
    with pytest.raises(tg.SettingsError):
        read("x\n3\n1\n", **overrides)


def test_bad_paths(tmp_path):
    for path, message in [(tmp_path / "no.csv", "no such file"), (tmp_path, "folder")]:
        with pytest.raises(tg.DataError, match=message):
            tg.read(path)
    with pytest.raises(tg.DataError, match="address"):
        tg.read((tmp_path / "a.csv").as_uri())


@pytest.mark.parametrize("order", [*itertools.permutations(["date", "unread", "level", "other"])])
@pytest.mark.parametrize("wanted", [["level"], ["level", "other"]])
def test_iso_dates_are_read_wherever_their_column_stands(read, order, wanted):
    days = [1, 2, 3, 5, 6, 7, 8]
    columns = {
        "date": [f"2021-03-0{day}" for day in days],
        "unread": [3, 1, 4, 1, 5, 9, 2],
        "level": [2007, 2001, 2008, 2002, 2008, 2001, 2003],  # these could pass for ISO years
        "other": [1, 6, 1, 8, 0, 3, 3],
    }
    rows = [order, *zip(*(map(str, columns[name]) for name in order), strict=True)]
    series = read("\n".join(map(",".join, rows)), wanted)
    expected = np.insert(np.array([columns[name] for name in wanted], float).T, 3, nan, axis=0)
    assert_array_equal(series.values.reshape(expected.shape), expected)
