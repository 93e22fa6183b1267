"""What every study's report must satisfy, to be read in thirty seconds."""

import re

from matplotlib.text import Text

from tempgen_jax.reporting import first_sentence

_CODE = re.compile(r"\b(?!N_eff\b)[A-Za-z]\w*_\w+|\barms?\b")
_FORMATTED = re.compile(r"[-+]?[\d,]*\.\d+%?( \(.*\))?|[-+]?[\d,]+%( \(.*\))?")


def assert_readable(analysis):
    """A question, a short answer and a figure come first, and nothing is named as in code."""
    assert analysis.title.endswith("?"), f"The title is no question: {analysis.title}"
    assert analysis.about, "Nothing says what the report is about."
    rest = analysis.summary
    for _ in range(2):
        rest = rest.removeprefix(first_sentence(rest)).strip()
    assert analysis.summary, "There is no answer."
    assert not rest, f"The answer has more than two sentences: {analysis.summary}"

    leads = [first_sentence(warning) for warning in analysis.warnings]
    screen = " ".join([analysis.title, analysis.about, analysis.summary, *leads])
    assert len(screen.split()) <= 150, f"{len(screen.split())} words come first: {screen}"
    assert "N_eff" not in screen or "effective sample size" in screen, "N_eff is not spelled out."
    for text in [analysis.title, analysis.summary, *(one.claim for one in analysis.findings)]:
        assert not _CODE.search(text), f"This is not in words: {text}"

    assert analysis.figures, "No figure shows the answer."
    for name, (drawing, caption) in analysis.figures.items():
        assert caption, f"The figure {name} has no caption."
        _assert_fit_for_a_paper(name, drawing.figure)
    for heading, table in analysis.tables.items():
        for entry in table.to_numpy(object).ravel():
            formatted = isinstance(entry, str) and _FORMATTED.fullmatch(entry)
            assert not formatted, f"The table {heading!r} holds the text {entry!r}, not a number."


def _assert_fit_for_a_paper(name, figure):
    for ax in figure.axes:
        for axis in (ax.xaxis, ax.yaxis):
            axis.get_majorticklabels()  # fills them in
        looks = [
            (line.get_marker(), line.get_linestyle(), line.get_fillstyle())
            for line in ax.lines
            if line.get_label() and not line.get_label().startswith("_")
        ]
        assert len(set(looks)) == len(looks), f"Lines of {name} look alike in grey: {looks}"
    assert any(ax.get_xlabel() for ax in figure.axes) or figure.get_supxlabel(), name
    for text in figure.findobj(Text):
        words = re.sub(r"\$.*?\$", "", text.get_text())
        assert not _CODE.search(words), f"The figure {name} says {text.get_text()!r}."
