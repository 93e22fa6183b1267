import warnings
from pathlib import Path

import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.cli import main
from tempgen_jax.cli._running import print_outcome


def printed(monkeypatch, capsys, summary, said, extra=()):
    def rebuild(folder):
        for text in (*said, *extra):
            warnings.warn(text, tg.TempgenWarning, stacklevel=1)
        return tg.studies.Outcome("Why?", summary, (), said, pd.DataFrame(), Path("report.html"))

    monkeypatch.setattr(tg.studies, "rebuild", rebuild)
    monkeypatch.setenv("COLUMNS", "80")
    assert main(["report", "."]) == 0
    return capsys.readouterr()


def test_the_answer_and_each_warning_are_printed_once(monkeypatch, capsys):
    out, err = printed(monkeypatch, capsys, "Because.", ("Few seeds. Add some.",), ["No font."])
    assert out == "Why?\nBecause.\nReport: report.html\n"
    assert err == "warning: No font.\nwarning: Few seeds.\n"


@pytest.mark.parametrize("summary", ["So it is. " * 300, "w" * 3000])
def test_any_outcome_fits_fifteen_lines(monkeypatch, capsys, summary):
    said = tuple(f"Fault {number} is {'very ' * 30}bad. Mend it." for number in range(20))
    out, err = printed(monkeypatch, capsys, summary, said)
    assert sum(-(-len(line) // 80) for line in (out + err).splitlines()) <= 15
    assert f"{20 - err.count('warning: ')} more warnings and the rest of this text" in out
    assert err.startswith("warning: Fault 0") and out.endswith("Report: report.html\n")


def test_a_cause_that_the_outcome_rewords_is_not_printed_again(capsys):
    def study():
        for text, cause in [("Raw.", "diverged"), ("A.", "missing_font"), ("B.", "missing_font")]:
            warnings.warn(tg.Caveat(text, tg.Cause(cause)), tg.TempgenWarning, stacklevel=1)
        said = (tg.Caveat("Reworded.", tg.Cause.DIVERGED),)
        return tg.studies.Outcome("Why?", "So.", (), said, None, "report.html")

    with pytest.warns(tg.TempgenWarning) as shown:
        print_outcome(study)
    assert [str(one.message) for one in shown] == ["A. B."]
    assert capsys.readouterr().err == "warning: Reworded.\n"
