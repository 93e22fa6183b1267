import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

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
        ("", TABLE),
        ("--column b A", TABLE[["b", "a"]]),
        ("--actual Y", TABLE[["a", "b"]].sub(TABLE["y"], axis=0) ** 2),
        ("--actual y --loss absolute --column b", (TABLE["b"] - TABLE["y"]).abs().rename("b")),
    ],
)
def test_rank_takes_losses_or_forecasts(run, file, flags, losses):
    found, expected = run("rank", file, *flags.split(), "--horizon", 40), tg.rank(losses, 40)
    pd.testing.assert_frame_equal(pd.DataFrame(found["table"]), expected.table)
    assert [pair["p"] for pair in found["pairs"]] == pytest.approx(expected.pairs["p"].tolist())


def test_rank_says_each_warning_once(tmp_path, capsys):
    TABLE.drop(TABLE.index[50]).to_csv(tmp_path / "holed.csv")
    assert main(["rank", str(tmp_path / "holed.csv")]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("y has the lowest loss") and "Approximate" in out
    assert (out + err).count("1 of 600 steps lack a loss") == 1


def test_rank_on_the_nord_pool_forecasts(run, real_data):
    flags = ["--actual", "Real price", "--loss", "absolute", "--horizon", 24, "--column"]
    path = real_data / "forecasts/nord_pool.csv"
    [pair] = run("rank", path, *flags, "LEAR Ensemble", "DNN Ensemble")["pairs"]
    assert (round(pair["difference"], 5), round(pair["p"], 4)) == (0.07078, 0.0637)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", {}),
        ("--versus b --cap 0.5 --horizon 2", {"versus": TABLE["b"], "cap": 0.5, "horizon": 2}),
        ("--limits -1 2 --sides 1 --delta 0.1", {"limits": (-1, 2), "sides": 1, "delta": 0.1}),
    ],
)
def test_monitor_gives_the_last_interval(run, file, flags, settings):
    found = run("monitor", file, "--column", "a", *flags.split())
    seen = tg.monitor(TABLE["a"], **settings)
    assert [found["lower"], found["upper"]] == pytest.approx([seen.lower[-1], seen.upper[-1]])
    assert found["verdict"] == seen.verdict and "nothing of later steps" in found["statement"]


def test_monitor_draws(run, file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = run("monitor", file, "--column", "a", "--actual", "y", "--plot")["plot"]
    assert (tmp_path / path).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rank --loss absolute", "--actual NAME"),
        ("rank --actual y --loss huber", "Unknown loss"),
        ("rank --actual y --column y", "holds the targets"),
        ("rank --column a c", "no column 'c'"),
        ("rank --horizon 100", "at least 800 steps"),
        ("monitor", "--column"),
        ("monitor --versus a", "--versus needs --column"),
        ("monitor --column a --versus a", "'a'"),
        ("monitor --column b --limits 0 0.5", "must lie in [0, 0.5]"),
        ("monitor --column b --limits 0 1 --cap 1", "not both"),
        ("monitor --column b --plot x.txt", "--plot takes"),
    ],
)
def test_mistakes(file, command, message, capsys):
    name, *flags = command.split()
    assert main([name, file, *flags]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.slow
def test_neither_command_imports_jax(file, tmp_path):
    commands = [["rank", file], ["monitor", file, "--column", "a", "--plot", f"{tmp_path}/a.svg"]]
    code = f"import sys, tempgen_jax.cli as cli; assert not any(map(cli.main, {commands}))\n"
    subprocess.run([sys.executable, "-c", f"{code}assert 'jax' not in sys.modules"], check=True)
