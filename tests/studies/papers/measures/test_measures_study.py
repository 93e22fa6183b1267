import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable

import tempgen_jax as tg
from tempgen_jax.studies._framework.study import MAIN, Archive, Request
from tempgen_jax.studies._papers.measures import statistics
from tempgen_jax.studies._papers.measures.design import PRESETS, STUDY

CONTEXT = STUDY.design(Request("quick")).context
NORMS = ["log_frobenius_product", "log_l21_product", "log_spectral_product", "log_path_norm"]


def made_up():
    """The distance follows the gap along all but dropout, and sharpness runs against it."""
    over = {**PRESETS["quick"].over, "seed": range(6)}
    table = pd.MultiIndex.from_product(over.values(), names=over).to_frame(index=False)
    random = np.random.default_rng(0)
    size = table.eval("width * learning_rate * rho * 20") * random.uniform(0.9, 1.1, len(table))
    gap = size / np.sqrt(table["n"]) * (1 + 5 * table["dropout"])
    return table.assign(
        **{name: random.uniform(1, 99, len(table)) for name in [*NORMS, "l21_sum", "gap_bound"]},
        status="ok",
        n_eff=table.eval("n * (1 - rho) / (1 + rho)"),
        train_loss=1 - gap / 2,
        validation_loss=1 + gap / 2,
        excess_risk=gap / 2,
        gap_cv=gap,
        best_loss=1.0,
        best_gap=0.0,
        weights=table["width"] ** 2,
        distance=size * (1 - 5 * table["dropout"]),
        sharpness=table["n"] / gap**4,
    )


def test_the_report_follows_the_data():
    table = made_up()
    table.loc[0, "status"], table.loc[1, "train_loss"] = "diverged", 1.2
    table.loc[2, "validation_loss"] = 2.0  # the mean loses 1.96 at this rho
    found = STUDY.analyse(Archive("measures", {MAIN: table}, CONTEXT))
    assert "distance from the start does best" in found.summary
    assert "the wrong way when only dropout changes" in found.summary
    verdicts = ["supported", *["contradicted"] * 3, *["supported"] * 3]
    assert [finding.direction for finding in found.findings] == verdicts
    assert found.notes[0].startswith("189 of the 192 networks have learnt")
    overall = next(iter(found.tables.values())).set_index("measure").iloc[:, -1]
    assert (overall[statistics.DISTANCE].value, overall[statistics.HELD_OUT].value) == (1, 0)
    assert_readable(found)


def test_a_run_in_which_nothing_learnt_gives_no_answer():
    with pytest.raises(tg.DataError, match="Too few networks have learnt"):
        STUDY.analyse(Archive("measures", {MAIN: made_up().assign(train_loss=2.0)}, CONTEXT))


def test_no_test_loss_decides_what_has_learnt():
    table = made_up().drop(columns=["gap_cv", "excess_risk"])
    shifted = table.assign(best_loss=9.0, best_gap=8.0)  # as another test path would
    assert statistics.has_learnt(table).all()
    assert statistics.has_learnt(shifted).all()


def test_picking_the_worst_comparisons_does_not_inflate_their_error():
    errors = (np.random.default_rng(0).uniform(size=(4000, 10)) < 0.3).astype(float)
    assert errors.mean(axis=1).max() >= 0.8
    found = statistics.worst_error(errors)
    assert found.value == pytest.approx(0.3, abs=4 * np.sqrt(0.21 / (400 * 5)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")
def test_the_design_s_sweep_gives_what_the_analysis_reads():
    design = STUDY.design(Request("quick"))
    over = {name: values[:1] for name, values in PRESETS["quick"].over.items()}
    results = tg.sweep(**vars(design.sweeps[MAIN]) | {"over": over, "seeds": 1})
    table = design.compute({MAIN: results}, None)[MAIN]
    assert table["weights"].tolist() == [3 * 8 + 3 * 8 * 8 + 8]
    assert statistics.has_learnt(table).all()
    assert statistics.measures_of(table).notna().all(axis=None)
