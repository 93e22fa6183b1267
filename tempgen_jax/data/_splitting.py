"""Where a recording is cut: in time, or between whole records."""

from typing import Any


def in_time(series: Any) -> bool:
    """Whether `series` has several records, each of which is cut in time."""
    by = series.split_by or ("time" if series.concurrent and not series.labels else "record")
    return len(series.starts) > 1 and by == "time"


def split_note(series: Any) -> str:
    """How several records are split, and what that tests."""
    count = len(series.starts)
    if in_time(series):
        return (
            f"The {count:,} records are split in time, which tests these series later (split_by=)."
        )
    return f"The {count:,} records are split whole, which tests new series (split_by=)."
