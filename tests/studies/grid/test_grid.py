import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.studies._framework.study import MAIN, Request
from tempgen_jax.studies._grid import design

SOURCE = '[source]\nprocess = "AR1"\n'
OVER = "[over]\nn = 600\n"


@pytest.mark.slow
def test_the_example_in_the_docs_runs(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "how-to" / "study.md").read_text()
    (tmp_path / "grid.toml").write_text(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0])
    outcome = tg.studies.run(tmp_path / "grid.toml", out=tmp_path / "out")
    assert outcome.title == "Does depth help on AR(1)?"
    assert len(outcome.table) == 2 * 2 * 3
    assert (outcome.table["test_loss"] < outcome.table["mean_loss"]).all()
    bare = tg.studies.rebuild(tmp_path / "out" / "store")
    assert bare.title == "Which setting predicts best?" and bare.summary == outcome.summary
    assert bare.notes[0].startswith("Trials: 12. Cells: 4")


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
        ('measures = ["distanse"]\n' + SOURCE + OVER, "Did you mean 'distance'"),
        ('metrics = ["maee"]\n' + SOURCE + OVER, "Did you mean 'mae'"),
        (SOURCE + OVER + '[training]\nhorizon = "1-24"\n', '"1 to 24"'),
        (SOURCE + OVER + 'horizon = ["9 to 2"]\n', '"1 to 24"'),
        (SOURCE + OVER + '[training]\noptimizer = "adamww"\n', "Did you mean 'adamw'"),
        (SOURCE + OVER + '[model]\nname = "PerChannel"\n', "needs a value for model"),
        (SOURCE + OVER + '[model]\nname = "PerChannel"\nmodel = "TCN"\n', "model.model must be"),
        (SOURCE + OVER + '[model]\nname = "PerChannel"\nmodel.dept = 1\n', "Did you mean 'depth'"),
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
    assert named == {"AR", "AR1", "GARCH", "MarkovChain", "StableGLM", "Switching"}


def designed(tmp_path, text):
    (tmp_path / "grid.toml").write_text(text)
    return design.from_file(tmp_path / "grid.toml").design(Request("quick")).sweeps[MAIN]


@pytest.mark.parametrize(
    ("written", "cells"),
    [
        ('"1 to 3"', [1, 2, 3]),
        ('["1 to 3"]', [range(1, 4)]),
        ('[4, [1, 5], "2 to 9"]', [4, [1, 5], range(2, 10)]),
    ],
)
def test_leads_as_a_setting_and_as_an_axis(tmp_path, written, cells):
    text = f'{SOURCE}[training]\nhorizon = "1 to 96"\n{OVER}horizon = {written}\n'
    sweep = designed(tmp_path, text)
    assert sweep.training.horizon == range(1, 97)
    assert list(sweep.over[0]["horizon"]) == cells


def recording(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 2))
    frame = pd.DataFrame({"$a^$": x[:, 0].cumsum(), "b": x[:, 1], "up": (x[:, 1] > 0) * 1})
    frame.to_csv(tmp_path / "data.csv", index=False)


@pytest.mark.slow
def test_the_forecasting_example_rebuilds_from_its_record_alone(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "how-to" / "study.md").read_text()
    text = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    smaller = {"sensor": "data", '"level"': '["$a^$", "b"]', "context": "steps = 8\ncontext"}
    for old, new in smaller.items():
        text = text.replace(old, new)
    recording(tmp_path)
    (tmp_path / "grid.toml").write_text(text)
    outcome = tg.studies.run(tmp_path / "grid.toml", out=tmp_path / "out")
    (poor,) = outcome.warnings
    assert poor.figures["test_loss"] > poor.figures["rival_loss"]
    means = outcome.table.groupby(["model", "learning_rate"]).mean(numeric_only=True)
    chosen = means.loc[means["validation_loss"].idxmin()]
    assert f"Its test loss in this test period is {chosen['test_loss']:.3g}" in outcome.summary
    assert f"Its test MAE is {chosen['test_mae']:.3g}" in outcome.notes[1]
    figures = json.loads((tmp_path / "out" / "findings.json").read_text())["figures"]
    assert {"test_mae", "learning_curves", "error_by_lead", "error_by_channel"} <= set(figures)

    before = outcome.report.read_text()
    shutil.rmtree(tmp_path / "out" / "store")
    (tmp_path / "data.csv").unlink()
    assert tg.studies.rebuild(tmp_path / "out").report.read_text() == before


@pytest.mark.slow
def test_a_grid_on_labels_needs_no_axes(tmp_path):
    recording(tmp_path)
    (tmp_path / "grid.toml").write_text(
        'measures = { moved = "distance" }\n'
        'seeds = 1\nmetrics = ["accuracy"]\nmodel = { name = "Linear", lags = 1 }\n'
        'source = { file = "data.csv", target = "up", exclude = ["up", "$a^$"], labels = true }\n'
        '[training]\nloss = "cross_entropy"\nhorizon = 0\nlearning_rate = 0.3\nchecks = 3\n'
    )
    outcome = tg.studies.run(tmp_path / "grid.toml", out=tmp_path / "out")
    assert outcome.table["test_accuracy"].item() > 0.9 and not outcome.warnings
    assert "last value" not in outcome.summary
    assert (outcome.table["moved"].item() > 0) == (outcome.table["kept_step"].item() > 0)
    assert (tmp_path / "out" / "figures" / "learning_curves.png").exists()


def test_none_is_written_as_text_where_a_setting_may_be_none(tmp_path):
    (tmp_path / "grid.toml").write_text(
        f'{SOURCE}[training]\nvalidation_size = "none"\n'
        f'{OVER}clip_norm = ["none", 1.0]\narm = "none"'
    )
    sweep = design.from_file(tmp_path / "grid.toml").design(Request("quick")).sweeps[MAIN]
    assert sweep.training == tg.Training(validation_size=None)
    assert sweep.over == [{"n": 600, "clip_norm": [None, 1.0], "arm": "none"}]


def test_a_grid_builds_a_hybrid_and_its_axes_reach_both_parts(tmp_path):
    (tmp_path / "grid.toml").write_text(
        f'{SOURCE}{OVER}penalty = [1, 9]\ndepth = [1, 2]\n[model]\nname = "Hybrid"\n'
        '[model.linear]\nname = "Ridge"\nlags = 24\ncentre = true\n[model.network]\nwidth = 4\n'
    )
    sweep = design.from_file(tmp_path / "grid.toml").design(Request("quick")).sweeps[MAIN]
    assert sweep.model == tg.Hybrid(tg.Ridge(24, centre=True), tg.TCN(width=4))
    assert tg.plan(**vars(sweep)).trials == 2 * 2 * 3
