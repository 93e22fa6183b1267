"""The kernel changes a sweep's speed, and nothing else beyond rounding."""

import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.models import forms_for


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model loses", "ignore:2 of 4 trials diverged")
def test_both_paths_train_alike_and_mark_a_diverging_trial(monkeypatch):
    model = tg.TCN(depth=2, width=16, bias=True)
    training = tg.Training(steps=12, chunk=64, test_size=256, optimizer="sgd")
    over, tables = {"n": 256, "learning_rate": [0.02, 1e30]}, []
    for path in ("auto", "jax"):
        monkeypatch.setenv("TEMPGEN_KERNEL", path)
        if path == "auto" and "native" not in forms_for(model).forms:
            pytest.skip(forms_for(model).why)
        tables.append(tg.sweep(tg.AR1(), model, training, over, 2, progress=False).table)
    for table in tables:
        assert (table["status"] == np.where(table["learning_rate"] > 1, "diverged", "ok")).all()
    native, plain = (table.loc[table["status"] == "ok", "test_loss"] for table in tables)
    np.testing.assert_allclose(native, plain, rtol=1e-3)
