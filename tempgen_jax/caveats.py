"""Warnings as values: a sentence that also holds its cause and its figures."""

import enum
from collections.abc import Iterable, Mapping
from typing import Any, Self


class Cause(enum.StrEnum):
    """The code of a warning. Stores and records keep these values, so none is ever reused.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.Cause.DIVERGED == "diverged"
        True
    """

    UNKNOWN = enum.auto()  # plain text, from a user or from a record that kept no codes

    # Reading data
    WIDE_ARRAY = enum.auto()  # more channels than steps
    FOOTER = enum.auto()
    BLANK_LINES = enum.auto()
    SENTINEL = enum.auto()  # a value that may stand for a missing one
    TIME_AS_SIGNAL = enum.auto()
    UNREAD_TIME = enum.auto()
    NO_TIME = enum.auto()
    SIMILAR_IDS = enum.auto()
    SKIPPED_STEPS = enum.auto()
    TRUNCATED_FILE = enum.auto()
    NO_CHECKSUM = enum.auto()
    WIDE_TABLE = enum.auto()  # its rows may be series

    # Dependence and mixing
    CYCLE = enum.auto()
    DRIFT = enum.auto()
    MEMORY = enum.auto()  # long memory
    SPIKE = enum.auto()
    BURST = enum.auto()
    SHORT = enum.auto()  # too few values to show how long dependence lasts
    FILTERED = enum.auto()
    SPARSE = enum.auto()  # almost no two neighbouring rows are observed
    HOLES = enum.auto()  # enough are, but too few to measure tau
    CAPPED_N_EFF = enum.auto()
    NO_MIXING_RATE = enum.auto()
    SHARED_SHOCKS = enum.auto()

    # Training and sweeps
    DIVERGED = enum.auto()
    COLLAPSED = enum.auto()
    UNDERFITTED = enum.auto()
    OVERFITTED = enum.auto()
    SHIFTED = enum.auto()
    NOT_LEARNT = enum.auto()
    NO_VALIDATION = enum.auto()
    UNSEEN_CLASS = enum.auto()
    CONSTANT_INPUT = enum.auto()
    UNEQUAL_TARGETS = enum.auto()
    SHORT_BUFFER = enum.auto()
    UNRELIABLE_N_EFF = enum.auto()
    UNKNOWN_TRUTH = enum.auto()
    FAILED_CHECK = enum.auto()
    SEEDS_ONLY = enum.auto()
    SEEDS_LEFT_OUT = enum.auto()
    RECORDS_LEFT_OUT = enum.auto()
    UNUSUAL_INPUT = enum.auto()  # to a forecaster: holes, or a record that is new

    # Stores and machines
    DAMAGED_SHARDS = enum.auto()
    LOOPBACK_ADDRESS = enum.auto()

    # Intervals and rankings
    MISSING_LOSSES = enum.auto()
    HEAVY_TAILS = enum.auto()
    CONSTANT_LOSS = enum.auto()
    ONE_SEED = enum.auto()
    NO_INTERVAL = enum.auto()
    SKIPPED_FORECASTS = enum.auto()
    EMPTY_COLUMN = enum.auto()
    DOMINANT_SERIES = enum.auto()
    FEW_CUTOFFS = enum.auto()
    UNSCALED_SERIES = enum.auto()
    RISING_LOSSES = enum.auto()

    # Bounds
    NOISY_NOISE_LEVEL = enum.auto()
    NOT_LEAST_SQUARES = enum.auto()

    # Studies and reports
    MISSING_FONT = enum.auto()
    PARTIAL_STUDY = enum.auto()  # less than the paper's data or grid
    UNEQUAL_UNITS = enum.auto()
    UNEQUAL_RATES = enum.auto()
    UNEQUAL_LEADS = enum.auto()  # of an ECG
    TOO_SHORT_TO_MATCH = enum.auto()
    MATCH_FAILED = enum.auto()
    SEARCH_FAILED = enum.auto()  # a Rademacher estimate fell short of a smaller class's
    THINNED = enum.auto()
    NO_SKILL = enum.auto()  # no clear gain on the mean or the last value
    LINEAR_WINS = enum.auto()
    FEW_TARGETS = enum.auto()
    PREPROCESSED = enum.auto()
    MANY_CHANNELS = enum.auto()


class Caveat(str):
    """One warning. It is its own text, and programs read its `code` and `figures`.

    Every `warnings` attribute holds these, and so does each `TempgenWarning`.

    Attributes:
        code: The cause.
        figures: The numbers and names in the sentence, as plain JSON values.

    Example:
        >>> import tempgen_jax as tg
        >>> caveat = tg.Caveat("2 of 6 trials diverged.", tg.Cause.DIVERGED, count=2, of=6)
        >>> print(caveat, caveat.code, caveat.figures)
        2 of 6 trials diverged. diverged {'count': 2, 'of': 6}
    """

    code: Cause
    figures: dict[str, Any]

    def __new__(cls, message: str, code: Cause = Cause.UNKNOWN, /, **figures: Any) -> Self:
        self = super().__new__(cls, message)
        self.code = code
        self.figures = {k: x.tolist() if hasattr(x, "tolist") else x for k, x in figures.items()}
        return self

    def reworded(self, message: str, /, **figures: Any) -> "Caveat":
        """The same cause in other words, with any further figures."""
        return Caveat(message, self.code, **(self.figures | figures))

    def to_json(self) -> dict[str, Any]:
        """The code, the message and the figures."""
        return {"code": self.code.value, "message": str(self), "figures": self.figures}


def as_caveat(saved: str | Mapping[str, Any]) -> Caveat:
    """A caveat from itself, from what `to_json` gave, or from plain text."""
    if isinstance(saved, str):
        return saved if isinstance(saved, Caveat) else Caveat(saved)
    known = saved["code"] in list(Cause)  # a later version may have more
    code = Cause(saved["code"]) if known else Cause.UNKNOWN
    return Caveat(saved["message"], code, **saved["figures"])


def one_per_cause(warnings: Iterable[str]) -> list[Caveat]:
    """Those with one cause as one warning, whose figure `each` lists the figures of its parts."""
    groups: dict[str, list[Caveat]] = {}
    for one in map(as_caveat, dict.fromkeys(warnings)):
        groups.setdefault(one if one.code is Cause.UNKNOWN else one.code, []).append(one)
    return [
        Caveat(" ".join(same), same[0].code, each=[one.figures for one in same])
        if len(same) > 1
        else same[0]
        for same in groups.values()
    ]
