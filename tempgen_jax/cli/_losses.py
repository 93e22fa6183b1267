"""A file of losses or forecasts, as the table and keywords that `rank` and `monitor` take."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tempgen_jax as tg
from tempgen_jax.cli._reading import print_remarks, read_options

_OF_ANY_FILE = ("dayfirst", "missing")  # of the options, those that the history shares


class Table(NamedTuple):
    frame: Any
    keywords: dict[str, Any]
    warnings: list[Any]  # on columns that were left out


def read_table(
    file: Path,
    models: list[str] | None,
    actual: str | None,
    losses: bool,
    loss: str | None,
    history: Path | None,
    id: list[str] | None,
    time: str | None,
    cutoff: str | None,
    read: list[str] | None,
) -> Table:
    """Read a backtest or a panel row for row, and one series as `tg.read` does."""
    from tempgen_jax.data import read_long
    from tempgen_jax.stats import backtests

    if losses and (actual is not None or loss is not None):
        raise tg.SettingsError("--actual and --loss score forecasts, so leave out --losses.")
    options: dict[str, Any] = read_options(read, id=id) | ({} if time is None else {"time": time})
    stated: dict[str, Any] = {"actual": False if losses else actual or options.pop("target", None)}
    stated |= {"id": options.get("id"), "cutoff": cutoff, "models": models, "forecasts": bool(loss)}
    head = read_long(file, [*(models or ()), *filter(None, (actual, cutoff))], **options)
    if head is None:
        roles, clock = backtests.layout(tg.columns(file, **options), time=False, **stated), []
    else:
        roles, clock = _roles(head, options.get("time"), stated)
    empty = [] if head is None or models else [n for n in head.empty if n not in roles.numbers]

    panel = options.get("id") or (roles.id and clock)
    if head and (roles.cutoff or ((panel or head.repeats) and not head.extra)):
        times = [clock] * bool(clock) + [[roles.cutoff]] * bool(roles.cutoff)
        with _all_taken(roles, bool(models)):
            frame = head.load(roles.numbers, roles.id, times)
        print_remarks(head)
        keywords = {"time": roles.time or False, "cutoff": roles.cutoff or False}
        if roles.cutoff or options.get("id"):  # otherwise the ID is a guess, and may count rows
            keywords["id"] = roles.id or False
        if roles.actual is None and not models:
            empty += [name for name in roles.numbers if frame[name].isna().to_numpy().all()]
            frame = frame.drop(columns=empty, errors="ignore")
    else:
        frame, keywords = _series(file, roles, options, bool(models)), {}
    chosen = list({**roles.points, **roles.quantiles}) if models else None
    unsaid = False if losses or models else None  # the values may tell
    keywords |= {"actual": roles.actual or unsaid, "loss": loss, "models": chosen}
    if history is not None:
        shared = {name: options[name] for name in _OF_ANY_FILE if name in options}
        keywords["history"] = _history(history, roles, clock, shared)
    return Table(frame, keywords, [backtests.empty_columns(empty)] if empty else [])


def _roles(head: Any, time: Any, stated: dict[str, Any]) -> tuple[Any, list[str]]:
    """The roles of a file's columns, and those that make its time together."""
    from tempgen_jax.stats import backtests

    clock = head.time if time else []
    roles = backtests.layout(head.names, head.texts, time=clock[0] if clock else time, **stated)
    if time is None:
        clock = [name for name in head.time if name not in (roles.cutoff, *roles.id)]
        if roles.time is not None and roles.time not in clock:
            clock = [roles.time]
        elif roles.time is None and head.counted and not stated["id"]:
            clock = []
    # Without cutoffs, a column of numbers may well be a part of a date, or a counter.
    kept = {*head.signals, *(head.numbers if roles.cutoff else ())}.difference(clock)
    kept |= {roles.actual, roles.cutoff, *roles.id, *clock[:1]}
    kept |= set(roles.numbers if stated["models"] else ())
    names = [name for name in head.names if name in kept]
    settled = {
        "id": roles.id or False,
        "actual": roles.actual or False,
        "cutoff": roles.cutoff or False,
    }
    return backtests.layout(names, time=clock[0] if clock else False, **stated | settled), clock


@contextlib.contextmanager
def _all_taken(roles: Any, chosen: bool) -> Iterator[None]:
    """Add to a reader's error that the column at fault may be no model."""
    try:
        yield
    except tg.DataError as error:
        if chosen or len(roles.numbers) < 2:
            raise
        raise tg.DataError(
            f"{error} All {len(roles.numbers):,} signals were taken as models. If some are not, "
            "name those that are with --column."
        ) from None


def _series(file: Path, roles: Any, options: dict[str, Any], chosen: bool) -> Any:
    """The rows of a recording, evenly spaced and oldest first."""
    with _all_taken(roles, chosen):
        series = tg.read(file, roles.numbers, **options)
    print_remarks(series)
    return series.to_frame().set_axis(roles.numbers, axis=1)


def _history(file: Path, roles: Any, clock: list[str], options: dict[str, Any]) -> Any:
    """The IDs, times and true values of earlier rows."""
    from tempgen_jax.data import read_long
    from tempgen_jax.stats import backtests

    if (head := read_long(file, [], **options)) is None:
        return tg.read(file, roles.actual)
    own = backtests.history_layout(head.names, roles, {}, head.signals)
    several = len(clock) > 1 or own.time is None
    times: list[Any] = head.time if several else [own.time]
    frame = head.load(own.numbers, own.id, [times] if times else [])
    print_remarks(head)
    return frame.rename(columns={times[0]: roles.time or "time"}) if times else frame
