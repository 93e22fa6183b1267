import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from backtest_tools import backtest, dated

import tempgen_jax as tg
from tempgen_jax.cli import main

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.random((600, 3)) * [0.2, 0.4, 1], columns=pd.Index(["y", "a", "b"]))
TABLE = TABLE.round(6).set_index(pd.date_range("2020", periods=600, name="day"))


@pytest.fixture
def file(tmp_path):
    TABLE.to_csv(tmp_path / "scores.csv")
    return str(tmp_path / "scores.csv")


@pytest.fixture
def run(capsys):
    def as_json(*tokens):
        assert main([*map(str, tokens), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return as_json


@pytest.mark.parametrize(
    ("flags", "losses"),
    [
        ("--losses", TABLE),
        ("", TABLE[["a", "b"]].sub(TABLE["y"], axis=0) ** 2),
        ("--losses --column b A", TABLE[["b", "a"]]),
        ("--actual Y", TABLE[["a", "b"]].sub(TABLE["y"], axis=0) ** 2),
        ("--actual y --loss absolute --column b", (TABLE["b"] - TABLE["y"]).abs().rename("b")),
    ],
)
def test_rank_takes_losses_or_forecasts(run, file, flags, losses):
    found, expected = (
        run("rank", file, *flags.split(), "--horizon", 40),
        tg.rank(losses, 40, actual=False),
    )
    pd.testing.assert_frame_equal(pd.DataFrame(found["table"]), expected.table)
    assert [pair["p"] for pair in found["pairs"]] == pytest.approx(expected.pairs["p"].tolist())


def test_rank_says_each_warning_once(tmp_path, capsys):
    TABLE.drop(TABLE.index[50]).to_csv(tmp_path / "holed.csv")
    assert main(["rank", str(tmp_path / "holed.csv"), "--losses"]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("y has the lowest loss") and "Approximate" in out
    assert (out + err).count("1 of 600 steps lack a loss") == 1


def test_rank_on_the_nord_pool_forecasts(run, real_data):
    flags = ["--actual", "Real price", "--loss", "absolute", "--horizon", 24, "--column"]
    path = real_data / "forecasts/nord_pool.csv"
    [pair] = run("rank", path, *flags, "LEAR Ensemble", "DNN Ensemble")["pairs"]
    assert round(pair["difference"], 5) == 0.07078 and pair["p"] > 0.05
    assert main(["rank", str(path)]) == 2  # its forecasts are no losses


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--horizon 1", {}),
        ("--versus b --cap 0.5 --horizon 2", {"versus": TABLE["b"], "cap": 0.5, "horizon": 2}),
        (
            "--horizon 1 --limits -1 2 --sides 1 --delta 0.1",
            {"limits": (-1, 2), "sides": 1, "delta": 0.1},
        ),
    ],
)
def test_monitor_gives_the_last_interval(run, file, flags, settings):
    found = run("monitor", file, "--losses", "--column", "a", *flags.split())
    seen = tg.monitor(TABLE["a"], **{"horizon": 1} | settings)
    assert [found["lower"], found["upper"]] == pytest.approx([seen.lower[-1], seen.upper[-1]])
    assert found["verdict"] == seen.verdict and "nothing of later steps" in found["statement"]


def test_monitor_draws(run, file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = run("monitor", file, "--column", "a", "--actual", "y", "--horizon", 1, "--plot")["plot"]
    assert (tmp_path / path).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rank --losses --loss absolute", "leave out --losses"),
        ("rank --column a b", "may hold losses, or forecasts of 'y'"),
        ("rank --actual y --loss huber", "Unknown loss"),
        ("rank --actual y --column y", "holds the targets"),
        ("rank --column a c", "no column 'c'"),
        ("monitor --horizon 1", "--column"),
        ("monitor --losses --column a", "--horizon"),
        ("monitor --losses --column a --versus b --horizon 1 --cap 1e306", "cap must be"),
        ("monitor --versus a", "--versus needs --column"),
        ("monitor --column a --versus a", "'a'"),
        ("monitor --losses --horizon 1 --column b --limits 0 0.3", "must lie in [0, 0.3]"),
        ("monitor --column b --limits 0 1 --cap 1", "not both"),
        ("monitor --column b --plot x.txt", "--plot takes"),
    ],
)
def test_mistakes(file, command, message, capsys):
    name, *flags = command.split()
    assert main([name, file, *flags]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


BACKTEST, HISTORY = map(dated, backtest())


def titled(table, path):
    path.write_text(f"Backtest of 3 May\nby the planning team\n\n{table.to_csv(index=False)}")


SAVED = {
    "clean.csv": lambda table, path: table.to_csv(path, index=False),
    "indexed.csv.gz": lambda table, path: table.to_csv(path),
    "german.csv": lambda t, path: t.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "us.tsv": lambda t, path: t[::-1].to_csv(path, sep="\t", date_format="%m/%d/%y %I:%M %p"),
    "titled.csv": titled,
    "upper.csv": lambda t, path: t.rename(columns={"y": "Y", "ds": "DS"}).to_csv(path),
    "table.parquet": lambda table, path: table.set_index("unique_id").to_parquet(path),
    "table.xlsx": lambda table, path: table.to_excel(path),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_backtest_as_people_save_it(run, tmp_path, name):
    if library := {"table.parquet": "pyarrow", "table.xlsx": "openpyxl"}.get(name):
        pytest.importorskip(library)
    SAVED[name](BACKTEST, tmp_path / name)
    SAVED[name](HISTORY, history := tmp_path / f"history_{name}")
    found = run("rank", tmp_path / name, "--loss", "mase", "--history", history, "--season", 2)
    expected = tg.rank(BACKTEST, loss="mase", history=HISTORY, season=2)
    for table in ("table", "pairs", "coverage"):
        pd.testing.assert_frame_equal(pd.DataFrame(found[table]), getattr(expected, table))
    assert (found["unit"], found["horizon"], len(found["by_series"])) == ("cutoff", 3, 8)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("\n", "\r\n"),
        ("unique_id", "A title\n\nunique_id"),
        ("\ns3,", "\n\nNA,"),
        ("\ns3,", "\n# a remark\ns3,"),
        ("\ns3,2024-03-2", "\n\ns3,2024-13-2"),
        (",1.5\n", "\n"),
        (",1.5\n", ",1.5,7\n"),
        (",1.5\n", ",n/a\n"),
        (",1.5\n", ",inf\n"),
        (",1.5\n", ",1.\x005\n"),
        (",2.5\n", ",2.5\nTotal,,,1,2,3,4,5,6,7,8\n"),
    ],
)
def test_a_large_file_is_read_or_refused_as_a_small_one(tmp_path, monkeypatch, capsys, old, new):
    table = BACKTEST.assign(Flat=[0.25] * 590 + [1.5] + [0.25] * 8 + [2.5])
    (tmp_path / "a.csv").write_bytes(table.to_csv(index=False).replace(old, new).encode())
    found = []
    for size in (2**24, 0):
        monkeypatch.setattr("tempgen_jax.data._long._LARGE", size)
        status, (out, err) = main(["rank", str(tmp_path / "a.csv"), "--json"]), capsys.readouterr()
        found.append((status, err if status else out))
    assert found[0] == found[1]


def test_the_targets_tell_the_order_of_the_cutoffs_day_and_month(run, tmp_path):
    table = dated(backtest(2, 4, 1, 15)[0], start="2023-12-13")
    table.to_csv(tmp_path / "a.csv", date_format="%d/%m/%Y")
    found = run("rank", tmp_path / "a.csv")
    assert found["steps_needed"] == 45 and found["pairs"][0]["p"] is None


def test_midnight_cutoffs_keep_their_time_zone(run, tmp_path):
    pytest.importorskip("pyarrow")
    table = backtest(2, 9, 24, 24)[0]
    dated(table, "h", pd.Timestamp("2024-01-01 05:00", tz="Asia/Tokyo")).to_parquet(tmp_path / "a")
    assert run("rank", tmp_path / "a")["horizon"] == 1


@pytest.mark.parametrize("flags", ["", "--id unique_id"])
@pytest.mark.parametrize("whole", [False, True])
def test_a_panel_is_reduced_to_its_dates(run, tmp_path, flags, whole):
    table = backtest(3, 400, 1, 1)[0].drop(columns="cutoff")
    (table if whole else dated(table)).to_csv(tmp_path / "panel.csv")
    found = run("rank", tmp_path / "panel.csv", *flags.split())
    pd.testing.assert_frame_equal(pd.DataFrame(found["pairs"]), tg.rank(table).pairs)
    flags += " --column Last --horizon 1 --cap 4"
    found = run("monitor", tmp_path / "panel.csv", *flags.split())
    assert (found["unit"], found["steps"], found["count"]) == ("time", 400, 1200)


def test_monitor_averages_a_date_and_takes_its_horizon_from_cutoffs(run, tmp_path):
    BACKTEST.to_csv(tmp_path / "backtest.csv")
    found = run("monitor", tmp_path / "backtest.csv", "--column", "Last", "--cap", 9)
    assert found["upper"] == pytest.approx(tg.monitor(BACKTEST, column="Last", cap=9).upper[-1])
    TABLE[["a"]].set_axis(TABLE.index[:30].repeat(20)).to_csv(tmp_path / "daily.csv")
    flags = tmp_path / "daily.csv", "--horizon", 1
    assert run("monitor", *flags)["steps"] == 30
    assert "no times" in run("monitor", *flags, "--read", "time=false")["statement"]


@pytest.mark.parametrize("table", [TABLE, TABLE[["a", "b"]], BACKTEST])
def test_an_empty_column_is_named(run, tmp_path, table):
    table.assign(failed=np.nan).to_csv(tmp_path / "a.csv")
    [warning] = run("rank", tmp_path / "a.csv")["warnings"]
    assert warning["figures"] == {"columns": ["failed"]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([BACKTEST, BACKTEST[:1]]), "1 duplicate row"),
        (BACKTEST.rename(columns={"ds": "cutoff", "cutoff": "ds"}), "after its target"),
        (BACKTEST.assign(ds=BACKTEST["ds"].astype(str).mask(BACKTEST.index == 9, "?!")), "Line 11"),
        (BACKTEST.assign(y=BACKTEST["y"].mask(BACKTEST.index == 9, -9999)), "missing=[-9999]"),
    ],
)
@pytest.mark.parametrize("command", ["rank", "monitor --column Last --cap 9"])
def test_a_bad_backtest_gets_one_error(tmp_path, capsys, table, message, command):
    table.to_csv(tmp_path / "bad.csv", index=False)
    name, *flags = command.split()
    assert main([name, str(tmp_path / "bad.csv"), *flags]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.slow
def test_neither_command_imports_jax(file, tmp_path):
    commands = [["rank", file], ["monitor", file, "--losses", "--column", "a", "--horizon", "1"]]
    commands[1] += ["--plot", f"{tmp_path}/a.svg"]
    code = f"import sys, tempgen_jax.cli as cli; assert not any(map(cli.main, {commands}))\n"
    subprocess.run([sys.executable, "-c", f"{code}assert 'jax' not in sys.modules"], check=True)
