"""Draw symbols, and names in any script: in a font that has them, or as "?" with a warning."""

import contextlib
import io
import re
import unicodedata
import warnings
from collections.abc import Generator
from contextvars import ContextVar
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import TempgenWarning
from tempgen_jax.reporting._labels import N_EFF, greek
from tempgen_jax.reporting._plots.ticks import plain_ticks

# Matplotlib's own fonts of placeholder boxes, and of TeX symbols at the places of letters.
_NO_LETTERS = ("Last Resort", "cmb", "cmex", "cmmi", "cmr", "cmss", "cmsy", "cmtt")
_warned: ContextVar[set[str]] = ContextVar("warned")


def image(figure: Any, format: str, **options: Any) -> bytes:
    """`figure` as a file's content. Every figure is saved through here."""
    plain_ticks(figure)
    make_legible(figure)
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # TrueType, since publishers refuse Type 3
        figure.savefig(file := io.BytesIO(), format=format, **options)
    return file.getvalue()


def make_legible(drawing: Any) -> None:
    """Typeset the symbols of an axis or a figure, and give its texts fonts for every character."""
    axes = {axis: axis.get_majorticklabels() for axis in drawing.findobj(Axis)}  # fills them in
    texts = drawing.findobj(Text)
    lacking = {character for text in texts for character in _lacking(text)}
    families, lost = _fallbacks(lacking) if lacking else ([], set())
    marks = dict.fromkeys(map(ord, lost), "?")

    def legible(text: Text) -> str:
        written = text.get_text().translate(marks)
        # A formula is drawn in one font, which lacks some scripts.
        plain = lacking.intersection(written) or text.get_usetex() or not text.get_parse_math()
        return written if plain else _typeset(written)

    for axis, labels in axes.items():
        written = list(map(legible, labels))
        if written != [label.get_text() for label in labels]:  # each draw would write them anew
            axis.set_ticks(axis.get_majorticklocs(), written)
    for text in texts:
        text.set(text=legible(text), family=[*text.get_fontfamily(), *families])
    if lost:
        _warn(unicodedata.name(max(lost, key=lambda c: (c.isalpha(), c)), "unprintable").split()[0])


def _typeset(text: str) -> str:
    """`text` with its symbols set, except inside a formula or beside a lone dollar sign."""
    parts = re.split(r"(?<!\\)\$", text)
    if len(parts) % 2:
        parts[::2] = [N_EFF.sub(r"$N_\\mathrm{eff}$", greek(part)) for part in parts[::2]]
    return "$".join(parts)


@contextlib.contextmanager
def one_warning() -> Generator[None]:
    """Warn of a script only once, however many figures hold it."""
    token = _warned.set(set())
    try:
        yield
    finally:
        _warned.reset(token)


def _warn(script: str) -> None:
    if script not in (warned := _warned.get(set())):
        warned.add(script)
        text = (
            f'No installed font has the {script} characters in a name, so plots show them as "?". '
            "Install a font for that script, such as Noto Sans, or use another name."
        )
        warnings.warn(
            Caveat(text, Cause.MISSING_FONT, script=script),
            TempgenWarning,
            stacklevel=1,  # from one place, so that Python shows it once
        )


def _lacking(text: Text) -> set[str]:
    lacking = {c for c in text.get_text() if not (c.isascii() and (c.isprintable() or c == "\n"))}
    for family in text.get_fontfamily() if lacking else ():
        properties = text.get_fontproperties().copy()
        properties.set_family(family)
        lacking -= _held(font_manager.findfont(properties), lacking)
    return lacking


def _fallbacks(lacking: set[str]) -> tuple[list[str], set[str]]:
    """Families that hold the characters, the fullest first, and the characters that none holds."""
    manager = font_manager.fontManager
    # Matplotlib lists fonts once and for all, so it misses one that was installed on our advice.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError):
            manager.addfont(path)
    holders = {
        font.name: held
        for font in sorted(manager.ttflist, key=lambda font: font.name)
        if not font.name.startswith(_NO_LETTERS) and (held := _held(font.fname, lacking))
    }
    families = []
    for family in sorted(holders, key=lambda name: -len(holders[name])):
        # A family may have the characters only in a style that is not drawn.
        if holders[family] & lacking and (
            held := _held(manager.findfont(FontProperties(family=[family])), lacking)
        ):
            families.append(family)
            lacking = lacking - held
    return families, lacking


def _held(path: Any, characters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):  # removed since Matplotlib listed it
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}
