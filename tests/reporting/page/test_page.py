import json
import re

import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.reporting import abstract, first_sentence, percent
from tempgen_jax.reporting._page.tables import columns_of

TRIALS = pd.DataFrame({"gap": [0.1]})
UP, DOWN, FLAT = (tg.stats.mean(x) for x in ([1, 1.1, 1.2], [-1, -1.1, -1.2], [-1, 0, 1.2]))


def sections(path):
    """The first screen, and each folded part by its name."""
    first, *rest = path.read_text().partition("<main>")[2].split("<details>")
    return first, {re.search("<summary>(.*?) <", part)[1]: part for part in rest}


def test_controls_are_apart_and_a_withheld_verdict_is_none(tmp_path):
    findings = [
        tg.studies.Finding("C", x, expected="above", control=True) for x in (UP, DOWN, FLAT)
    ]
    findings.append(tg.studies.Finding("C", UP, expected="below", no_effect=0.05, control=True))
    findings.append(tg.studies.Finding("N_eff helps.", UP, published=1.1, withheld="Too few."))
    _, folded = sections(tg.report(TRIALS, tmp_path, findings=findings))
    results = re.findall('"Result".*?>(.*?)<', folded["Controls"])
    assert results == ["effect is there", "effect is reversed", "unclear", "past the limit"]
    assert re.findall('class="verdict.*?>(.*?)<', "".join(folded.values())) == ["no verdict"] * 2
    assert "Too few." in folded["Claims"]
    assert "effective sample size" in folded["Terms"] and "TCN" not in folded["Terms"]
    saved = json.loads((tmp_path / "findings.json").read_text())["findings"]
    assert [one["control"] for one in saved] == [True] * 4 + [False]


@pytest.mark.parametrize(("opening", "shown"), [((), ["A"]), (["b", "T"], ["B", "T"])])
def test_one_figure_or_the_opening_is_unfolded(tmp_path, opening, shown):
    figures = {name: (tg.plot.figure(1, 1), name.upper()) for name in "ab"}
    path = tg.report(TRIALS, tmp_path, figures=figures, tables={"T": TRIALS}, opening=opening)
    assert re.findall("<(?:figcaption|h2)>(.*?)<", sections(path)[0]) == shown
    assert path.read_text().count("<img") == 2


def test_a_long_summary_is_cut_at_a_sentence_and_given_in_full(tmp_path):
    summary = " ".join(f"This is number {number}." for number in range(99))
    first, folded = sections(tg.report(TRIALS, tmp_path, summary=summary, warnings=["Hm. Look."]))
    assert re.search(r"number \d+\.</p>", first) and "<li>Hm.</li>" in first
    assert "the rest of this text" in first
    assert summary in folded["The question and answer in full"]


@pytest.mark.parametrize("words", [1, 30, 37, 38, 400])
@pytest.mark.parametrize("count", [0, 1, 200])
def test_at_most_150_words_come_first(words, count):
    text = " ".join(["a"] * words)
    *texts, warnings, more = abstract(text, text, text, [text] * count)
    assert len(" ".join([*texts, *warnings, more]).split()) <= 150
    assert bool(more) == (texts != [text] * 3 or warnings != [text] * count)
    assert bool(warnings) == bool(count)


def test_a_sentence_ends_at_no_abbreviation_or_decimal():
    assert first_sentence("Li et al. get 0.5, e.g. here. tg.fit does not.").endswith("here.")


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.2, 0.9991], ["0.2000", "0.9991"]),
        ([2000, 1234567], ["2,000", "1,234,567"]),
        ([200.00000000000003, 50.0], ["200", "50"]),
        ([1 / 3, 40 / 3, float("nan"), 2 / 3], ["0.333", "13.333", "n/a", "0.667"]),
        ([-1e-17 / 3, 1 / 3, 2 / 3], ["0.0000", "0.3333", "0.6667"]),
        ([1e-9 / 3, 1 / 3, 2 / 3], ["< 0.0001", "0.3333", "0.6667"]),
        ([percent(1e-9), percent(0.5), percent(1 / 3)], ["< 0.1%", "50.0%", "33.3%"]),
        ([1 / 3, 1e20 / 3], ["3.33e-01", "3.33e+19"]),
        ([percent(0.5), percent(1 / 3)], ["50.0%", "33.3%"]),
        ([0.0, float("inf"), True, "x"], ["0", "inf", "yes", "x"]),
    ],
)
def test_a_column_has_one_number_of_digits(values, texts):
    (column,) = columns_of(pd.DataFrame({"x": values}))
    assert [value for value, _ in column.entries] == texts and column.numeric
