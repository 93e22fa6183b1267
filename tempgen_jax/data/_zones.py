"""The name of a time zone, in a form that pandas takes."""

import datetime
import re
import zoneinfo
from typing import Any

import numpy as np

from tempgen_jax.errors import SettingsError


def zone_of(times: Any) -> str | None:
    """That of pandas' dates, if they have one."""
    if (zone := getattr(getattr(times, "dtype", None), "tz", None)) is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    return _offset(times.max().utcoffset())


def latest_offset(times: np.ndarray, offsets: np.ndarray | None) -> str | None:
    """A text file gives offsets and no zone, so the latest stands for what follows."""
    if offsets is None:
        return None
    return _offset(datetime.timedelta(microseconds=int(offsets[times.argmax()])))


def checked_zone(zone: Any) -> str:
    """`zone`, if it names one."""
    try:
        if not re.fullmatch(r"[-+]([01]\d|2[0-3]):[0-5]\d", zone):
            zoneinfo.ZoneInfo(zone)
    except (TypeError, ValueError, LookupError, OSError):
        raise SettingsError(f'zone looks like "Europe/Oslo" or "+01:00", not {zone!r}.') from None
    return zone


def _offset(offset: datetime.timedelta) -> str:
    hours, minutes = divmod(abs(round(offset.total_seconds() / 60)), 60)
    return f"{'-' if offset.total_seconds() < 0 else '+'}{hours:02}:{minutes:02}"
