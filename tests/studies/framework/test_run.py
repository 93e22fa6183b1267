import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from damage_tools import spoilt

import tempgen_jax as tg
from tempgen_jax.studies import _catalogue
from tempgen_jax.studies._framework import archive
from tempgen_jax.studies._framework.study import Analysis, Archive, Design, Study, Sweep


def add_study(monkeypatch, design):
    def analyse(saved):
        return Analysis("Toy", f"{sorted(saved.tables)} {dict(saved.context)}")

    monkeypatch.setitem(_catalogue.STUDIES, "toy", Study("toy", "", lambda _: design, analyse))


def test_a_study_needs_no_sweep(tmp_path, monkeypatch):
    add_study(monkeypatch, Design(compute=lambda *_: {"a": pd.DataFrame({"x": [1]})}))
    monkeypatch.chdir(tmp_path)
    outcome = tg.studies.run("toy", preset="paper")
    assert outcome.report.resolve() == tmp_path.resolve() / "runs" / "toy-paper" / "report.html"
    assert outcome.table.to_dict("list") == {"x": [1]}
    versions = json.loads(outcome.report.with_name("findings.json").read_text())["versions"]
    assert versions.keys() >= {"tempgen_jax", "python", "jax", "numpy", "scipy"}
    with pytest.raises(tg.SettingsError, match="reads no data"):
        tg.studies.run("toy", data="a.csv")


def test_a_study_may_have_several_sweeps_and_tables(tmp_path, monkeypatch):
    training = tg.Training(steps=2, test_size=100)
    sweeps = {
        name: Sweep(tg.AR1(rho), tg.Linear(lags=2), training, {"n": 100}, 1)
        for name, rho in (("weak", 0.1), ("strong", 0.9))
    }

    def compute(results, _):
        return {"count": pd.DataFrame({"n": [len(results)]})}

    add_study(monkeypatch, Design(sweeps, compute, context={"k": np.int64(3)}))
    outcome = tg.studies.run("toy", out=tmp_path)
    assert outcome.summary == "['count', 'strong', 'weak'] {'k': 3}"
    assert outcome.table[["part", "n"]].to_numpy().tolist() == [
        ["weak", 100],
        ["strong", 100],
        ["count", 2],
    ]
    assert len(tg.load(tmp_path / "store-weak").table) == 1


def test_an_archive_comes_back_exactly(tmp_path):
    table = pd.DataFrame(
        {"x": [1 / 3, np.nan, -np.inf], "n": [1, 2, 2**60], "arm": ["nan", "=1", None], "on": True}
    )
    archive.save(Archive("toy", {"a": table}), tmp_path)
    pd.testing.assert_frame_equal(archive.load(tmp_path).tables["a"], table, check_exact=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "Cannot read"),
        ("[]", "Cannot read"),
        ('{"format": 99}', "newer format"),
        ('{"format": 1, "study": "blocking", "tables": {}}', "Cannot read"),
    ],
)
def test_an_unreadable_archive_is_refused(tmp_path, text, message):
    (tmp_path / "record.json").write_text(text)
    with pytest.raises(tg.StoreError, match=message):
        tg.studies.rebuild(tmp_path)


def test_an_unknown_study_is_refused(tmp_path):
    archive.save(Archive("unheard of", {}), tmp_path)
    with pytest.raises(tg.StoreError, match="Upgrade"):
        tg.studies.rebuild(tmp_path)


def test_any_changed_key_of_a_record_is_damage_and_the_advice_works(tmp_path, monkeypatch):
    table = pd.DataFrame({"x": [0.5], "arm": ["a"]})
    design = Design(compute=lambda *_: {"a": table}, context={"k": {"j": 3}}, settings={"n": 1})
    add_study(monkeypatch, design)
    tg.studies.run("toy", out=tmp_path)
    path = tmp_path / "record.json"
    for where, changed in spoilt(json.loads(path.read_text())):
        if where != ("missing", "checksum"):  # which is harmless
            path.write_text(json.dumps(changed))
            with pytest.raises(tg.StoreError, match="Delete it and repeat the run"):
                tg.studies.rebuild(tmp_path)
    path.unlink()
    tg.studies.run("toy", out=tmp_path)
    pd.testing.assert_frame_equal(tg.studies.rebuild(tmp_path).table, table)


def test_a_record_with_no_checksum_is_damaged_if_its_analysis_misses_a_key(tmp_path):
    text = (Path(__file__).parents[2] / "fixtures/run_blocking/record.json").read_text()
    for key in ("study", "main", "delay", "floats", "rho", "warnings", "versions"):
        (tmp_path / "record.json").write_text(text.replace(f'"{key}":', f'"{key}x":', 1))
        with pytest.raises(tg.StoreError, match="Delete it and repeat the run"):
            tg.studies.rebuild(tmp_path)


def test_every_study_folder_is_listed_and_imports_no_other():
    root = Path(_catalogue.__file__).parent
    folders = {
        ".".join(x.parent.relative_to(root).parts): x.parent for x in root.rglob("design.py")
    }
    assert set(folders) == {*_catalogue._FOLDERS, "_compare", "_grid"}
    for name, folder in (folders | {"_framework": root / "_framework"}).items():
        for path in folder.glob("*.py"):
            text = path.read_text("utf-8").replace(" import ", ".")
            used = set(re.findall(r"tempgen_jax\.studies\.((?:_papers\.)?\w+)", text))
            shared = {"_papers.depths"} if name.startswith("_papers.") else set()
            assert used <= {name, "_framework", *shared}, path
