"""What the release wrote still opens, extends and rebuilds its report."""

import dataclasses
import json
import re
import shutil
from pathlib import Path

import chex
import jax
import numpy as np
import pandas as pd
import pytest
from released import own_modules
from report_tools import assert_readable

import tempgen_jax as tg
from tempgen_jax.cli import main
from tempgen_jax.studies._forecast import findings as forecast
from tempgen_jax.studies._framework import archive
from tempgen_jax.studies._papers.fair import design as fair
from tempgen_jax.sweeps import checked_json

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL_FAIR = {"depths": (1,), "n_eff": 200, "epochs": 2, "width": 4, "test_size": 999}
SMALL_FAIR |= {"seeds": 3, "ar2_seeds": 3}


@pytest.fixture
def folder(name, tmp_path):
    """A copy of the fixture `name`, without what a report writes."""
    written = shutil.ignore_patterns("results.csv", "findings.json")
    return shutil.copytree(FIXTURES / name, tmp_path / name, ignore=written)


def saved_table(name):
    path = FIXTURES / (f"{name}.csv" if name in own_modules.MODELS else f"{name}/results.csv")
    return pd.read_csv(path)


def upgraded(name):
    """The arguments that wrote a fixture, after the changelog's upgrade steps."""
    source, model, training, over = own_modules.arguments(name)
    if hasattr(model, "inner"):
        model = model.clone(inner=model.inner.clone(weight_init="he"))
    return source, model, dataclasses.replace(training, validation_size=None, keep="last"), over


def assert_holds(table, saved):
    """Every column of `saved` is there, with the same values. An empty text reads back as NaN."""
    table = table[saved.columns].replace("", np.nan).reset_index(drop=True)
    pd.testing.assert_frame_equal(table, saved, check_dtype=False, rtol=1e-12)


def assert_only_added(name, folder, table, count):
    """`table` holds the saved trials as they were, and only `count` others were trained."""
    # A study measures this column again on every run, so its rounding depends on JAX's version.
    saved = saved_table(name).drop(columns="n_eff_achieved", errors="ignore")
    assert_holds(table[table["trial"].isin(saved["trial"])], saved)
    for shard in (FIXTURES / name).rglob("*.npz"):
        (folder / shard.relative_to(FIXTURES / name)).unlink()
    stores = [manifest.parent for manifest in folder.rglob("manifest.json")]
    trained = {trial for store in stores for trial in tg.load(store).table["trial"]}
    assert trained == set(table["trial"]) - set(saved["trial"])
    assert len(trained) == count


@pytest.mark.slow
@pytest.mark.parametrize("name", own_modules.MODELS)
def test_a_store_of_a_users_module_opens_whole_and_is_recognised(name, folder):
    loaded, x = tg.load(folder), np.zeros((8, 1), np.float32)
    assert_holds(loaded.table, saved_table(name))
    shapes = jax.eval_shape(own_modules.MODELS[name].init, jax.random.key(0), x)
    for row in loaded.table.itertuples():
        assert jax.tree.map(np.shape, loaded.weights(row)) == jax.tree.map(np.shape, shapes)
    assert tg.plan(*upgraded(name), seeds=3, store=folder).remaining == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", own_modules.MODELS)
def test_a_store_of_a_users_module_extends(name, folder):
    arguments, loaded = upgraded(name), tg.load(folder)
    # Old and new trials are pooled, so a seed must still mean the same trial.
    fresh = tg.sweep(*arguments, seeds=2)
    # Outside that store, code has another name. A note may be reworded.
    shared = loaded.table.columns.drop(["trial", "bound_note"])
    pd.testing.assert_frame_equal(fresh.table[shared], loaded.table[shared], atol=1e-3, rtol=1e-3)
    for row in loaded.table.index:
        chex.assert_trees_all_close(fresh.weights(row), loaded.weights(row), atol=1e-3)
    assert_only_added(name, folder, tg.sweep(*arguments, seeds=3, store=folder).table, 2)


@pytest.mark.parametrize("name", ["run_grid", "run_fair"])
def test_a_run_opens_as_a_store(name, folder):
    loaded = tg.load(folder)
    saved = saved_table(name).query("part == 'main'") if name == "run_fair" else saved_table(name)
    shared = saved.columns.intersection(loaded.table.columns)
    assert saved.drop(columns=[*shared, "part"], errors="ignore").isna().all(axis=None)
    assert_holds(loaded.table, saved[shared])
    for trial in saved["trial"]:
        assert np.isfinite(loaded.weights(trial)["params"]["readout"]["kernel"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run_grid"])
def test_a_run_of_a_grid_extends(name, folder, tmp_path):
    grid = tmp_path / "grid.toml"
    text = (FIXTURES / f"{name}.toml").read_text().replace("seeds = 2", "seeds = 3")
    grid.write_text(text)
    with pytest.raises(tg.StoreError, match="another --out") as refusal:
        tg.studies.run(grid, out=folder)
    # Do what it says.
    for keys, table in re.findall(r"[:;] (\w+ = [^;]*?) under \[(\w+)\]", str(refusal.value)):
        text = text.replace(f"{table} = {{", f"{table} = {{ {keys},")
    assert 'validation_size = "none"' in text
    grid.write_text(text)
    assert_only_added(name, folder, tg.studies.run(grid, out=folder).table, 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run_fair"])
def test_a_run_of_a_study_extends(name, folder, monkeypatch):
    larger = dataclasses.replace(fair.PRESETS["quick"], **SMALL_FAIR | {"seeds": 4})
    monkeypatch.setitem(fair.PRESETS, "quick", larger)
    assert_only_added(name, folder, tg.studies.run("fair", out=folder, recipe="plain").table, 7)


def measured(folder):
    """The value behind each claim, whose words and verdict may be corrected."""
    findings = json.loads((folder / "findings.json").read_text("utf-8"))["findings"]
    return {each["claim"]: each["ours"]["value"] for each in findings}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run_grid", "run_fair", "run_blocking", *own_modules.MODELS])
def test_the_command_line_rebuilds_the_report(name, folder, capsys):
    assert main(["report", str(folder)]) == 0
    assert str(folder / "report.html") in capsys.readouterr().out
    assert "data:image/" in (folder / "report.html").read_text("utf-8")
    assert_holds(pd.read_csv(folder / "results.csv"), saved_table(name))
    if name not in own_modules.MODELS:
        rebuilt = list(measured(folder).values())
        for claim, value in measured(FIXTURES / name).items():
            assert pytest.approx(value) in rebuilt, claim


def codes(outcome):
    return [one.code.name for one in outcome.warnings]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run_forecast_store"])
def test_an_older_record_gets_its_verdict_from_its_store(name, folder):
    before = (folder / "record.json").read_bytes()
    outcome = tg.studies.rebuild(folder)
    ranking = tg.load(folder).best(over=["penalty", "learning_rate"]).rank()
    assert list(ranking.table.query("may_be_best")["model"]) == ["ridge"]
    assert outcome.summary.startswith("Ridge regression forecasts best")  # its record was undecided
    assert "cover seeds and time" in outcome.notes[-1] and "SEEDS_ONLY" not in codes(outcome)
    pairs = (folder / "tables" / "differences-on-the-test-period.tex").read_text()
    shown = re.search(r"last season against ridge & ([\d.]+) \(([\d.]+)", pairs)
    pair = ranking.pairs.query("first == 'last season' and second == 'ridge'").iloc[0]
    assert list(map(float, shown.groups())) == pytest.approx(
        [pair["ratio"], pair["ratio_low"]], abs=0.01
    )
    assert (folder / "record.json").read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run_compare_store"])
def test_an_older_comparison_keeps_its_verdict_only_with_its_store(name, folder):
    outcome = tg.studies.rebuild(folder)
    assert "a has a larger test loss than b at equal N" in outcome.summary
    skills = [one.ours for one in outcome.findings if one.control]
    assert skills and all(np.isnan(one.low) for one in skills) and "NO_INTERVAL" in codes(outcome)
    shutil.rmtree(folder / "store")
    outcome = tg.studies.rebuild(folder)
    assert "no verdict" in outcome.summary and "store is missing" in outcome.warnings[0]
    assert {one.direction for one in outcome.findings} == {"inconclusive"}
    assert list(measured(folder).values()) == pytest.approx([*measured(FIXTURES / name).values()])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run_forecast"])
def test_an_older_record_alone_gives_no_verdict_and_says_why(name, folder):
    outcome = tg.studies.rebuild(folder)
    assert "there is no verdict" in outcome.summary and "ridge regression leads" in outcome.summary
    [why] = (one for one in outcome.warnings if one.code.name == "SEEDS_ONLY")
    assert "older format" in why and "store is missing" in why
    saved = json.loads((FIXTURES / name / "findings.json").read_text())
    drawn = {path.stem for path in folder.glob("figures/*.png")}
    assert drawn == {"ranking", *saved["figures"]} - {"differences"}
    assert_readable(forecast.analyse(archive.load(folder)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run_forecast_store"])
def test_an_older_run_on_a_panel_gives_no_verdict_even_with_its_store(name, folder):
    content = json.loads((folder / "record.json").read_text())
    checked_json.verify(content)
    content["settings"]["recording"] += " The records of 'store' are 'a' and 'b' (id=)."
    (folder / "record.json").write_text(checked_json.dumps(content))
    outcome = tg.studies.rebuild(folder)
    assert "there is no verdict" in outcome.summary
    assert any("which of its records share a time" in one for one in outcome.warnings)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run_format_3"])
def test_a_record_of_format_3_needs_no_store(name, folder):
    outcome = tg.studies.rebuild(folder)
    saved = json.loads((FIXTURES / name / "findings.json").read_text())
    assert saved["summary"].startswith(outcome.summary[:-1]) and "SEEDS_ONLY" not in codes(outcome)
    assert {path.stem for path in folder.glob("figures/*.png")} == set(saved["figures"])
    # The stored numbers still mean the same: they give the ranking that was made from the losses.
    record = archive.load(folder)
    table = tg.stats.over_time.with_cosines(record.tables["main"], record.details)
    chosen = table[table["trial"].isin(record.details["chosen"]["trial"])]
    found = tg.stats.over_time.rank(dict(list(chosen.groupby("model", sort=False))))
    numbers = ["ratio", "ratio_low", "ratio_high"]
    np.testing.assert_allclose(found.pairs[numbers], record.details["pairs"][numbers], rtol=1e-3)
