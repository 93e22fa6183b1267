"""The sweeps' warnings of poor models, said once for a whole study."""

import collections
import contextlib
import re
import warnings
from collections.abc import Generator, Mapping, Sequence

from tempgen_jax.errors import TempgenWarning
from tempgen_jax.reporting import NO_BETTER

_DOUBT = re.compile(
    r"(The model(?: loses to|'s output has collapsed) .+?) in ([\d,]+ of [\d,]+ \w+)"
)
_OF_THE_MEAN = "The model loses to predicting the mean"


@contextlib.contextmanager
def held_back() -> Generator[None]:
    """Keep them off the terminal while sweeps run. The outcome has them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _DOUBT.pattern, TempgenWarning)
        yield


def gathered(said: Mapping[str, Sequence[str]], judged: bool = False) -> list[str]:
    """Each sweep's warnings. Several sweeps share one for each way in which a model is poor.

    Those are left out if the study has `judged` its models itself.
    """
    counts, others = collections.defaultdict(list), []
    for sweep, texts in said.items():
        for text in texts:
            if judged and _DOUBT.match(text):
                continue
            if len(said) > 1 and (doubt := _DOUBT.match(text)):
                counts[doubt[1]].append(f"{doubt[2]} of the sweep {sweep!r}")
            else:
                others.append(text)
    merged = [f"{doubt} in {', and '.join(where)}." for doubt, where in counts.items()]
    return [*merged, *others]


def joined(saved: Sequence[str], found: Sequence[str]) -> tuple[str, ...]:
    """A run's warnings and its analysis's, with those of poor models first."""
    if any(NO_BETTER in text for text in found):  # which says the same, and names the cells
        saved = [text for text in saved if not text.startswith(_OF_THE_MEAN)]
    return tuple(sorted(dict.fromkeys([*saved, *found]), key=lambda text: not _DOUBT.match(text)))
