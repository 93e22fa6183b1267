"""Work that is no sweep resumes."""

import dataclasses
import math

import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.data import Digits
from tempgen_jax.studies import _catalogue
from tempgen_jax.studies._framework import checkpoints
from tempgen_jax.studies._framework.study import MAIN, Analysis, Design, Request, Study
from tempgen_jax.studies._papers.certificates import design as certificates
from tempgen_jax.studies._papers.mnist import design as mnist
from tempgen_jax.studies._papers.rademacher import design as rademacher
from tempgen_jax.studies._papers.sharp_rates import design as sharp_rates

VALUES = [1 / 3, math.nan, np.float32(0.1), -math.inf]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a study of four checkpoints, and say which of them were made."""

    def run(stop=None, **settings):
        made = []

        def make(index):
            if index == stop:
                raise KeyboardInterrupt
            made.append(index)
            return VALUES[index]

        def compute(_, keep):
            return {MAIN: pd.DataFrame({"x": [keep(i, lambda i=i: make(i)) for i in range(4)]})}

        design = Design(compute=compute, settings=settings)
        study = Study("toy", "", lambda _: design, lambda _: Analysis("Toy", ""))
        monkeypatch.setitem(_catalogue.STUDIES, "toy", study)
        np.testing.assert_array_equal(tg.studies.run("toy", out=tmp_path).table["x"], VALUES)
        return made

    return run


def test_a_stopped_run_goes_on(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(stop=2)
    with pytest.raises(tg.StoreError, match="unfinished"):
        tg.studies.rebuild(tmp_path)
    assert run() == [2, 3]
    assert run() == []


def test_other_settings_reuse_nothing_and_leave_nothing_stale(run, tmp_path):
    run(steps=1)
    old = set((tmp_path / "pieces").iterdir())
    (tmp_path / "pieces" / f".{min(old).name}.17.partial").touch()
    (tmp_path / "pieces" / "mine.json").touch()
    assert run(steps=2) == [0, 1, 2, 3]
    new = set((tmp_path / "pieces").iterdir())
    assert len(new) == 5 and not new & old and tmp_path / "pieces" / "mine.json" in new


@pytest.mark.parametrize("damage", ["cut", "digit", "key", "list", "swap"])
def test_only_a_damaged_checkpoint_runs_again(run, tmp_path, damage):
    run()
    other, path = sorted(tmp_path.glob("pieces/*"), key=lambda p: "0.333" in p.read_text())[-2:]
    text = path.read_text()
    changed = {"digit": text.replace("0.333", "0.433"), "key": text.replace("checksum", "check")}
    path.write_text((changed | {"cut": text[:40], "list": "[]", "swap": other.read_text()})[damage])
    assert run() == [0]


def test_another_host_follows_process_0_and_writes_nothing(tmp_path, monkeypatch):
    heard = iter([{"value": 1}, None, {"value": 2}])
    monkeypatch.setattr(checkpoints, "from_leader", lambda _: next(heard))
    keep, made = checkpoints.Checkpoints(tmp_path, "common").keep, []
    assert [keep(name, lambda name=name: made.append(name)) for name in "ab"] == [1, 2]
    assert made == ["b"] and not list(tmp_path.iterdir())


def fake_digits(seed):
    images = np.random.default_rng(seed).integers(0, 256, (70, 784), np.uint8)
    return (Digits(images, np.arange(70, dtype=np.uint8) % 2),) * 2


@pytest.fixture
def made(monkeypatch):
    """Cheap trials in place of the studies' own, with a new result on every call."""
    made = []

    def number():
        made.append(1 / (3 + len(made)))
        return made[-1]

    def sharp(*arguments):
        rows = [{"n": n, "independent": True, "limit": number()} for n in arguments[-2]]
        return [row | {"independent": False} for row in rows] + rows

    scores = ("train_loss", "test_loss", "train_mistakes", "test_mistakes")
    monkeypatch.setattr(certificates.trial, "trial", lambda *_: [{"x": number()}])
    monkeypatch.setattr(rademacher, "trial", lambda *_: {"x": number()})
    monkeypatch.setattr(mnist.trial, "trial", lambda *_: dict.fromkeys(scores, number()))
    monkeypatch.setattr(mnist, "read_mnist", lambda path: fake_digits(int(path)))
    monkeypatch.setattr(sharp_rates.trial, "autoregression", sharp)
    monkeypatch.setattr(sharp_rates, "RHOS", {"horizon": (0.8, 0.9), "misspecified": (0.8,)})
    monkeypatch.setitem(sharp_rates.PRESETS, "quick", (2, (100,)))
    return made


@pytest.mark.parametrize("name", ["certificates", "mnist", "rademacher", "sharp-rates"])
def test_each_trial_of_a_study_is_a_checkpoint_of_its_own(name, made, tmp_path):
    request = Request("quick", ("0",) if name == "mnist" else ())

    def table(request):
        design = _catalogue.STUDIES[name].design(request)
        return design.compute({}, checkpoints.Checkpoints(tmp_path, design.settings).keep)[MAIN]

    first, count = table(request), len(made)
    assert len(list(tmp_path.glob("pieces/*"))) == count == len(first) // (1 + (name[0] == "s"))
    pd.testing.assert_frame_equal(table(request), first, check_exact=True)
    assert len(made) == count
    if name == "mnist":  # other digits, of the same number
        table(dataclasses.replace(request, data=("1",)))
        assert len(made) == 2 * count
