import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable
from trial_tools import steady

import tempgen_jax as tg
from tempgen_jax.studies._framework import archive
from tempgen_jax.studies._framework.recipes import PLAIN
from tempgen_jax.studies._framework.study import MAIN, Archive, Request
from tempgen_jax.studies._papers.ecg import claims, design, findings
from tempgen_jax.studies._papers.ecg.records import load

wfdb = pytest.importorskip("wfdb")
FACTS = {"records": [{"record": "a", "lead": "II"}], "rate": 250.0, "unit": "mV", "scale": 0.2}
FACTS |= {"strip": [0.0, None], "tau": 5.0, "reliable": False, "reasons": ["A cycle."]}


def write(folder, name, rate=250, seconds=40, leads=("RESP", "II"), unit="mV", size=1.0):
    rng, time = np.random.default_rng(list(name.encode())), np.arange(rate * seconds) / rate
    values = size * (np.sin(2 * np.pi * 5 * time)[:, None] + 0.05 * rng.normal(size=(len(time), 2)))
    values[3000:3003] = np.nan
    wfdb.wrsamp(name, rate, [unit] * 2, list(leads), values, fmt=["16"] * 2, write_dir=str(folder))
    return folder / name


def made_up(contrary):
    """A table that follows each published claim, or does the opposite."""
    grid = [range(8), [2, 4, 8], [512, 2048, 8192]]
    table = pd.MultiIndex.from_product(grid, names=["seed", "depth", "n"]).to_frame(index=False)
    noise, sign = 1 + 0.02 * (table["seed"] - 3.5), -1 if contrary else 1
    n, depth = table["n"] / 2048, table["depth"] / 4
    gap = 0.01 * (n**-0.79 * depth) ** (sign * noise)
    norm = 1200 + sign * (71.3 * table["depth"] - 20 * np.log(n)) * noise
    test = noise * (0.5 if contrary else 0.01)
    return table.assign(
        status="ok", gap=gap, test_loss=test, train_loss=test - gap, l21_sum=norm, mean_loss=1.0
    ).assign(
        persistence_loss=0.09,
        linear_loss=0.04,
        train_start=table["seed"] * 4096,
        train_stop=table["seed"] * 4096 + table["n"],
    )


@pytest.fixture
def analyse(monkeypatch):
    monkeypatch.setattr(findings, "figures", lambda *_: {})

    def analysed(table):
        table, details = steady(table, "persistence_loss", "linear_loss")
        return findings.analyse(Archive("ecg", {MAIN: table}, FACTS, details=details))

    return analysed


@pytest.mark.parametrize(("contrary", "verdict"), [(False, "supported"), (True, "contradicted")])
def test_every_verdict_follows_the_data(analyse, contrary, verdict):
    found = analyse(made_up(contrary))
    assert {finding.direction for finding in found.findings} == {verdict}
    assert sum(not one.claim.startswith("Depth") for one in found.findings) == 10
    sizes = {finding.published: finding.size for finding in found.findings}
    assert [sizes[value] for value in (-0.79, 1.0, 71.3)] == [verdict] * 3
    assert sizes[-1.08] == "contradicted"
    assert found.summary.startswith(
        "No: the gap grows" if contrary else "The gap shrinks at a rate"
    )
    assert ("about linearly" in found.summary) != contrary
    assert {one.source for one in found.findings if not one.control} == {"version 1"}
    warnings, notes = " ".join(found.warnings), " ".join(found.notes)
    assert ("does not beat repeating the last value" in warnings) == contrary
    assert ("linear forecast beats the networks" in warnings) == contrary
    assert "subset of the paper's data" in warnings
    for words in ("A cycle.", "overlap by up to 12%", "against 0.06 for"):  # sqrt(0.09) * 0.2
        assert words in notes


@pytest.mark.parametrize("unlearnt", [[8], [4, 8], [2, 4, 8]])
def test_no_verdict_rests_on_a_depth_that_does_not_beat_the_mean(analyse, unlearnt):
    table = made_up(False)
    poor = table["depth"].isin(unlearnt)
    table.loc[poor, "gap"], table.loc[poor, "mean_loss"] = made_up(True)["gap"], 1e-3
    found = analyse(table)
    by_value = {one.published: one for one in found.findings}
    slope, growth, *each = (by_value[value] for value in (-0.79, 1.0, -0.54, -1.08, -0.63))
    assert [bool(one.withheld) for one in each] == [depth in unlearnt for depth in (2, 4, 8)]
    assert slope.size == ("inconclusive" if 2 in unlearnt else "supported")
    assert growth.size == ("inconclusive" if 4 in unlearnt else "supported")
    assert ("cannot tell" in found.summary) == (2 in unlearnt)


def test_opposite_exponents_are_not_pooled(analyse):
    table = made_up(False)
    table["gap"] = table["gap"].where(table["depth"] < 8, made_up(True)["gap"])
    found = analyse(table)
    assert -0.79 not in [one.published for one in found.findings]
    assert "shrinks with N at depth 2, 4 but grows with N at depth 8" in found.summary


def test_the_influence_of_each_seed_gives_the_jackknifes_error():
    table = made_up(False).query("depth == 2")
    rows, fit = claims._influence("gap", table).values, tg.power_law("n", "gap", table).exponent
    assert (rows.mean(), rows.sem()) == pytest.approx((fit.value, fit.se), rel=0.02)


def test_a_negative_gap_withholds_a_verdict_and_a_diverged_trial_takes_its_curve(analyse):
    table = made_up(False)
    table["gap"] *= np.where(table["n"] == 8192, -1, 1)
    table.loc[0, ["status", "gap"]] = "diverged", np.nan
    findings = analyse(table).findings
    assert (findings[6].direction, findings[2].size) == ("inconclusive", "supported")
    assert "negative" in findings[6].withheld
    assert [finding.ours.count for finding in findings[3:6]] == [7, 8, 8]


def test_a_folder_is_split_by_record_at_one_rate_and_in_one_unit(tmp_path):
    write(tmp_path, "a", rate=360)
    write(tmp_path, "b", unit="uV", size=1000.0)
    write(tmp_path, "c", leads=("V1", "II"))
    records = load(Request("quick", (tmp_path,), recipe=PLAIN), 0, 5000)
    assert [(row["lead"], row["used for"]) for row in records.described] == [
        ("II", "training"),
        ("II", "training"),
        ("V1", "test"),
    ]
    assert (records.series.rate, records.series.starts) == (250, (0, 10_000, 20_000))
    for values in np.split(records.series.values, [10_000, 20_000]):
        assert np.nanstd(values) == pytest.approx(0.5**0.5, rel=0.02)
    assert np.isnan(tg.split(records.series).train).sum() == 1  # between a and b: gaps are filled
    assert "leads differ" in records.warnings[-1]


def test_the_largest_n_leaves_room_for_its_validation_targets(tmp_path):
    request = Request("quick", (write(tmp_path, "a", seconds=50),))  # 8,726 targets before the test
    learn, plain = (
        design.design(one).sweeps[MAIN]
        for one in (request, dataclasses.replace(request, recipe=PLAIN))
    )
    assert (plain.over["n"][-1], plain.training.validation_size) == (8192, None)
    assert (learn.over["n"][-1], learn.training.validation_size) == (4096, 512)
    assert (plain.model.weight_init, learn.model.weight_init) == ("he", "identity")


@pytest.mark.parametrize(
    ("names", "roles"),
    [("ab", ["training, then validation", "test"]), ("abc", ["training", "validation", "test"])],
)
def test_several_records_keep_some_to_validate_on(tmp_path, names, roles):
    for name in names:
        write(tmp_path, name)
    made = design.design(Request("quick", (tmp_path,)))
    assert [row["used for"] for row in made.context["records"]] == roles
    split = tg.split(made.sweeps[MAIN].source, 1021, 1, made.sweeps[MAIN].training.validation_size)
    assert split.test_rows[0] == 10_000 * (len(names) - 1)
    assert split.train_rows[-1] < 10_000


@pytest.mark.parametrize(
    ("record", "columns", "message"),
    [
        ({"leads": ("RESP", "PLETH")}, (), "no signal named like an ECG lead: RESP, PLETH"),
        ({}, ("II", "RESP"), "one lead at a time"),
        ({}, ("V9",), "no column 'V9'"),
        ({"rate": 60}, (), "needs over 80 Hz"),
        ({"seconds": 12}, (), "too short"),
        (None, (), "holds no WFDB record"),
    ],
)
def test_unfit_records_are_refused(tmp_path, record, columns, message):
    if record is not None:
        write(tmp_path, "a", **record)
    with pytest.raises(tg.TempgenError, match=message):
        tg.studies.plan("ecg", data=tmp_path, columns=columns)


@pytest.mark.slow
def test_a_run_draws_the_figures_and_fits_its_baseline_to_each_trials_targets(
    tmp_path, monkeypatch
):
    small = design.Preset(3, 200, 0, test_size=1000, sizes=(512, 768, 1024), depths=(1, 2))
    monkeypatch.setitem(design.PRESETS, "quick", small)
    record = write(tmp_path, "a")
    outcome = tg.studies.run("ecg", data=record, out=tmp_path / "out", progress=False)
    drawn = {path.name.split("-")[1] for path in (tmp_path / "out/figures").glob("figure-*.png")}
    assert drawn == {"4", "5", "8", "9", "10"}
    assert outcome.findings[0].direction == "supported"
    settings = json.loads((tmp_path / "out/findings.json").read_text())["settings"]
    assert settings["records"] == "a (II, first ECG lead)"

    analysis = findings.analyse(archive.load(tmp_path / "out"))
    assert_readable(analysis)
    lines = analysis.figures["figure-4-gap-and-bound"][0].lines
    unit = next(line for line in lines if line.get_label() == "bound, R = 1").get_ydata()
    n = np.array(small.sizes)
    formula = 4 * (1 + 2**0.5) * np.sqrt(5 * np.log(n) / n) + np.sqrt(
        np.log(20) / n
    )  # mean of D 1, 2
    assert np.diff(unit) == pytest.approx(np.diff(formula))

    context = tg.TCN(depth=2, kernel_size=5).receptive_field
    series = tg.read(record, "II", preprocess=["fill:12", "bandpass:0.5,40"])
    split = tg.split(series, context, validation_size=1024 // 8)
    test = split.test[:, 0].astype(float)
    scored = np.lib.stride_tricks.sliding_window_view(test, 9)[context - 8 :][:1000]
    for trial in outcome.table.itertuples():
        rows = range(trial.train_start + context, trial.train_stop)
        own = np.array([split.train[t - 8 : t + 1, 0] for t in rows if not 3000 <= t < 3003], float)
        weights = np.linalg.lstsq(own[:, :8], own[:, 8], rcond=None)[0]
        assert len(own) == trial.n
        assert trial.linear_loss == pytest.approx(np.mean((scored @ [*weights, -1]) ** 2))
        last = np.mean((scored[:, 8] - scored[:, 7]) ** 2)
        assert trial.persistence_loss == pytest.approx(last, rel=1e-4)
