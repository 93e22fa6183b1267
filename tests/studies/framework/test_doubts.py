import warnings

import pytest

import tempgen_jax as tg
from tempgen_jax.reporting import trial_warnings
from tempgen_jax.studies._framework.run import execute
from tempgen_jax.studies._framework.study import Analysis, Design, Sweep


@pytest.mark.slow
def test_poor_models_are_reported_once_for_a_study_and_not_while_it_runs(tmp_path):
    training = tg.Training(steps=1, learning_rate=100, test_size=500)
    sweep = Sweep(tg.AR1(), tg.Linear(lags=2), training, {"n": 200}, 1)

    def analyse(archive):
        return Analysis("", "", warnings=trial_warnings(archive.tables["a"], []))

    with warnings.catch_warnings():
        warnings.simplefilter("error", tg.TempgenWarning)
        outcome = execute("x", analyse, Design({"a": sweep, "b": sweep}), tmp_path, False)
    last, mean = outcome.warnings
    assert last == (
        "The model loses to repeating the last value in 1 of 1 cells of the sweep 'a', and 1 of 1 "
        "cells of the sweep 'b'."
    )
    assert "does not beat predicting the mean" in mean
