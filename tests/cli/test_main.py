import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import pytest
from sweep_tools import run_python

import tempgen_jax as tg
from tempgen_jax.cli import _running, main
from tempgen_jax.reporting import first_sentence

GRID = """
seeds = 2
source = {process = "AR1"}
model = {name = "Linear", lags = 2}
training = {steps = 1, test_size = 500}
over = {n = 100, rho = 0.0}
"""


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """A command run in this process must leave JAX's settings as other tests expect them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_running, "_cache_compiled_programs", lambda: None)
    monkeypatch.setattr(tg, "use_cpu_cores", lambda: None)
    (tmp_path / "grid.toml").write_text(GRID)


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from tempgen_jax.cli import main; main(['--help']); main(['run', '--help']);"
        "print([m for m in ('jax', 'numpy', 'pandas', 'matplotlib') if m in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--dry-run" in done.stdout
    assert done.stdout.endswith("[]\n")


def test_studies_are_listed(capsys):
    assert main(["studies"]) == 0
    assert "\nfair " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rnu", "rnu"),
        ("run", "STUDY"),
        ("run fare", "Did you mean 'fair'"),
        ("run fair --fast", "--fast"),
        ("run fair --preset huge", "quick, paper"),
        ("run fair --data", "--data"),
        ("run fair --data a.csv b.csv", "one recording"),
        ("run fair --data a.csv", "a.csv"),
        ("run fair --column x", "--data"),
        ("run none.toml", "none.toml"),
        ("run grid.toml --preset paper", "ready-made"),
        ("run grid.toml --out grid.toml", "grid.toml"),
        ("run grid.toml --out grid.toml/inside", "grid.toml"),
        ("report nowhere", "nowhere"),
        ("report .", "store"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(command, message, capsys):
    assert main(command.split()) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith("error: ") and err.count("\n") == 1 and message in err


def test_a_dry_run_writes_nothing(tmp_path, capsys):
    assert main(["run", "fair", "--dry-run"]) == 0
    assert "trials" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["grid.toml"]


def test_an_interrupt_says_how_to_go_on(monkeypatch, capsys):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(tg, "sweep", interrupt)
    assert main(["run", "grid.toml"]) == 130
    assert "same command" in capsys.readouterr().err


@pytest.mark.slow
def test_a_second_run_compiles_nothing(tmp_path):
    code = """
        import collections, jax
        jax.config.update("jax_num_cpu_devices", 2)  # each has a runtime that must load the program
        import tempgen_jax as tg
        tg.use_cpu_cores = lambda: None
        from tempgen_jax.cli import main
        seen = collections.Counter()
        jax.monitoring.register_event_listener(lambda event, **_: seen.update([event]))
        jax.monitoring.register_event_duration_secs_listener(lambda e, _, **k: seen.update([e]))
        assert main(["run", "grid.toml", "--out", {out!r}]) == 0
        asked = seen["/jax/core/compile/backend_compile_duration"]
        print(asked, seen["/jax/compilation_cache/cache_hits"])
    """
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (
        [int(count) for count in run_python(code.format(out=out), **cache).split()[-2:]]
        for out in ("first", "second")
    )
    assert first[0] > first[1] == 0
    assert second[0] == second[1] < first[0]
    assert Path("first/results.csv").read_text() == Path("second/results.csv").read_text()


@pytest.mark.slow
def test_a_run_ends_with_what_it_found_and_where(tmp_path, capsys):
    done = subprocess.run(
        [sys.executable, "-m", "tempgen_jax", "run", "grid.toml"],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
        check=True,
    )
    report = Path("runs", "grid", "report.html")
    assert "test loss" in done.stdout
    assert done.stdout.endswith(f"Report: {report}\n")
    (warning,) = json.loads((tmp_path / "runs/grid/findings.json").read_text())["warnings"]
    warning = first_sentence(warning["message"])
    said = [line for line in done.stderr.splitlines() if " after 0:" not in line]  # progress
    assert said == [f"warning: {warning}"]

    (tmp_path / report).unlink()
    assert main(["report", "runs/grid"]) == 0
    assert capsys.readouterr().err == f"warning: {warning}\n"
    assert (tmp_path / report).exists()


@pytest.mark.parametrize(
    "error", [MemoryError(), jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: 9 GiB.\nBuffers:")]
)
def test_lack_of_memory_is_one_line(error, monkeypatch, capsys):
    monkeypatch.setattr(tg, "sweep", mock.Mock(side_effect=[error, RuntimeError("a bug")]))
    assert main(["run", "grid.toml"]) == 2
    assert capsys.readouterr().err.splitlines()[-1].startswith("error: Out of memory")
    with pytest.raises(RuntimeError, match="a bug"):
        main(["run", "grid.toml"])


@pytest.mark.parametrize(
    "text",
    [
        "a." * 60_000 + "a=1",
        "[" + """ "a" . 'b.c'.""" * 9_000 + "a]",
        "a=" + "{a=" * 2000 + "1" + "}" * 2000,
        "title=" + "[" * 17 + "]" * 17,
        "title=" + ("{" + "a." * 15 + "a=") * 100 + "1" + "}" * 100,
    ],
    ids=["key", "header", "tables", "arrays", "both"],
)
def test_a_grid_file_has_a_limit_on_nesting(text, capsys):
    Path("grid.toml").write_text(text)
    assert main(["run", "grid.toml"]) == 2
    assert "at most 16 deep" in capsys.readouterr().err


def test_errors_on_files_of_losses_name_the_option_that_helps(capsys):
    rows = [f"{i % 3},{i % 5},{i * i % 7},{'d' if i == 1100 else i % 2}" for i in range(1200)]
    Path("f.csv").write_text("\n".join(["y,a,b,round", *rows]))
    for command, words, cure in (
        ("rank f.csv --actual y", ["--column"], "--column a b"),
        (
            "monitor f.csv --column a --losses --horizon 1",
            ["column 'a'", "--cap", "--limits"],
            "--limits 0 4",
        ),
    ):
        assert main(command.split()) == 2
        error = capsys.readouterr().err
        assert all(word in error for word in words)
        assert main(f"{command} {cure}".split()) == 0
