"""A trained model with all that it needs to forecast newer data."""

import dataclasses
import functools
import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tempgen_jax import _checks, data, models
from tempgen_jax._display import Part, count_weights, displayed
from tempgen_jax._windows import Task
from tempgen_jax.errors import DataError, SettingsError, TempgenWarning
from tempgen_jax.models import Model, ModelLike, Params
from tempgen_jax.sweeps._design.identity import describe
from tempgen_jax.sweeps._forecaster import files
from tempgen_jax.sweeps._forecaster.inputs import inputs_of, template
from tempgen_jax.sweeps._store.manifest import task_from, task_json
from tempgen_jax.training import Preparation, likeliest

_RECORDS = 256  # that are forecast at once
_FOR_FRAMES = ("column", "id", "time", "where", "gaps", "repeats", "time_axis", "rate")


@displayed
@dataclasses.dataclass(frozen=True, eq=False)
class Forecaster:
    """A model with its weights, scaling and preprocessing. Made by `Results.forecaster`.

    Attributes:
        model: The model.
        params: Its weights.
        coverage: The share of its test errors that its bands hold, or None if it has no bands.
        read: The keywords of `tg.read` with which `predict` reads a file.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> series = tg.Series(np.arange(200.0) % 4, names="level")
        >>> results = tg.sweep(series, tg.Naive(4), tg.Training(horizon=range(1, 4)), seeds=1)
        >>> results.forecaster(0).predict(series)[["time", "forecast"]].values.tolist()
        [[200.0, 0.0], [201.0, 1.0], [202.0, 2.0]]
    """

    model: Model
    params: Params
    _task: Task
    _loss: str  # which says whether one output for two classes is a logit
    _preparation: Preparation
    coverage: float | None = None
    _bands: np.ndarray | None = None  # (2, leads, outputs): the errors' quantiles, over the scale
    read: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def leads(self) -> tuple[int, ...]:
        """How many steps ahead it forecasts."""
        return self._task.leads

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of those that it forecasts."""
        found = data.roles(like := template(self._preparation))
        names = [like.names[found.columns[at]] for at in found.targets or range(found.inputs)]
        return tuple(names[: self._outputs])

    def predict(
        self, series: data.Series | pd.DataFrame | pd.Series | str | os.PathLike[str] | ArrayLike
    ) -> pd.DataFrame:
        """Forecasts past the end of each record: time, lead, channel and forecast.

        They are in the data's units. Records with IDs add the column "id", and bands add "low" and
        "high". Without a clock, the time is the row's number. For labels, the forecast is the
        likeliest class.

        Args:
            series: The latest rows as they were read, with the columns and the rate of training.
                Its own steps, stride and scaling play no part. A file or a table is read first.

        Raises:
            DataError: It has other columns, another rate or too few rows.
        """
        given, task, like = self._series(series), self._task, template(self._preparation)
        found = inputs_of(given, self._preparation, self.model.receptive_field, task.leads)
        if models.is_naive(self.model) and not task.classes:
            made = found.levels.naive(found.rows, task.leads, models.unwrapped(self.model).season)
        elif task.classes:
            made = likeliest(self._run(found.windows), self._loss)
            made = np.array(like.class_names, object)[made] if like.class_names else made
        else:
            first = np.s_[..., : self._outputs]
            made = self._run(found.windows) * found.scale[first] + found.mean[first]
            made = found.levels.restored(made, found.rows, task.leads)
            if not np.isfinite(made).all():
                raise DataError(
                    "The forecasts are not finite. Check the last rows for missing values of the "
                    "target, and for values far from those of training."
                )
        records, leads, outputs = made.shape
        table: dict[str, Any] = {
            "id": np.array(found.ids, object).repeat(leads * outputs),
            "time": found.times.repeat(outputs),
            "lead": np.tile(np.repeat(task.leads, outputs), records),
            "channel": np.tile(np.array(self.channels, object), records * leads),
            "forecast": made.ravel(),
        }
        if self._bands is not None:
            low, high = made + self._bands[:, None] * found.scale[..., :outputs]
            table |= {"low": low.ravel(), "high": high.ravel()}
        return pd.DataFrame(table).iloc[:, 0 if given.ids or len(given.starts) > 1 else 1 :]

    def save(self, path: str | os.PathLike[str], *, read: Mapping[str, Any] | None = None) -> Path:
        """Write it into a folder, as JSON and plain arrays, for `tg.load_forecaster`.

        Args:
            path: The folder. A forecaster that is there is replaced, in one step.
            read: Keywords of `tg.read`, such as `{"id": "store"}`, for reading newer files.
        """
        kept = self.read if read is None else _checks.instance("read", read, Mapping, "a dict")
        leaves, task = jax.tree.leaves_with_path(self.params), self._task
        arrays = {f"weights {at}": _plain(x) for at, (_, x) in enumerate(leaves)}
        content = {
            "model": describe(self.model),
            "built_in": models.is_ours(self.model),
            "weights": [[getattr(key, "key", key) for key in keys] for keys, _ in leaves],
            "task": task_json(task),
            "loss": self._loss,
            "preparation": self._preparation.to_json(),
            "coverage": self.coverage,
            "read": json.loads(json.dumps(dict(kept), default=_as_keyword)),
        }
        return files.write(
            path, content, arrays | ({} if self._bands is None else {"bands": self._bands})
        )

    def _series(self, given: Any) -> data.Series:
        if isinstance(given, data.Series):
            return given
        if not isinstance(given, str | os.PathLike | pd.DataFrame | pd.Series):
            return data.Series(given)
        framed = isinstance(given, pd.DataFrame | pd.Series)
        read = {k: x for k, x in self.read.items() if k in _FOR_FRAMES or not framed}
        read = {k: x for k, x in read.items() if k not in ("target", "exclude", "preprocess")}
        if not (column := read.pop("column", None)):
            like, signals = template(self._preparation), data.columns(given, **read)
            used = {like.names[at].strip().casefold() for at in data.roles(like).columns}
            column = [name for name in signals if name.strip().casefold() in used]
            column = column if len(column) >= self._task.inputs else signals
        series = data.read(given, column or None, **read)
        for caveat in series.warnings:
            warnings.warn(caveat, TempgenWarning, stacklevel=3)
        return series

    def _run(self, windows: np.ndarray) -> np.ndarray:
        """(records, leads, outputs), scaled."""
        run, size = models.jitted(self.model, _forecasts, 2), min(len(windows), _RECORDS)
        padded = np.pad(windows, ((0, -len(windows) % size), (0, 0), (0, 0)))
        made = [run(self.params, x, self._task) for x in np.split(padded, len(padded) // size)]
        return np.concatenate(made)[: len(windows)].reshape(len(windows), len(self.leads), -1)

    @functools.cached_property
    def _outputs(self) -> int:
        window = jax.ShapeDtypeStruct((1, self.model.receptive_field, self._task.inputs), "float32")
        run = functools.partial(_forecasts, self.model, task=self._task)
        return jax.eval_shape(run, self.params, window).shape[-1]

    def _display(self) -> list[Part]:
        trained, leads = self._preparation, self.leads
        about = {
            "model": models.kind(self.model),
            "params": count_weights(self.params),
            "channels": self.channels,
            "leads": f"{leads[0]} to {leads[-1]}"
            if isinstance(self._task.horizon, range)
            else leads,
            "a row every": trained.clock and str(trained.clock),
            "records": len(trained.ids) if len(trained.ids) > 1 else None,
            "preprocess": trained.settings["preprocess"],
            "scaling": trained.settings["scaling"],
            "bands": f"{self.coverage * 100:.4g}%" if self.coverage else "none",
        }
        return [about]


def load_forecaster(path: str | os.PathLike[str], *, model: ModelLike | None = None) -> Forecaster:
    """Open what `Forecaster.save` wrote. Nothing in it is run as code.

    Args:
        path: The folder, or the `--out` of a `tempgen run forecast`.
        model: The model, if it is your own: the file holds its weights and not its code.

    Example:
        >>> import tempfile
        >>> import tempgen_jax as tg
        >>> results = tg.sweep(tg.AR1(), tg.Ridge(2), over={"n": [500]}, seeds=1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     tg.load_forecaster(results.forecaster(0).save(folder)).model.lags
        2
    """
    content, arrays = files.read(path)
    kind, task = content["model"]["type"], task_from(content["task"])
    if model is None and not content["built_in"]:
        raise SettingsError(
            f"The forecaster {path} holds the weights of {kind}, which is your own code. Load it "
            "in Python, with tg.load_forecaster(path, model=...)."
        )
    params: dict[str, Any] = {}
    for at, (*parents, name) in enumerate(content["weights"]):
        node = functools.reduce(lambda node, key: node.setdefault(key, {}), parents, params)
        node[name] = arrays[f"weights {at}"]
    model = models.rebuilt(content["model"]) if model is None else models.as_model(model)
    now, then = json.loads(json.dumps(describe(model))), content["model"]
    other = [name for name in now if name in then and now[name] != then[name]]
    if other or _shapes(models.weight_shapes(model, task)) != _shapes(params):
        what = f"{other[0]} = {then[other[0]]!r}" if other else "weights of other shapes"
        raise SettingsError(f"The saved model has {what}. Pass the model that was trained.")
    preparation = Preparation.from_json(content["preparation"])
    bands = content["coverage"], arrays.get("bands")
    return Forecaster(model, params, task, content["loss"], preparation, *bands, content["read"])


def _forecasts(model: Model, params: Params, windows: jax.Array, task: Task) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return jax.vmap(lambda x: models.predict(model, params, x, task=task)[0])(windows)


def _shapes(params: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(at): x.shape for at, x in jax.tree.leaves_with_path(params)}


def _plain(weights: Any) -> np.ndarray:
    """NumPy's files have no bfloat16."""
    return np.asarray(weights, np.promote_types(weights.dtype, np.float32))


def _as_keyword(value: Any) -> Any:
    return sorted(value, key=str) if isinstance(value, set) else str(_checks.plain(value))
