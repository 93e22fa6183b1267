import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tempgen_jax.cli import main
from tempgen_jax.cli._commands.inspect import _facts
from tempgen_jax.data import Series

NOISE = np.random.default_rng(0).normal(size=20_000)
STEADY = 10 + lfilter([1], [1, -0.5], NOISE)


@pytest.fixture
def inspect(tmp_path, capsys):
    def run(values, *options, name="level"):
        path = tmp_path / "data.csv"
        pd.DataFrame({name: values}).to_csv(path, index=False, na_rep="NA")
        status = main(["inspect", str(path), "--column", name, *options])
        return status, *capsys.readouterr()

    return run


def test_json_counts_all_rows_and_missing_runs(inspect):
    values = STEADY.copy()
    values[:3] = values[100:110] = values[-1] = np.nan
    status, out, _ = inspect(values, "--json")
    facts = json.loads(out, parse_constant=pytest.fail)
    assert (status, facts["n"], facts["n_missing"]) == (0, 20_000, 14)
    assert (facts["missing_runs"], facts["longest_missing_run"]) == (3, 10)
    assert facts["mean"] == pytest.approx(np.nanmean(values))
    assert facts["n_eff"] == pytest.approx(20_000 / 3, rel=0.1)
    assert facts["reliable"] is True


def test_json_is_strict_for_a_degenerate_series(inspect):
    facts = json.loads(inspect([0, 1, 3, 2, 5], "--json")[1], parse_constant=pytest.fail)
    assert facts["reliable"] is False
    assert facts["warnings"][0]["code"] == "short"


def test_one_screen_gives_the_reason_and_the_remedy(inspect):
    status, out, _ = inspect(NOISE.cumsum())
    assert status == 0
    assert len(out.splitlines()) <= 24
    for words in "20,000 rows", "95% interval", "unreliable", "random walk", "Take differences":
        assert words in " ".join(out.split())


@pytest.mark.parametrize("name", ["[bold]x[/red]", "=1+1", "<script>"])
def test_a_name_stays_text(inspect, name):
    assert name in inspect(STEADY[:500], name=name)[1]


def test_control_characters_do_not_reach_the_terminal(inspect):
    out = inspect(STEADY[:500], name="a\x1b[2Jb")[1]
    assert "\x1b" not in out
    assert r"a\x1b[2Jb" in out


def test_a_constant_column_is_refused_by_name(inspect):
    status, out, err = inspect(np.ones(1000))
    assert (status, out) == (2, "")
    assert "'level' is constant" in err


@pytest.mark.slow
def test_inspect_loads_no_jax(tmp_path):
    path = tmp_path / "data.csv"
    pd.DataFrame({"level": STEADY}).to_csv(path, index=False)
    script = (
        "import sys; from tempgen_jax.cli import main; assert 'numpy' not in sys.modules;"
        "assert main(['inspect', sys.argv[1]]) == 0; assert 'matplotlib' not in sys.modules;"
        "assert main(['inspect', sys.argv[1], '--plot']) == 0; assert 'jax' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", script, path], cwd=tmp_path, check=True, capture_output=True
    )


def test_air_quality(real_data, capsys):
    main(["inspect", str(real_data / "csv/beijing_pm25.csv"), "--column", "pm2.5", "--json"])
    facts = json.loads(capsys.readouterr().out)
    assert (facts["n"], facts["n_missing"]) == (43_824, 2_067)
    assert (facts["missing_runs"], facts["longest_missing_run"]) == (214, 155)
    assert facts["mean"] == pytest.approx(98.6132, abs=1e-4)
    assert 750 < facts["n_eff"] < 950
    assert facts["reliable"]


def test_an_ecg_lead_is_called_a_cycle(real_data, capsys):
    assert main(["inspect", str(real_data / "wfdb/100"), "--column", "MLII"]) == 0
    out = " ".join(capsys.readouterr().out.split())
    for words in "Column MLII", "650,000 rows at 360 Hz", "cycle", "lag 287":
        assert words in out


def test_an_ambiguous_file_can_be_settled_from_the_command_line(tmp_path, capsys):
    path = tmp_path / "dates.csv"
    path.write_text("date,x\n" + "".join(f"{day:02}/01/2020,{day % 5}\n" for day in range(1, 13)))
    assert main(["inspect", str(path)]) == 2
    assert "--read KEY=VALUE" in capsys.readouterr().err
    assert main(["inspect", str(path), "--read", "dayfirst=true", "--read", "sep=,", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["n"] == 12


def test_a_sheet_named_like_a_number_keeps_its_spelling(tmp_path, capsys):
    pytest.importorskip("openpyxl")
    path = tmp_path / "months.xlsx"
    with pd.ExcelWriter(path) as book:
        for name, values in ("2024.1", [3, 1, 2]), ("2024.10", [30, 10, 20]):
            pd.DataFrame({"level": values}).to_excel(book, sheet_name=name, index=False)
    assert main(["inspect", str(path), "--read", "sheet=2024.10", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean"] == pytest.approx(20)


def follow_advice(capsys, *command):
    """The options offered, each having been shown to give the promised figure."""
    main(["inspect", *command, "--json"])
    remedies = json.loads(capsys.readouterr().out)["remedies"]
    for remedy in remedies:
        assert main(["inspect", *command, *remedy["options"].split(), "--json"]) == 0
        after = json.loads(capsys.readouterr().out)
        assert after["reliable"]
        assert after["n_eff"] == pytest.approx(remedy["n_eff"])
    return [remedy["options"] for remedy in remedies]


ROWS = np.arange(NOISE.size)
DAILY = STEADY + 3 * np.sin(2 * np.pi * ROWS / 24)


@pytest.mark.parametrize(
    ("values", "options", "advice"),
    [
        (STEADY, [], []),
        (NOISE.cumsum(), [], ["--preprocess difference"]),
        (DAILY, [], ["--preprocess seasonal:24"]),
        (DAILY, ["--read", "stride=2"], ["--preprocess seasonal:24"]),
        (np.where(ROWS % 4, np.nan, NOISE), [], ["--read stride=4"]),
    ],
)
def test_following_the_advice_works(tmp_path, capsys, values, options, advice):
    path = tmp_path / "data.csv"
    pd.DataFrame({"level": values}).to_csv(path, index=False, na_rep="NA")
    assert follow_advice(capsys, str(path), *options)[:1] == advice


def test_advice_on_real_recordings_works(real_data, capsys):
    ecg = follow_advice(capsys, str(real_data / "wfdb/100"), "--column", "MLII")
    assert ecg == ["--read stride=287"]
    rates = follow_advice(capsys, str(real_data / "csv/fred_DGS10_dot.csv"))
    assert rates == ["--preprocess difference"]


def test_two_reasons_fit_on_one_screen(real_data, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    main(["inspect", str(real_data / "wfdb/100"), "--column", "V5"])
    assert len(capsys.readouterr().out.splitlines()) < 24


def test_several_signals_are_named(tmp_path, capsys):
    path = tmp_path / "data.csv"
    pd.DataFrame({"flow": NOISE, "level": STEADY}).to_csv(path, index=False)
    assert main(["inspect", str(path)]) == 2
    assert "'flow', 'level'" in capsys.readouterr().err


def test_a_bare_plot_picks_a_new_name(inspect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "data_x.png", "data_x_2.png":
        assert name in inspect(STEADY[:500], "--plot", name="$x^$")[1]
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_a_plot_never_replaces_the_data(inspect, tmp_path):
    status, _, err = inspect(STEADY[:500], "--plot", str(tmp_path / "data.csv"))
    assert (status, len(pd.read_csv(tmp_path / "data.csv"))) == (2, 500)
    assert ".png, .svg or .pdf" in err


def test_a_plot_that_cannot_be_written_is_one_message(inspect, tmp_path):
    status, _, err = inspect(STEADY[:500], "--plot", str(tmp_path / "absent" / "plot.svg"))
    assert status == 2
    assert "Cannot write" in err


def test_clustered_sizes_get_a_figure_of_their_own(inspect):
    values = NOISE * (1 + 2 * ((np.random.default_rng(1).random(NOISE.size) < 0.01).cumsum() % 2))
    facts = json.loads(inspect(values, "--json")[1], parse_constant=pytest.fail)
    low, high = facts["distance_interval"]
    assert low < facts["distance_n_eff"] < high < facts["n_eff"] / 10
    assert (facts["distance_reliable"], facts["distance_warnings"]) == (True, [])
    out = " ".join(inspect(values)[1].split())
    for words in "for the mean of the values", "for losses and variances: reliable", "clusters":
        assert words in out
    assert f"N_eff {facts['distance_n_eff']:,.0f} (" in out
    assert "clusters" not in inspect(STEADY)[1]
    growing = " ".join(inspect(NOISE * np.linspace(1, 2, NOISE.size))[1].split())
    assert "unreliable. The distance from the mean does not settle" in growing


def test_nothing_is_missing_between_records():
    facts = _facts(Series(STEADY[:6000].reshape(50, 120, 1)))
    assert (facts["n"], facts["n_missing"], facts["missing_runs"]) == (6000, 0, 0)


def test_records_are_counted_and_nothing_is_missing_between_them(tmp_path, capsys):
    values = STEADY[:600].reshape(3, 200).copy()
    values[0, -1] = values[1, 0] = np.nan
    index = pd.MultiIndex.from_product([list("abc"), range(200)], names=["shop", "time"])
    pd.Series(values.ravel(), index, name="level").to_csv(path := tmp_path / "shops.csv")
    assert main(["inspect", str(path), "--id", "shop", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert [facts[key] for key in ("n", "records", "n_missing", "missing_runs")] == [600, 3, 2, 2]
    assert main(["inspect", str(path), "--id", "shop", "--plot", str(tmp_path / "a.png")]) == 0
    assert "600 rows in 3 records, side by side" in capsys.readouterr().out


def test_the_season_is_the_clocks_day(tmp_path, capsys):
    values = lfilter([1], [1, -0.9], NOISE[:5760]) + 5 * np.sin(2 * np.pi * ROWS[:5760] / 96)
    times = pd.date_range("2025-01-01", periods=5760, freq="15min", name="time")
    pd.Series(values, times, name="load").to_csv(path := tmp_path / "load.csv")
    assert main(["inspect", str(path)]) == 0
    out = " ".join(capsys.readouterr().out.split())
    for words in "a season of 96 (a day)", "about every 96 rows", "--preprocess seasonal:96":
        assert words in out
