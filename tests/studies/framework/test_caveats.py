import json
import shutil
import warnings
from pathlib import Path

import pytest

import tempgen_jax as tg
from tempgen_jax import Cause, Caveat
from tempgen_jax.studies._framework import archive
from tempgen_jax.studies._framework.caveats import gathered, held_back, joined
from tempgen_jax.studies._framework.study import Archive
from tempgen_jax.sweeps import checked_json


def fault(cause, count, of=6):
    return Caveat(f"{count} of {of} trials.", cause, count=count, of=of, unit="trials")


def test_only_the_faults_of_models_are_held_back():
    with warnings.catch_warnings(record=True, action="always") as caught, held_back():
        for said in (fault(Cause.OVERFITTED, 1), Caveat("Short.", Cause.SHORT_BUFFER)):
            warnings.warn(said, tg.TempgenWarning, stacklevel=1)
    assert [one.message.caveat.code for one in caught] == [Cause.SHORT_BUFFER]


def test_several_sweeps_share_one_warning_for_each_fault():
    said = {
        "a": [fault(Cause.DIVERGED, 1), fault(Cause.OVERFITTED, 2)],
        "b": [fault(Cause.DIVERGED, 2, 4)],
    }
    diverged, overfitted = gathered(said)
    assert diverged.startswith("Training diverged in 3 of 10 trials.")
    assert diverged.figures == {"count": 3, "of": 10, "unit": "trials", "sweeps": ["a", "b"]}
    assert (overfitted.code, overfitted.figures["sweep"]) == (Cause.OVERFITTED, "a")
    assert gathered(said, judged=True) == [diverged]


def test_the_analysis_takes_the_place_of_the_run_on_one_cause():
    saved = [Caveat("A row is missing."), fault(Cause.DIVERGED, 1), fault(Cause.COLLAPSED, 2)]
    found = [Caveat("Its own words.", Cause.DIVERGED), Caveat("Another.")]
    assert joined(saved, found) == (saved[2], *found, saved[0])


def test_a_record_keeps_codes_and_figures(tmp_path):
    archive.save(Archive("x", {}, warnings=[said := fault(Cause.DIVERGED, 1)]), tmp_path)
    (back,) = archive.load(tmp_path).warnings
    assert back.to_json() == said.to_json()


@pytest.mark.parametrize("name", ["run_grid", "run_forecast"])  # formats 1 and 2
def test_a_record_of_texts_gains_their_causes(name, tmp_path):
    path = Path(shutil.copy(Path(__file__).parents[2] / "fixtures" / name / archive.FILE, tmp_path))
    checked_json.verify(content := json.loads(path.read_text("utf-8")))
    texts = ["1 of 4 trials diverged. Lower learning_rate.", "The leads differ."]
    path.write_text(checked_json.dumps(content | {"warnings": texts}), "utf-8")
    found = archive.load(tmp_path).warnings
    assert (found, [one.code for one in found]) == (texts, [Cause.DIVERGED, Cause.UNKNOWN])


def test_a_lack_of_skill_is_said_once_and_overfitting_is_still_named():
    saved = [fault(Cause.UNDERFITTED, 1), fault(Cause.OVERFITTED, 2)]
    found = [Caveat("It does not beat the mean.", Cause.NO_SKILL)]
    assert joined(saved, found) == (saved[1], *found)
