"""Know a measure by its traced program, so that one column of a store has one meaning.

A function is traced on shapes alone, with a stand-in for the model. The store keeps those shapes,
so it can check the function again whichever models a later sweep has.
"""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tempgen_jax._windows import Task
from tempgen_jax.errors import SettingsError, StoreError
from tempgen_jax.models import Model, Params
from tempgen_jax.sweeps._design import probes
from tempgen_jax.sweeps._design.code import Traced, tracer
from tempgen_jax.sweeps._design.identity import digest
from tempgen_jax.sweeps._measures.named import Measure
from tempgen_jax.sweeps._store.folder import Store

Shapes = dict[str, Any]  # of the weights, a window, its target and its prediction, as JSON
# A measure's "built_in" name, or its "probes": each has "shapes", and the "digests" that they gave
# with the tracer that made each.
Record = dict[str, Any]


def shapes_of(model: Model, task: Task) -> Shapes:
    """Of all that a measure meets in a trial of `model`."""
    weights, outputs = probes.shapes_of(model, task)
    return {
        "weights": jax.tree.map(lambda x: [x.dtype.name, *x.shape], weights),
        "x": [model.receptive_field, task.inputs],
        "y": [*task.lead_axis, len(task.targets or range(task.inputs))],
        "prediction": [*task.lead_axis, outputs],
    }


def program_of(measure: Measure, shapes: Shapes) -> Traced:
    """A user's measure as a program, or its refusal. Stores keep its digest, as for `probes`."""

    def run(params: Params, initial: Params, *rest: Array) -> dict[str, Any]:
        return {"value": measure(params, initial, _StandIn(*rest))}

    if (key := digest(shapes)) not in measure.traced:
        weights = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x[1:], jnp.dtype(x[0])),
            shapes["weights"],
            is_leaf=lambda x: isinstance(x, list),
        )
        data = [[3, *shapes["x"]], [3, *shapes["y"]], shapes["prediction"]]
        data = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in data]
        count = jax.ShapeDtypeStruct((), jnp.int32)
        measure.traced[key] = Traced(measure.what, (run, (weights, weights, count, *data)))
    return measure.traced[key]


def records(
    measures: Sequence[Measure], used: Iterable[Shapes], store: Store | None, same_code: bool
) -> dict[str, Record]:
    """What `store` is to know of measures that will meet the shapes `used`, or its refusal."""
    known, found = stored_records(store), {}
    used = list(used) if any(not measure.built_in for measure in measures) else []
    for measure in measures:
        old = known.get(measure.name, {"built_in": measure.built_in, "probes": {}})
        if store is not None and old["built_in"] != measure.built_in:
            _refuse(measure, store, "is another function than")
        met = dict(old["probes"])
        for probe in met.values() if store is not None and not same_code else ():
            _check(measure, probe, store)  # pyright: ignore[reportArgumentType]
        for shapes in [] if measure.built_in else [*(x["shapes"] for x in met.values()), *used]:
            digests = met.get(digest(shapes), {}).get("digests", {})
            now = {program_of(measure, shapes).whole: tracer()}
            met[digest(shapes)] = {"shapes": shapes, "digests": now | digests}
        found[measure.name] = old | {"probes": met}
    return found


def stored_records(store: Store | None) -> dict[str, Record]:
    """Of the measures that some trial has. A name that none has yet is still free."""
    if store is None or store.manifest is None:
        return {}
    known = store.manifest.get("measures", {}).items()
    return {name: x for name, x in known if store.has_column(name)}


def _check(measure: Measure, probe: dict[str, Any], store: Store) -> None:
    try:
        now = program_of(measure, probe["shapes"])
    except SettingsError as error:
        _refuse(measure, store, "is another function than", f"On a stored model: {error} ")
    vouch = "If it computes the same, pass same_code=True. "
    if now.whole not in probe["digests"] and tracer() in probe["digests"].values():
        _refuse(measure, store, "has other code than", vouch)
    if now.whole not in probe["digests"] or now.calls_back:
        why = "It calls back to Python" if now.calls_back else "JAX or its settings have changed"
        _refuse(measure, store, "may have other code than", f"{why}, so no program tells. {vouch}")


def _refuse(measure: Measure, store: Store, how: str, more: str = "") -> NoReturn:
    raise StoreError(
        f"{measure.what} {how} the one that made that column of the store {store.folder}. {more}"
        "Give a new function a new name: trials whose weights are stored are not trained again."
    )


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _StandIn:
    """`Windows` without a model. Each argument of a method leaves its mark in the program."""

    count: Array
    _x: Array
    _y: Array
    _prediction: Array

    def predict(self, params: Params, x: Array) -> Array:
        return self._prediction * sum((jnp.sum(w) for w in jax.tree.leaves(params)), jnp.sum(x))

    def loss(self, params: Params) -> Array:
        return jnp.sum(self.predict(params, self._x) ** 2)

    def mean(self, function: Callable[[Array, Array], Any]) -> Any:
        return jax.tree.map(lambda x: jnp.mean(x, 0), jax.vmap(function)(self._x, self._y))
