import re
from pathlib import Path

import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.studies._framework.study import MAIN, Request
from tempgen_jax.studies._grid import design

SOURCE = '[source]\nprocess = "AR1"\n'
OVER = "[over]\nn = 600\n"


@pytest.mark.slow
def test_the_example_in_the_docs_runs(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "studies.md").read_text()
    (tmp_path / "grid.toml").write_text(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0])
    outcome = tg.studies.run(tmp_path / "grid.toml", out=tmp_path / "out")
    assert outcome.title == "Does depth help on AR(1)?"
    assert len(outcome.table) == 2 * 2 * 3
    assert (outcome.table["test_loss"] < outcome.table["mean_loss"]).all()
    assert tg.studies.rebuild(tmp_path / "out" / "store").summary.startswith("Trials: 12. Cells: 4")


def test_a_file_is_relative_to_the_grid_and_models_have_labels(tmp_path):
    values = np.random.default_rng(0).normal(size=3000)
    np.savetxt(tmp_path / "data.csv", values, header="level", comments="")
    (tmp_path / "grid.toml").write_text(
        '[source]\nfile = "data.csv"\ncolumn = "level"\nstride = 2\n'
        '[[over]]\nn = 300\n[over.model.small]\nname = "linear"\nlags = 3\n[[over]]\nn = 400\n',
        encoding="utf-8-sig",
    )
    sweep = design.from_file(tmp_path / "grid.toml").design(Request("quick")).sweeps[MAIN]
    assert np.asarray(sweep.source)[:, 0] == pytest.approx(values[::2])
    assert sweep.over == [{"n": 300, "model": {"small": tg.Linear(lags=3)}}, {"n": 400}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds = ", "not valid TOML"),
        ("seed = 3\n" + SOURCE + OVER, "Did you mean 'seeds'"),
        ('seeds = "many"\n' + SOURCE + OVER, "seeds"),
        (SOURCE, r"no \[over\]"),
        (OVER, "either process"),
        ('source = "AR1"\n' + OVER, "must be a table"),
        ('[source]\nprocess = "TCN"\n' + OVER, "Unknown process"),
        ('[source]\nprocess = "Posterior"\n' + OVER, "Unknown process"),
        ("[source]\nfile = 3\n" + OVER, "path in quotes"),
        ('[source]\nfile = "a.csv"\ncolum = "x"\n' + OVER, "colum"),
        ('[source]\nfile = "a.csv"\npath = "x"\n' + OVER, "'path'"),
        (SOURCE + "rho = 1.0\n" + OVER, "rho"),
        (SOURCE + OVER + "[model]\ndept = 2\n", "Did you mean 'depth'"),
        (SOURCE + OVER + "[model]\ndepth = [2, 4]\n", "depth"),
        (SOURCE + OVER + "[training]\nlr = 0.1\n", r"'lr' in \[training\]"),
        (SOURCE + OVER + "rhoo = [0.1]\n", "rhoo"),
        (SOURCE + OVER + "rho = []\n", "rho"),
        (SOURCE + OVER + 'model = ["TCN"]\n', "must be a table"),
        pytest.param("#" * (1 << 20) + "\n", "at most 1 MiB", id="huge"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, text, message):
    (tmp_path / "grid.toml").write_text(text)
    with pytest.raises(tg.SettingsError, match=message):
        tg.studies.run(tmp_path / "grid.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_grid_offers_the_processes_and_nothing_else(tmp_path):
    (tmp_path / "grid.toml").write_text('[source]\nprocess = "?"\n' + OVER)
    with pytest.raises(tg.SettingsError) as refusal:
        tg.studies.plan(tmp_path / "grid.toml")
    named = set(re.findall(r"\w+", str(refusal.value).partition("'?'")[2])) & set(tg.__all__)
    assert named == {"AR", "AR1", "MarkovChain", "StableGLM"}
