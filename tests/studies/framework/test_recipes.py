import hashlib
import shutil
from pathlib import Path

import pytest

import tempgen_jax as tg
from tempgen_jax.studies._catalogue import STUDIES
from tempgen_jax.studies._framework.recipes import RECIPES
from tempgen_jax.studies._framework.study import Request
from tempgen_jax.studies._papers.fair import design
from tempgen_jax.sweeps._design.cells import resolve

TINY = design.Preset((1,), seeds=3, n_eff=200, epochs=2, width=4, test_size=999, ar2_seeds=3)
RELEASED = Path(__file__).parents[2] / "fixtures/run_fair"


@pytest.fixture(autouse=True)
def small(monkeypatch, tmp_path):
    monkeypatch.setitem(design.PRESETS, "quick", TINY)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("named", "recipe", "folder"),
    [(None, "learn", "fair"), ("learn", "learn", "fair-learn"), ("plain", "plain", "fair-plain")],
)
def test_a_named_recipe_has_its_own_folder(named, recipe, folder):
    said = tg.studies.plan("fair", recipe=named)
    assert f"recipe: {recipe}:" in said
    assert said.endswith(f"{Path('runs', folder)}.")
    assert ("an eighth as many" in said, "warning" in said) == (recipe == "learn", False)


@pytest.mark.parametrize("finished", [True, False])
def test_a_released_folder_is_refused_with_the_flag_that_extends_it(finished):
    folder = shutil.copytree(RELEASED, Path("runs/fair"))
    if not finished:
        (folder / "record.json").unlink()
    for named in (None, "learn"):
        with pytest.raises(tg.SettingsError, match=r"pass --recipe plain --out '?runs.fair"):
            tg.studies.run("fair", recipe=named, out=folder)
    assert "recipe: plain:" in tg.studies.plan("fair", recipe="plain", out=folder)


def test_a_run_that_is_killed_in_its_first_sweep_keeps_its_recipe(monkeypatch):
    def killed(store, **_):
        (store / "shards").mkdir(parents=True)
        raise KeyboardInterrupt

    monkeypatch.setattr(tg, "sweep", killed)
    with pytest.raises(KeyboardInterrupt):
        tg.studies.run("fair")
    assert "recipe: learn:" in tg.studies.plan("fair")


@pytest.mark.parametrize(
    ("study", "recipe", "message"),
    [("blocking", "plain", "is for fair, scaling, ecg"), ("fair", "lean", "Did you mean 'learn'")],
)
def test_a_recipe_that_does_not_apply_is_refused(study, recipe, message):
    with pytest.raises(tg.SettingsError, match=message):
        tg.studies.plan(study, recipe=recipe)


@pytest.mark.parametrize(
    ("study", "recipe", "sweep", "released"),
    [
        ("fair", "learn", "main", "a0c7bbea7455"),
        ("fair", "learn", "noises", "df5974c6d5a3"),
        ("fair", "plain", "main", "339d9266dfce"),
        ("fair", "plain", "ar2", "525874aa993b"),
        ("scaling", "learn", "steps", "ca32747c3bf4"),
        ("scaling", "plain", "matched", "982d31e251e1"),
    ],
)
def test_the_papers_trials_keep_their_names(study, recipe, sweep, released):
    made = STUDIES[study].design(Request("paper", recipe=RECIPES[recipe]))
    one = made.sweeps[sweep]
    trials = resolve(one.source, one.model, one.training, one.over, one.seeds, one.metrics).trials
    names = sorted(trial.id for trial in trials)
    assert hashlib.sha256(" ".join(names).encode()).hexdigest()[:12] == released
