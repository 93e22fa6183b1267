"""The Rademacher columns and the norm controls, in a store and in both layouts."""

import dataclasses

import jax
import numpy as np
import pytest
from sweep_tools import LINEAR, TRAINING, assert_same

import tempgen_jax as tg
from tempgen_jax._random import stream


@pytest.mark.slow
def test_stored_trials_gain_the_column_and_keep_their_names_and_weights(tmp_path):
    arguments = (tg.AR1(), LINEAR, TRAINING, {"n": [900]}, 2)
    before = tg.sweep(*arguments, store=tmp_path).table
    assert "rademacher" not in before
    assert tg.plan(*arguments, store=tmp_path, rademacher=True).remaining == 2
    tg.sweep(*arguments, store=tmp_path, rademacher=True, keep_weights=False)
    assert tg.plan(*arguments, store=tmp_path, rademacher=True).remaining == 0
    after = tg.load(tmp_path)
    assert_same(before, after.table)

    row, key = after.table.iloc[1], jax.random.key(1)
    x = np.asarray(tg.AR1().sample(stream(key, "train"), 932))
    scale, rate = tg.AR1().envelope
    spacing = 4 + int(np.ceil(np.log(scale * 900 / 0.01) / rate))
    windows = np.stack([x[t - 4 : t] for t in range(31 + spacing, 932, spacing)])
    direct = tg.rademacher(key, LINEAR, windows, params=after.weights(1), draws=16)
    assert (row.rademacher, row.rademacher_se) == pytest.approx(
        (float(direct.value), float(direct.se)), rel=1e-5
    )
    weights = after.weights(1)["params"]["readout"]["kernel"]
    assert row.log_path_norm == pytest.approx(np.log(np.abs(weights).sum()), abs=1e-5)


@pytest.mark.slow
def test_a_capped_and_penalised_trial_is_the_same_alone_and_fused():
    model = tg.TCN(depth=1, width=4, kernel_size=2, bias=True, weight_norm=True)
    control = {"norm_cap": 0.5, "norm_penalty": 0.01, "clip_norm": 0.1}
    arguments = (tg.AR1(), model, dataclasses.replace(TRAINING, **control))
    options = {"seeds": 1, "rademacher": True}
    alone = tg.sweep(*arguments, {"n": 900}, **options)
    fused = tg.sweep(*arguments, {"n": 900, "depth": [1, 2]}, layout="fused", **options).table
    assert_same(alone.table, fused.query("depth == 1"), 1e-3)
    np.testing.assert_allclose(np.exp(fused["log_path_norm"]), 0.5, rtol=1e-4)
    assert (fused["rademacher"] > 0).all()
