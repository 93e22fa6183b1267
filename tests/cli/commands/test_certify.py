import json

import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.cli import main

LOSSES = np.random.default_rng(0).beta(0.5, 5, 4000).round(6)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "losses.csv"
    path.write_text("step,loss,zero\n" + "".join(f"{i},{x},0.25\n" for i, x in enumerate(LOSSES)))
    return ["certify", str(path), "--column", "loss", "--window", "15"]


@pytest.mark.parametrize(
    ("flags", "mixing"),
    [
        ("--rho 0.8", tg.AR1(rho=0.8)),
        ("--ar 1 -0.5", tg.AR([1, -0.5])),
        ("--exponential 2 0.3", tg.Mixing.exponential(scale=2, rate=0.3)),
        ("--polynomial 1 4", tg.Mixing.polynomial(power=4)),
        ("--independent", tg.Mixing.independent()),
    ],
)
def test_a_column_of_losses_and_an_assumption_are_enough(file, flags, mixing, capsys):
    assert main([*file, *flags.split(), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["value"] == pytest.approx(tg.certify(LOSSES, mixing=mixing, window=15).value)
    assert (found["mixing"], found["certified"]) == ("assumed", True)


def test_it_prints_the_trivial_risk_and_slower_mixing(file, capsys):
    assert main([*file, "--rho", "0.8", "--trivial-column", "zero"]) == 0
    out = capsys.readouterr().out
    assert "scores 0.25" in out and "2 times slower" in out and "5 times slower" in out


def test_estimated_mixing_is_never_called_a_certificate(file, capsys):
    assert main([*file, "--estimate-from", file[1], "--estimate-column", "loss"]) == 0
    out = capsys.readouterr().out
    assert "estimated" in out and "ertificate" not in out


@pytest.mark.parametrize("flags", ["", "--rho 0 --independent", "--rho 1", "--rho 0.99999"])
def test_a_mistake_is_one_message(file, flags, capsys):
    assert main([*file, *flags.split()]) == 2
    assert capsys.readouterr().err.count("error:") == 1


def test_plan(capsys):
    assert (
        main(["plan", "--width", "0.05", "--window", "15", "--rho", "0.8", "--risk", "0.09"]) == 0
    )
    needed = tg.points_needed(0.05, mixing=tg.AR1(rho=0.8), window=15, risk=0.09)
    assert capsys.readouterr().out.startswith(f"{needed:,} held-out")


def test_no_assumption_points_to_the_monitor(file, capsys):
    assert main(file[:2]) == 2 and "`tempgen monitor`" in capsys.readouterr().err
    assert main([*file[:2], "--rho", "0.8"]) == 2 and "--window" in capsys.readouterr().err


def test_a_refuted_assumption_comes_first(tmp_path, capsys):
    np.savetxt(path := tmp_path / "losses.csv", np.repeat(LOSSES[:200], 20))
    command = ["certify", str(path), "--rho", "0", "--window", "1"]
    assert main(command) == 3
    assert capsys.readouterr().out.startswith("No guarantee, since the data refute the assumed")
    assert main([*command, "--json"]) == 3
    found = json.loads(capsys.readouterr().out)
    assert found["certified"] is False and "worth at most" in found["refuted"]


def test_the_rows_of_one_time_count_once(tmp_path, capsys):
    rows = (f"{shop},{t},{x}\n" for shop in "abc" for t, x in enumerate(LOSSES[:500]))
    (path := tmp_path / "shops.csv").write_text("shop,time,loss\n" + "".join(rows))
    assert main(f"certify {path} --id shop --window 1 --independent --json".split()) == 0
    alone = tg.certify(LOSSES[:500], mixing=tg.Mixing.independent(), window=1)
    assert json.loads(capsys.readouterr().out)["value"] == pytest.approx(alone.value, abs=1e-3)


def test_a_rise_is_no_certificate(tmp_path, capsys):
    np.savetxt(path := tmp_path / "rise.csv", LOSSES / 2 + np.linspace(0, 0.05, len(LOSSES)))
    assert main(f"certify {path} --window 1 --rho 0.95 --json".split()) == 3
    assert "the losses rise" in json.loads(capsys.readouterr().out)["refuted"]
