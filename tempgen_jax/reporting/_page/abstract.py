"""As much of a report's question, answer and warnings as fits a first screen or a terminal."""

import bisect
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tempgen_jax.reporting._text import first_sentence, sentence_ends

Size = Callable[[str], float]

_WORDS = 150
_LETTERS_A_WORD = 7  # so that text without spaces has a size too
_SHORTEST = 6  # words, since a paragraph takes a line however short it is


class Abstract(NamedTuple):
    """What fits. `more` counts what does not, and is empty if all does."""

    title: str
    about: str
    summary: str
    warnings: list[str]
    more: str


def _words(text: str) -> float:
    return max(len(text.split()), len(text) / _LETTERS_A_WORD, _SHORTEST * bool(text))


def abstract(
    title: str,
    about: str,
    summary: str,
    warnings: Sequence[str],
    room: float = _WORDS,
    size: Size = _words,
) -> Abstract:
    """Cut the texts so that their sizes sum to at most `room`. The first warning always shows."""
    texts, leads = (title, about, summary), [first_sentence(text) for text in warnings]
    if sum(map(size, [*texts, *leads])) <= room:
        return Abstract(*texts, leads, "")
    left = room - size(_more(len(leads), cut=True))
    title, about = (_clipped(text, room / 5, size) for text in (title, about))
    leads = [_clipped(lead, room / 4, size) for lead in leads]
    left -= size(title) + size(about)
    summary = _clipped(summary, left - sum(map(size, leads[:1])), size)
    left -= size(summary)
    shown = [lead for lead in leads if (left := left - size(lead)) >= 0]
    more = _more(len(leads) - len(shown), cut=(title, about, summary) != texts)
    return Abstract(title, about, summary, shown, more)


def _more(warnings: int, cut: bool) -> str:
    parts = [f"{warnings:,} more warning{'s' * (warnings > 1)}"] * bool(warnings)
    parts += ["the rest of this text"] * cut
    return f"See the details for {' and '.join(parts)}." if parts else ""


def _clipped(text: str, room: float, size: Size) -> str:
    """The whole sentences that fit, or else the start of the first."""
    if size(text) <= room:
        return text
    end = bisect.bisect(range(len(text)), room, key=lambda at: size(f"{text[:at]}...")) - 1
    start = text[: max(end, 0)]
    if ends := sentence_ends(start):
        return start[: ends[-1]]
    return f"{start.rpartition(' ')[0] or start}..."
