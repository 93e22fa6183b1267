"""A recording in memory, with the settings that say how a sweep uses it."""

import itertools
import math
import re
import warnings
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from tempgen_jax import _checks
from tempgen_jax._arrays import OVER_TIME, as_numbers
from tempgen_jax._display import Part, Table, displayed
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data._channels import positions, roles
from tempgen_jax.data._names import spelled
from tempgen_jax.data._records import Record, joined
from tempgen_jax.data._splitting import cut, in_time, offsets, record_ids, records_of
from tempgen_jax.data._steps import Cycle, Fitting, Seasonal, Step, as_steps
from tempgen_jax.data._zones import checked_zone, zone_of
from tempgen_jax.errors import DataError, SettingsError, TempgenWarning

if TYPE_CHECKING:
    import pandas as pd

Scaling = Literal["standard", "robust", "naive", "none"] | str  # "naive" may take a season
Cycles = dict[int, dict[int, Cycle]]  # by the place of the step, and then by channel
SplitBy = Literal["time", "record"]

_DESCRIPTIVE = {"descriptive": True}

# Arrays that a Series has copied, checked and frozen, so that `replace` need not do it again.
_checked: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()


@displayed
@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """An evenly sampled recording, and how to split it.

    `values` stays as it was read. `prepared()` and `np.asarray(series)` give the rows after
    preprocessing and thinning. `dataclasses.replace` shares the values.

    Args:
        values: Shape (time,) or (time, channels), oldest first, NaN or masked where missing.
            Kept as a read-only float64 copy of shape (time, channels), and never thinned.
            A panel of shape (records, time, channels) is laid end to end, and sets `starts`.
        names: A name for each channel. By default "x", or "x1", "x2" and so on.
        rate: Rows of `values` per second, if known.
        origin: The name of the file, without its folder.
        notes: Every guess made in reading the file.
        warnings: What looks wrong with the values.
        stride: Use every `stride`-th row.
        test_fraction: The share of rows, at the end, that is the test period.
        buffer: The embargo: rows dropped between training and test. By default 2% of the rows.
        preprocess: Steps such as `BandPass` and `Difference`, or their texts, applied in order.
        scaling: How a sweep scales each channel, by its training rows: "standard" (mean and
            standard deviation), "robust" (median and interquartile range), "naive:24" (mean,
            and the mean absolute change over 24 rows, as in MASE; "naive" is over 1) or "none".
        starts: The first row of each record. `Series.join` sets it.
        target: The channel or channels to predict. The others are then covariates.
        exclude: Channels that are kept out of the model's inputs.
        labels: Whether the one target holds classes, numbered from 0. By default it does if it
            was text in the file, or is trained on with a classification loss.
        times: The date or number of each row of `values`, if known.
        class_names: The text that each label stood for in the file.
        folds: Cut the test period into this many successive ones, for a rolling backtest.
        fold: Which of them is tested on, from 0. All rows before its buffer are trained on.
        units: The physical unit of each channel, by its name, where the file states one.
        ids: The ID of each record, if they have any.
        concurrent: Whether the records ran side by side. `tg.read` sets it where their times
            overlap, and for a wide file.
        split_by: How several records are split: each in "time", which tests these series later,
            or by whole "record", which tests new series. By default in time if they are concurrent
            and hold no labels.
        zone: The time zone of `times`, which are in UTC: a name, or an offset such as "+01:00".

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> series = tg.Series([3.0, 1.0, np.nan, 1.0, 5.0, 9.0], names="level", stride=2)
        >>> series.values.shape, np.asarray(series).ravel().tolist()
        ((6, 1), [3.0, nan, 5.0])
    """

    values: np.ndarray
    names: tuple[str, ...] = field(default=(), metadata=_DESCRIPTIVE)
    rate: float | None = field(default=None, metadata=_DESCRIPTIVE, kw_only=True)
    origin: str = field(default="", metadata=_DESCRIPTIVE, kw_only=True)
    notes: tuple[str, ...] = field(default=(), metadata=_DESCRIPTIVE, kw_only=True)
    warnings: tuple[Caveat, ...] = field(default=(), metadata=_DESCRIPTIVE, kw_only=True)
    stride: int = field(default=1, kw_only=True)
    test_fraction: float = field(default=0.2, kw_only=True)
    buffer: int | None = field(default=None, kw_only=True)
    preprocess: tuple[Step, ...] = field(default=(), kw_only=True)
    scaling: Scaling = field(default="standard", kw_only=True)
    starts: tuple[int, ...] = field(default=(0,), metadata=_DESCRIPTIVE, kw_only=True)
    target: tuple[str, ...] = field(default=(), kw_only=True)
    exclude: tuple[str, ...] = field(default=(), kw_only=True)
    labels: bool | None = field(default=None, kw_only=True)
    times: np.ndarray | None = field(default=None, metadata=_DESCRIPTIVE, kw_only=True)
    class_names: tuple[str, ...] = field(default=(), metadata=_DESCRIPTIVE, kw_only=True)
    folds: int = field(default=1, kw_only=True)
    fold: int = field(default=0, kw_only=True)
    units: Mapping[str, str] = field(default_factory=dict, metadata=_DESCRIPTIVE, kw_only=True)
    ids: tuple[str, ...] = field(default=(), metadata=_DESCRIPTIVE, kw_only=True)
    concurrent: bool = field(default=False, metadata=_DESCRIPTIVE, kw_only=True)
    split_by: SplitBy | None = field(default=None, kw_only=True)
    zone: str | None = field(default=None, metadata=_DESCRIPTIVE, kw_only=True)

    def __post_init__(self) -> None:
        given = self.values if _is_checked(self.values, 2) else _numbers(self.values)
        values = frozen(given)
        channels, panel = values.shape[1], given.ndim == 3
        steps, said = given.shape[panel], _checks.several("A Series' warnings", self.warnings)
        remarks = tuple(one if isinstance(one, Caveat) else Caveat(str(one)) for one in said)
        if values is not given:
            remarks = tuple(one for one in remarks if one.code is not Cause.WIDE_ARRAY)
            if channels > steps:
                fix = "values.swapaxes(1, 2)" if panel else "values.T, or a panel values[..., None]"
                text = (
                    f"The array has more channels than steps: {channels:,} and {steps:,}. You may "
                    f"have meant {fix}."
                )
                remarks += (Caveat(text, Cause.WIDE_ARRAY, channels=channels, steps=steps),)
                warnings.warn(remarks[-1], TempgenWarning, stacklevel=3)
        names = _texts(self.names)
        if not names:
            names = ("x",) if channels == 1 else tuple(f"x{i + 1}" for i in range(channels))
        if len(names) != channels:
            raise SettingsError(
                f"names has {len(names)} entries for values of shape {values.shape}. "
                "Give one name a channel, with time along the first axis."
            )
        cleaned = {
            "values": values,
            "names": names,
            "rate": None if self.rate is None else _checks.real("rate", self.rate, above=0),
            "notes": _texts(self.notes),
            "warnings": remarks,
            "stride": _checks.whole("stride", self.stride),
            "test_fraction": _checks.real("test_fraction", self.test_fraction, above=0, below=1),
            "buffer": None if self.buffer is None else _checks.whole("buffer", self.buffer, low=0),
            "preprocess": as_steps(self.preprocess),
            "scaling": _scaling(self.scaling),
            "starts": _starts(range(0, len(values), steps) if panel else self.starts, len(values)),
            "target": tuple(spelled(positions("target", self.target, names), names)),
            "exclude": tuple(spelled(positions("exclude", self.exclude, names), names)),
            "labels": None if self.labels is None else _checks.flag("labels", self.labels),
            "times": None if self.times is None else _fitted(self.times, given.shape[: 1 + panel]),
            "zone": zone_of(self.times) if self.zone is None else checked_zone(self.zone),
            "class_names": _texts(self.class_names),
            "units": _units(self.units, names),
            "folds": (folds := _checks.whole("folds", self.folds)),
            "fold": _checks.whole(f"With folds={folds}, fold", self.fold, 0, folds - 1),
        }
        ids, by = _texts(self.ids), self.split_by
        cleaned |= {
            "ids": ids if len(ids) == len(cleaned["starts"]) else (),  # `replace` may outdate them
            "concurrent": _checks.flag("concurrent", self.concurrent)
            and len(cleaned["starts"]) > 1,
            "split_by": None if by is None else _checks.choice("split_by", by, get_args(SplitBy)),
        }
        vars(self).update(cleaned)
        roles(self)  # refuses settings that conflict

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.times is not None:
            read_only(self.times)

    @classmethod
    def join(cls, records: Iterable["Series"]) -> "Series":
        """Several records as one source, with the settings of the first.

        A sweep tests on the last `test_fraction` of the records, at least one, and trains on the
        others, unless `split_by` is "time". No window, filter or filled hole crosses from one
        record to the next.

        Example:
            >>> import tempgen_jax as tg
            >>> tg.Series.join([tg.Series([1, 2, 3]), tg.Series([7, 8])]).starts
            (0, 3)
        """
        records = list(records) if isinstance(records, Iterable) else []
        if not records or not all(isinstance(record, Series) for record in records):
            raise SettingsError("join takes a list of Series. Read each record with tg.read.")
        first, starts, rows, seen = records[0], [], 0, {}
        for number, record in enumerate(records, 1):
            _check_alike(first, record, number)
            if (twin := seen.setdefault(hash(record.values.tobytes()), number)) != number:
                raise DataError(
                    f"Records {twin} and {number} hold the same values, so a model could be "
                    "tested on its training data. Give each record once."
                )
            starts += [rows + start for start in record.starts]
            rows += len(record.values)
        times: list[Any] = [record.times for record in records]
        kinds = {None if t is None else t.dtype.kind in "iuf" or t.dtype.kind for t in times}
        classes = sorted({name for record in records for name in record.class_names})
        ids = [name for record in records for name in record.ids or [record.origin]]
        return replace(
            first,
            values=frozen(np.concatenate([_relabelled(r, classes) for r in records]), copy=None),
            times=np.concatenate(times) if len(kinds) == 1 and None not in kinds else None,
            class_names=classes,
            origin=", ".join(record.origin for record in records if record.origin),
            notes=tuple(_from(record, note) for record in records for note in record.notes),
            warnings=tuple(
                one.reworded(_from(record, one), origin=record.origin)
                for record in records
                for one in record.warnings
            ),
            starts=tuple(starts),
            ids=tuple(ids) if len(set(ids)) == len(starts) and all(ids) else (),
            concurrent=False,
        )

    def prepared(self) -> "Series":
        """The rows after preprocessing and thinning, unscaled, as a series with no steps left.

        A missing row stands between two records, and a second call adds none. Filled rows are no
        longer marked, so give a sweep the original.
        """
        apart = np.isnan(self.values[list(self.starts[1:])]).all()
        if apart and not self.preprocess and self.stride == 1:
            return self
        whole = joined(processed(self), self.stride)
        return replace(
            self,
            values=frozen(whole.values),
            times=None if self.times is None else self.times[whole.rows],
            rate=whole.rate and whole.rate / self.stride,
            stride=1,
            buffer=self.buffer and math.ceil(self.buffer * len(whole.rows) / len(self.values)),
            preprocess=(),
            starts=tuple(np.searchsorted(whole.rows, self.starts).tolist()),
        )

    def to_frame(self) -> "pd.DataFrame":
        """The rows after preprocessing and thinning, with no row between two records.

        The index is "time", or "row" without times. Several records put "id" before it, and then
        it is "time" only if they are concurrent: equal entries mean the same moment.

        Example:
            >>> import tempgen_jax as tg
            >>> tg.Series.join([tg.Series([1, 2]), tg.Series([7])]).to_frame().index.tolist()
            [(0, 0), (0, 1), (1, 0)]
        """
        import pandas as pd

        whole = joined(processed(self), self.stride, apart=False)
        record = records_of(self, whole.rows)
        several = len(self.starts) > 1
        timed = (self.concurrent or in_time(self)) if several else self.times is not None
        if timed and self.times is not None:
            index = pd.Index(self.times[whole.rows], name="time")
        else:
            index = pd.Index(
                whole.rows - np.take(self.starts, record), name="time" * timed or "row"
            )
        if several:
            ids = pd.Categorical.from_codes(record, pd.Index(record_ids(self)))
            index = pd.MultiIndex.from_arrays([ids, index], names=["id", index.name])
        return pd.DataFrame(whole.values, index, pd.Index(self.names))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        plain = not self.preprocess and len(self.starts) == 1
        rows = self.values[:: self.stride] if plain else self.prepared().values
        return np.array(rows, dtype=dtype, copy=copy)

    def _display(self) -> list[Part]:
        about: dict[str, Any] = {"origin": self.origin, "rows": len(self.values)}
        about["records"] = len(self.starts) if len(self.starts) > 1 else None
        if self.times is not None:
            ends = self.times.min(), self.times.max()
            if self.times.dtype.kind == "M":
                ends = np.datetime_as_string(ends, "auto")
            about["times"] = f"{ends[0]} to {ends[1]}"
        about["rate"] = self.rate and f"{self.rate:.4g} Hz"
        changed = [f.name for f in fields(self) if not f.metadata and f.default is not MISSING]
        about |= {n: getattr(self, n) for n in changed if getattr(self, n) != getattr(Series, n)}
        seen = [column[~np.isnan(column)] for column in self.values.T]
        table = {"channel": self.names, "missing": [len(self.values) - len(x) for x in seen]}
        if self.units:
            table["unit"] = [self.units.get(name) for name in self.names]
        with np.errstate(all="ignore"):
            for measure in ("mean", "std", "min", "max"):
                table[measure] = [getattr(x, measure)() if x.size else None for x in seen]
        return [about, Table(table, "As read, before any preprocessing:" * bool(self.preprocess))]


def _scaling(given: Any) -> str:
    if isinstance(given, str) and (found := re.fullmatch(r"(?i)naive[:= ] *(.*)", given.strip())):
        if not re.fullmatch(r"[1-9][0-9]{0,8}", found[1]):
            raise SettingsError(f'Give the season in rows, as in "naive:24", not {given!r}.')
        return f"naive:{found[1]}".removesuffix(":1")
    return _checks.choice("scaling", given, ("standard", "robust", "naive", "none"))


def _check_alike(first: Series, record: Series, number: int) -> None:
    which = f"Record {number} ({record.origin})" if record.origin else f"Record {number}"
    if len(record.names) != len(first.names):
        raise DataError(
            f"{which} has {len(record.names)} channel(s), and the first has {len(first.names)}. "
            "Read the same columns from each."
        )
    if not math.isclose(record.rate or 0, first.rate or 0, rel_tol=1e-6):
        raise DataError(
            f"{which} has the rate {record.rate} Hz, and the first has {first.rate}. Give each "
            "the same Resample step alone, join their prepared() copies, and then add other steps."
        )


def _relabelled(series: Series, classes: list[str]) -> np.ndarray:
    """The values, with labels that were text numbered by their place in `classes`."""
    if not series.class_names or (label := roles(series).label) is None:
        return series.values
    labels = (values := series.values.copy())[:, label]
    codes, seen = np.array([*map(classes.index, series.class_names)]), ~np.isnan(labels)
    labels[seen] = codes[labels[seen].astype(int)]
    return values


def _from(record: Series, text: str) -> str:
    return f"{record.origin}: {text}" if record.origin else text


def _units(given: Any, names: tuple[str, ...]) -> dict[str, str]:
    """Those that `replace` carries over to other channels are dropped."""
    units = _checks.instance("units", given, Mapping, 'a dict, such as {"x": "mV"}')
    return {name: str(units[name]) for name in names if units.get(name)}


def _starts(starts: Any, rows: int) -> tuple[int, ...]:
    listed = [_checks.whole("A start", start, 0) for start in np.atleast_1d(starts)]
    if listed[:1] != [0] or listed != sorted(set(listed)) or listed[-1] >= rows:
        raise SettingsError(f"starts must rise from 0 and stay below {rows:,}, not {starts!r}.")
    return tuple(listed)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(str, _checks.several("A Series' names or remarks", value)))


def frozen(values: Any, copy: bool | None = True) -> np.ndarray:
    """`values` as a read-only float64 array (time, channels). A reader's own needs no copy."""
    if _is_checked(values, 2):
        return values
    array = np.array(_numbers(values), order="C", copy=copy)
    array = array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
    infinite = np.isinf(array).any(axis=1)
    if infinite.any():
        raise DataError(
            f"The series is infinite at index {infinite.argmax():,}. Use NaN for a missing value."
        )
    return read_only(array)


def read_only(array: np.ndarray) -> np.ndarray:
    """`array`, read-only from now on, and not to be copied or checked again."""
    array.flags.writeable = False
    _checked[id(array)] = array
    return array


def _is_checked(array: Any, axes: int) -> bool:
    return array is not None and _checked.get(id(array)) is array and array.ndim == axes


def _numbers(values: Any) -> np.ndarray:
    shapes = (*OVER_TIME, "records time channels")
    return as_numbers(values, "A series", shapes, fix="To read a file, use tg.read(path).")


def _fitted(times: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """One time a row. Those that `replace` carries over to other values are dropped."""
    if _is_checked(times, 1) and times.shape != shape[1:]:
        return times if len(times) == math.prod(shape) else None
    try:
        plain = np.asarray(times[:1]).dtype.kind in "iufmM"
        array = np.asarray(times, None if plain else "datetime64[us]")  # pandas gives UTC
    except (TypeError, ValueError, LookupError) as cause:
        raise DataError(f"times must hold numbers or dates: {cause}.") from None
    if array.shape not in (shape, shape[-1:], (math.prod(shape),)):
        raise DataError(f"times has shape {array.shape}, not {shape}. Give one time for each row.")
    return read_only(np.resize(array, math.prod(shape)))  # a panel's records may share their times


def processed(
    series: Series,
    train_stop: Any = None,
    cycles: Cycles | None = None,
    later: Any = None,
    count: int | None = None,
) -> list[Record]:
    """Each record after the series' steps, or the first `count` of them, and unthinned.

    All channels keep their places. Labels and unused channels are taken from the source rows.

    Args:
        series: The recording.
        train_stop: The steps are fitted on the rows before it.
        cycles: Those that are known. Any that are fitted here are added to it.
        later: Each record's place in the cycles, if that is not `offsets(series)`.
        count: How many steps to apply.
    """
    steps, values, used = series.preprocess[:count], series.values, roles(series)
    stop = cut(series).train_stop if train_stop is None and steps else train_stop
    cycles = {} if cycles is None else cycles
    if later is None:
        seasonal = any(isinstance(step, Seasonal) for step in steps)
        later = offsets(series) if seasonal else [0] * len(series.starts)

    def stepped(part: np.ndarray, channels: list[int]) -> list[Record]:
        edges = itertools.pairwise([*series.starts, len(values)])
        records = [
            Record(part[a:b], np.arange(a, b), np.zeros(b - a, bool), series.rate, offset)
            for (a, b), offset in zip(edges, later, strict=True)
        ]
        for at, step in enumerate(steps):
            records = step._apply(records, Fitting(stop, channels, cycles.setdefault(at, {})))
        return records

    if not steps or not (series.exclude or used.classes):
        return stepped(values, list(range(values.shape[1])))
    inputs = [i for i in used.columns[: used.inputs] if i != used.label]
    both = stepped(values[:, inputs] if inputs else np.zeros((len(values), 1)), inputs or [-1])
    records = [record._replace(values=values[record.rows]) for record in both]
    for record, done in zip(records, both, strict=True):
        record.values[:, inputs] = done.values
    for i in set(used.columns[used.inputs :]) - {used.label}:  # alone, so its holes stay its own
        for record, done in zip(records, stepped(values[:, [i]], [i]), strict=True):
            record.values[:, i] = np.where(done.filled, np.nan, done.values[:, 0])
    return records
