"""The `--read KEY=VALUE` option, which passes any keyword of `tg.read`."""

import ast
import sys
from typing import Any

from tempgen_jax.caveats import one_per_cause
from tempgen_jax.errors import SettingsError

_WORDS = {"true": True, "false": False, "tab": "\t", "\\t": "\t", "space": " "}


def read_options(
    pairs: list[str] | None, preprocess: list[str] | None = None, id: list[str] | None = None
) -> dict[str, Any]:
    """The keywords. A value is a Python literal, as error messages spell it, or else plain text."""
    options: dict[str, Any] = {"preprocess": preprocess} if preprocess else {}
    options |= {"id": id} if id else {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals or key.strip() in ("path", "column"):
            raise SettingsError(
                f"--read takes a keyword as KEY=VALUE, such as dayfirst=true, not {pair!r}."
            )
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            value = _WORDS.get(text.lower(), text)
        if key.strip() in ("sheet", "key") and isinstance(value, float):
            value = text.strip()  # the sheet 2024.10 is not 2024.1
        options[key.strip()] = value
    return options


def print_remarks(series: Any) -> None:
    """Show on stderr what the reader guessed, and what it found suspect."""
    for kind, texts in (("note", series.notes), ("warning", one_per_cause(series.warnings))):
        for text in texts:
            print(f"{kind}: {text}", file=sys.stderr)
