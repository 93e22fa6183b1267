import dataclasses
import itertools
import json

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from report_tools import assert_readable
from trial_tools import steady

import tempgen_jax as tg
from tempgen_jax.studies._framework.recipes import LEARN, PLAIN
from tempgen_jax.studies._framework.recordings import overlap
from tempgen_jax.studies._framework.study import MAIN, Archive, Request
from tempgen_jax.studies._papers.fair import design, recording_findings

TINY = design.Preset((1,), seeds=3, n_eff=200, epochs=2, recording_steps=30, width=4, test_size=999)


def recorded(shrink, persistence=0.9, reliable=True, tau=2.0, stride=1, losses=(0.5, 0.5)):
    """Trials in which the series has the gap of its thinned copy less `shrink`, at two depths."""
    random, rows = np.random.default_rng(0), []
    cells = itertools.product(["matched N_eff", "equal N"], (4 * stride, stride), (0, 1), range(12))
    for arm, side, deep, seed in cells:
        gap = (1 + deep) * (1 + seed / 12) * (1 - np.resize(shrink, 2)[deep] * (side == stride))
        rows.append((arm, side, 2 + 2 * deep, seed, gap + 0.02 * random.normal(), losses[deep]))
    table = pd.DataFrame(rows, columns=["arm", "stride", "depth", "seed", "gap", "test_loss"])
    table = table.assign(train_loss=0.4, mean_loss=1.0, status="ok", n=9, n_eff=3, steps=9)
    table = table.assign(persistence_loss=persistence, train_start=0, train_stop=9)
    full = {"stride": stride, "training targets": 99, "tau": 8.0, "reliable": True, "reasons": []}
    thin = full | {"stride": 4 * stride, "tau": tau, "reliable": reliable, "reasons": ["A cycle."]}
    context = {"recording": "x", "strides": [full, thin]}
    table, details = steady(table, "persistence_loss")
    return design.STUDY.analyse(Archive("fair", {MAIN: table}, context, details=details))


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(recording_findings, "_figures", lambda *_: {})


def directions(analysis):
    return [finding.direction for finding in analysis.findings]


def write_series(path, length, missing=0.0):
    random = np.random.default_rng(0)
    values = scipy.signal.lfilter([1], [1, -0.8], random.normal(size=length))
    values[random.random(length) < missing] = np.nan
    pd.DataFrame({"level": values, "other": values[::-1]}).to_csv(path, index=False, na_rep="NA")
    return path


def test_verdicts_on_a_recording_follow_the_data(undrawn):
    assert directions(recorded(0.5, persistence=0.9)) == ["supported"] * 3
    assert directions(recorded(-0.5, persistence=0.1)) == ["contradicted"] * 3
    assert directions(recorded(0.5, 0.9, tau=8.0))[1:] == ["inconclusive"] * 2
    unreliable = recorded(0.5, 0.9, reliable=False)
    assert directions(unreliable) == ["supported", "inconclusive", "supported"]
    assert unreliable.warnings[0] == "N_eff is unreliable at stride 4. A cycle."
    assert unreliable.summary == (
        "At matched N_eff there is no verdict, since N_eff is unreliable. At equal N, the more "
        "dependent series has the smaller gap."
    )


def test_opposite_depths_are_each_reported_and_never_pooled():
    found = recorded((0.5, -0.25))  # which would cancel
    assert directions(found)[1:] == ["supported", "contradicted"] * 2
    assert found.summary.count("smaller at depth 2 but larger at depth 4") == 2
    assert_readable(found)


def test_only_networks_that_beat_the_mean_give_a_verdict(undrawn):
    found = recorded((0.5, -0.25), losses=(0.5, 1.1))
    assert [one.ours.value for one in found.findings[1:]] == pytest.approx([0.5] * 2, abs=0.02)
    found = recorded((0.5, -0.25), losses=(1.1, 1.1))
    assert set(directions(found)) == {"inconclusive"}
    assert found.summary.count("do not beat predicting the mean") == 2


@pytest.mark.parametrize("rows", [1400, 30_000])
def test_cells_that_validate_share_their_training_rows(tmp_path, rows):
    path = write_series(tmp_path / "level.csv", rows)
    plain, learn = (
        design.STUDY.design(Request("quick", (path,), ("level",), recipe=recipe)).sweeps[MAIN]
        for recipe in (PLAIN, LEARN)
    )
    assert (plain.model.weight_init, plain.training.keep) == ("he", "last")
    assert not any("validation_size" in grid for grid in plain.over)
    assert (learn.model.weight_init, learn.training.keep) == ("identity", "best")
    stops, largest = [], learn.over[0]["n_eff"] * tg.dependence(tg.split(learn.source).train).tau
    for grid in learn.over:
        copy = dataclasses.replace(learn.source, stride=grid["stride"])
        split = tg.split(copy, learn.training.context, validation_size=grid["validation_size"])
        stops.append(split.train_rows[-1])
        assert grid["validation_size"] * grid["stride"] == pytest.approx(largest / 8, abs=4)
        assert largest / grid["stride"] <= split.n_train / 2
    assert np.ptp(stops) <= 8


def test_overlap_is_the_mean_over_pairs():
    assert overlap([0, 5, 20], [10, 15, 30]) == pytest.approx(0.5 / 3)


@pytest.mark.slow
def test_a_recording_runs_and_its_report_outlives_the_file(tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", TINY)
    path = write_series(tmp_path / "level.csv", 12_000)
    outcome = tg.studies.run("fair", data=path, columns="level", out=tmp_path / "out")
    sizes = outcome.table.groupby(["arm", "stride"])["n"].first()
    assert sizes["equal N"].nunique() == 1
    # AR(1) at 0.8 has tau 9, and every 4th sample of it is AR(1) at 0.8 ** 4, with tau 2.39.
    assert sizes["matched N_eff"].tolist() == pytest.approx([200 * 9, 200 * 2.39], rel=0.25)
    page = outcome.report.read_bytes()
    path.unlink()
    outcome.report.unlink()
    assert tg.studies.rebuild(tmp_path / "out").report.read_bytes() == page
    assert len(json.loads((tmp_path / "out" / "findings.json").read_text())["findings"]) == 3


def test_gaps_in_a_recording_lower_the_depth(tmp_path):
    def depths(missing):
        path = write_series(tmp_path / "level.csv", 30_000, missing)
        return design.STUDY.design(Request("quick", (path,), ("level",))).settings["depths"]

    # 0.97 ** 13 of the windows at depth 2 are whole, and 0.97 ** 29 < 1/2 at depth 3.
    assert (depths(0.0), depths(0.03)) == ([2, 4], [2])


def test_a_recording_is_thinned_from_the_stride_that_it_was_read_with(tmp_path, undrawn):
    path = write_series(tmp_path / "level.csv", 30_000)
    made = design.STUDY.design(Request("quick", (path,), ("level",), {"stride": 3}))
    assert [grid["stride"] for grid in made.sweeps[MAIN].over] == [3, 12] * 2
    assert made.context["strides"][0]["tau"] == pytest.approx(1.512 / 0.488, rel=0.15)  # 0.8 ** 3
    found = recorded(0.5, persistence=0.9, stride=3)
    assert directions(found) == ["supported"] * 3
    assert "1 row in 4" in found.about


def test_options_for_reading_need_a_recording():
    with pytest.raises(tg.SettingsError, match="one recording with --data"):
        tg.studies.plan("fair", read={"preprocess": ["difference"]})


def test_a_short_recording_is_refused_with_the_length_that_works(tmp_path):
    with pytest.raises(tg.DataError, match="about 1,400"):
        tg.studies.plan("fair", data=write_series(tmp_path / "a.csv", 300), columns="level")
    path = write_series(tmp_path / "b.csv", 1400)
    assert "strides: 1, 2" in tg.studies.plan("fair", data=path, columns="level")


@pytest.mark.slow
def test_on_an_ecg_the_model_has_skill_and_n_eff_is_unreliable(real_data, tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", design.Preset((2,), seeds=3, recording_seeds=3))
    outcome = tg.studies.run("fair", data=real_data / "wfdb" / "100", columns="MLII", out=tmp_path)
    assert directions(outcome)[:2] == ["supported", "inconclusive"]
    assert any("unreliable" in warning and "cycle" in warning for warning in outcome.warnings)
