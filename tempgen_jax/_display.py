"""How a result shows itself: briefly as text, and as tables in a notebook.

A result lists its parts once, and both forms are laid out from them. Nothing here imports JAX,
pandas or matplotlib, or adds an operation to a trace.
"""

import dataclasses
import html
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T", bound=type)

_WIDTH = 100  # of a line
_CELL = 40  # characters that a table's cell may always take, in text
_ITEMS = 8  # of a list or an array, that are written out
_DIGITS = 6  # the most that a number is given, to line up with its column
_TEXT_ROWS, _HTML_ROWS = 12, 30
_WARNINGS = 3  # that are begun in text


class Table(NamedTuple):
    """Columns of one length, by name. A DataFrame will do."""

    columns: Any
    caption: str = ""


class Bullets(NamedTuple):
    """Sentences in a list."""

    heading: str
    items: Sequence[str]


Part = str | Mapping[str, Any] | Table | Bullets  # a str is a paragraph, and a mapping named values


def displayed(cls: T) -> T:
    """Give a result its `repr` and its form in a notebook. Put this above `dataclass`.

    Both show the parts that its `_display()` returns, or else its fields, and then its `warnings`.
    A class that puts itself in words with `__str__` has those words as its `repr`, or else its
    shorter `_headline()`.
    """
    kind: Any = cls
    words = _as_text if kind.__str__ is object.__str__ else kind.__str__
    kind.__repr__ = getattr(kind, "_headline", words)
    kind._repr_html_ = _as_html
    return cls


def fields(result: Any, *without: str) -> dict[str, Any]:
    """The fields of a dataclass or a named tuple, less those named and its warnings."""
    names = getattr(result, "_fields", None) or [
        field.name for field in dataclasses.fields(result) if field.repr
    ]
    return {name: getattr(result, name) for name in names if name not in (*without, "warnings")}


def batch_of(scalar: Any) -> dict[str, str]:
    """The axes that `vmap` has put before what would be one number, if any."""
    return {"batch": " x ".join(map(str, getattr(scalar, "shape", ())))}


def count_weights(params: Any, scalar: Any = None) -> str:
    """The size of one model's weights. `scalar` is as for `batch_of`."""
    import jax  # whoever has weights has imported it

    axes = len(getattr(scalar, "shape", ()))
    sizes = [math.prod(getattr(leaf, "shape", ())[axes:]) for leaf in jax.tree.leaves(params)]
    return f"{counted(sum(sizes), 'weight')} in {counted(len(sizes), 'array')}"


def counted(count: int, unit: str) -> str:
    """A number with its noun."""
    return f"{count:,} {unit}{'s' * (count != 1)}"


def brief(value: Any) -> str:
    """Any value on one line, with four digits of a number."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}" if abs(value) >= 10_000 else str(value)
    if hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, np.generic):
        return _array(value)
    if isinstance(value, list | tuple):
        more = [f"and {len(value) - _ITEMS:,} more"] * (len(value) > _ITEMS)
        return f"[{', '.join([*map(brief, value[:_ITEMS]), *more])}]"
    return _printable(" ".join(str(value).split()))


def _array(array: Any) -> str:
    kind = f"{array.dtype}[{', '.join(map(str, array.shape))}]"
    try:
        values = np.asarray(array)
    except (TypeError, RuntimeError):  # a tracer, a donated array, or one on other hosts
        return kind
    if values.dtype.kind not in "biuf" or not values.size:
        return kind
    if values.ndim == 0 or (values.ndim == 1 and values.size <= _ITEMS):
        return brief(values.tolist())
    if values.dtype == bool:
        return f"{kind}, {values.sum():,} true"
    finite = values[np.isfinite(values)]
    said = [kind]
    if finite.size and finite.min() == finite.max():
        said.append(f"each {brief(finite[0])}")
    elif finite.size:
        low, high, mean = finite.min(), finite.max(), finite.mean(dtype=float)
        said.append(f"mean {brief(mean)}, from {brief(low)} to {brief(high)}")
    if lacking := values.size - finite.size:
        said.append(f"{lacking:,} not finite")
    return ", ".join(said)


def _printable(text: str) -> str:
    """`text` with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _parts(result: Any) -> list[Part]:
    """What `result` shows, with its values in words and without what is empty."""
    found: list[Part] = []
    for part in result._display() if hasattr(result, "_display") else [fields(result)]:
        if isinstance(part, Mapping):
            said = {name: brief(value) for name, value in part.items() if value is not None}
            found.append({brief(k): text for k, text in said.items() if text not in ("", "[]")})
        elif isinstance(part, Bullets):
            found += [part] * bool(part.items)
        else:
            found.append(part if isinstance(part, Table) else brief(part))
    return [part for part in found if part]


def _title(result: Any) -> str:
    """A subclass that users cannot import sets `_title` to the name that they know."""
    return getattr(result, "_title", type(result).__name__)


def _cells(values: list[Any]) -> list[str]:
    """A column, whose floats share their decimals so that their points line up."""
    cells = ["" if x is None else brief(x) for x in values]
    floats = [i for i, x in enumerate(values) if isinstance(x, float | np.floating)]
    plain = [i for i in floats if math.isfinite(values[i]) and "e" not in cells[i]]
    decimals = [len(cells[i].partition(".")[2]) for i in plain]
    # Values of unlike size would get many more digits than they deserve.
    if plain and max(abs(values[i]) for i in plain) < 10.0 ** (_DIGITS - max(decimals)):
        for i in plain:
            cells[i] = f"{values[i]:,.{max(decimals)}f}" if any(decimals) else cells[i]
    return cells


def _columns(table: Table, most: int) -> list[tuple[list[str], bool]]:
    """Each column's heading with its first and last cells, and whether it holds words."""
    found = []
    for name, column in table.columns.items():
        values = list(column)
        words = any(isinstance(value, str) for value in values)
        if len(values) > most:
            values = [*values[: most // 2], "...", *values[-(most // 2) :]]
        found.append(([brief(name), *_cells(values)], words))
    return found


def _as_text(self: Any) -> str:
    name, parts, warnings = _title(self), _parts(self), getattr(self, "warnings", ())
    if len(parts) == 1 and isinstance(parts[0], Mapping) and not warnings:
        line = f"{name}({', '.join(f'{key}={text}' for key, text in parts[0].items())})"
        if len(line) <= _WIDTH:
            return line
    lines = []
    for part in parts:
        if isinstance(part, Table):
            lines += [*_wrapped(part.caption), *_aligned(_columns(part, _TEXT_ROWS))]
        elif isinstance(part, Mapping):
            pad = max(map(len, part))
            lines += [_cut(f"{key:{pad}}  {text}", _WIDTH - 2) for key, text in part.items()]
        elif isinstance(part, Bullets):
            lines.append(f"{part.heading}:")
            for text in part.items:
                lines += _wrapped(f"- {brief(text)}", subsequent_indent="  ")
        else:
            lines += _wrapped(part)
    if warnings:
        lines.append(f"{counted(len(warnings), 'warning')}, in full in .warnings:")
        for text in warnings[:_WARNINGS]:
            lines += _wrapped(f"- {brief(text)}", max_lines=2, subsequent_indent="  ")
    return "\n  ".join([name, *map(str.rstrip, lines)])


def _aligned(columns: list[tuple[list[str], bool]]) -> list[str]:
    room, padded = max(_WIDTH - 16 * (len(columns) - 1), _CELL), []
    for cells, words in columns:
        width = min(max(map(len, cells)), room)
        padded.append([f"{_cut(cell, room):{'<' if words else '>'}{width}}" for cell in cells])
    return ["  ".join(row) for row in zip(*padded, strict=True)]


def _wrapped(text: str, **options: Any) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH - 2, break_long_words=False, break_on_hyphens=False, **options
    )


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _as_html(self: Any) -> str:
    blocks = [_tag("strong", _title(self))]
    for part in _parts(self):
        if isinstance(part, Table):
            columns = [
                [_tag("td" if row else "th", cell, words) for row, cell in enumerate(cells)]
                for cells, words in _columns(part, _HTML_ROWS)
            ]
            heading, *rows = zip(*columns, strict=True)
            blocks += [_tag("p", part.caption)] * bool(part.caption) + [_table(rows, heading)]
        elif isinstance(part, Mapping):
            blocks.append(_table([_tag("th", k, True), _tag("td", part[k], True)] for k in part))
        elif isinstance(part, Bullets):
            blocks.append(_list(part))
        else:
            blocks.append(_tag("p", part))
    if warnings := getattr(self, "warnings", ()):
        blocks.append(_list(Bullets(counted(len(warnings), "warning"), warnings)))
    # The classes keep MathJax from reading a user's dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def _list(part: Bullets) -> str:
    items = "".join(_tag("li", brief(text)) for text in part.items)
    return f"{_tag('strong', part.heading)}<ul>{items}</ul>"


def _table(rows: Iterable[Sequence[str]], heading: Sequence[str] = ()) -> str:
    head = f"<thead><tr>{''.join(heading)}</tr></thead>" * bool(heading)
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return f'<table class="dataframe" style="margin-left: 0">{head}<tbody>{body}</tbody></table>'


def _tag(name: str, text: str, left: bool = False) -> str:
    """The only way by which text enters a page."""
    style = ' style="text-align: left"' * left
    return f"<{name}{style}>{html.escape(text)}</{name}>"
