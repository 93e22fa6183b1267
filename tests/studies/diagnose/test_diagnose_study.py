"""`tempgen run diagnose`."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg
from tempgen_jax.studies._diagnose import design


def saved(folder, rows, later_sd=1.0):
    shocks = np.random.default_rng(0).normal(size=rows)
    shocks[int(0.8 * rows) :] *= later_sd
    np.savetxt(
        path := folder / "load.csv", lfilter([1], [1, -0.7], shocks), header="y", comments=""
    )
    return path


@pytest.mark.slow
def test_the_report_names_a_planted_cause_and_is_rebuilt_without_its_data(tmp_path, monkeypatch):
    small = tg.TCN(depth=1, width=4)
    monkeypatch.setattr(design, "_sized", lambda series, *_: (small, tg.split(series)))
    monkeypatch.setattr(design, "_QUICK_STEPS", 300)
    path = saved(tmp_path, 4000, later_sd=2)
    outcome = tg.studies.run("diagnose", data=path, out=tmp_path / "run", progress=False)
    assert "because of a harder test period;" in outcome.summary
    assert outcome.summary.count(". ") == 0 and "window" in outcome.summary
    findings = json.loads((tmp_path / "run" / "findings.json").read_text())
    assert findings["figures"][0] == "diagnosis" and len(findings["tables"]) == 3
    page = outcome.report.read_text()
    path.unlink()
    assert tg.studies.rebuild(tmp_path / "run").report.read_text() == page


@pytest.mark.parametrize(
    ("rows", "horizon", "depth"), [(5000, 1, 4), (1000, 1, 3), (1000, 24, 2), (150, 1, 1)]
)
def test_the_model_is_as_deep_as_the_test_period_allows(tmp_path, rows, horizon, depth):
    plan = tg.studies.plan("diagnose", data=saved(tmp_path, rows), horizon=horizon)
    assert f"tg.TCN(depth={depth})" in plan


def test_a_model_that_hardly_sees_its_rows_is_warned_of(tmp_path, monkeypatch):
    monkeypatch.setattr(design, "_QUICK_STEPS", 10)
    assert "makes only 1.3 passes" in tg.studies.plan("diagnose", data=saved(tmp_path, 5000))


def test_what_it_cannot_do_is_refused(tmp_path):
    with pytest.raises(tg.DataError, match="too short to diagnose"):
        tg.studies.plan("diagnose", data=saved(tmp_path, 45))
    with pytest.raises(tg.SettingsError, match="Give diagnose one recording"):
        tg.studies.plan("diagnose")
    with pytest.raises(tg.SettingsError, match="--season is for forecast, not diagnose"):
        tg.studies.plan("diagnose", data=saved(tmp_path, 500), season=4)
