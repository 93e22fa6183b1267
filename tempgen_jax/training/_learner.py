"""One trial, from its first weights to its scores. `fit` and every sweep are loops over this."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from tempgen_jax import _checks, _random, models
from tempgen_jax._display import Part, batch_of, count_weights, displayed
from tempgen_jax._windows import Task
from tempgen_jax.data import Series
from tempgen_jax.models import Model, ModelLike, Params
from tempgen_jax.training._faults import warn_if_poor
from tempgen_jax.training._fitted import Fitted
from tempgen_jax.training._inputs import checked_weights, prepare
from tempgen_jax.training._losses import (
    Metrics,
    MetricsLike,
    aligned,
    are_ours,
    as_metrics,
    target_losses,
)
from tempgen_jax.training._norm_control import penalty, within_layer_caps, within_path_cap
from tempgen_jax.training._optimizers import Optimizer, evaluation_point
from tempgen_jax.training._score import Predictor, Scores, baselines, has_diverged, score
from tempgen_jax.training._settings import PRECISIONS, Training, as_training
from tempgen_jax.training._shuffle import shuffled
from tempgen_jax.training._solve import Problem, reduced, solve, solved_part
from tempgen_jax.training._targets import (
    SCORE_BLOCK,
    Count,
    Run,
    Targets,
    check_block,
    read_run,
    stacked,
)
from tempgen_jax.training._validation import check_count, check_steps

_SUBSET = 8  # a curve's training loss is on one block of targets in this many


@displayed
class State(NamedTuple):
    """All that changes during training. Its shapes do not."""

    step: Array
    params: Params
    optimizer: Any
    kept: Params | None  # with early stopping, the best weights so far
    kept_step: Array
    kept_loss: Array
    checked: Array  # how many rows of the curve are filled
    curve: Array  # (checks, 2): the training and the validation loss
    keys: PRNGKeyArray  # of the order of the runs, and of the dropout

    def _display(self) -> list[Part]:
        weights = {"step": self.step, "params": count_weights(self.params, self.step)}
        return [batch_of(self.step) | weights | {"kept_step": self.kept_step}]


@dataclasses.dataclass(frozen=True)
class _Static:
    """What shapes a learner's programs. With a user's code, which may change, it has no equal."""

    model: Model = dataclasses.field(compare=False)
    metrics: Metrics = dataclasses.field(compare=False)
    settings: Any = dataclasses.field(compare=False)  # the structure of the `Training`
    task: Task
    form: models.Form
    code: Hashable
    steps: int | None = None  # if tracing lets them be seen
    jit: Any = dataclasses.field(default=None, compare=False)  # what keeps its compiled methods


def _jits() -> Any:
    """`jax.jit` of a new function each, so that their programs are freed with this."""
    return functools.cache(lambda function: jax.jit(functools.partial(function)))


_OUR_JITS = _jits()


@jax.tree_util.register_pytree_node_class
class Learner:
    """The training of one model on one series, as three pure functions.

    `init` makes a state, `step` advances it, and `finish` scores it. They are compiled on first
    use, and `jit`, `vmap`, `scan` and `grad` work through them in any order. A learner is a pytree,
    and may be made from traced values and settings. The arguments are those of `tg.fit`.

    The state is a pytree too. It has the weights as `state.params`, and the steps taken as
    `state.step`. The learning curve and a solved model's weights have no reverse derivative.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> x = tg.AR1(rho=0.8).sample(jax.random.key(0), 2000)
        >>> learner = tg.Learner(tg.TCN(depth=2), x, tg.Training(steps=100))
        >>> state = learner.init(jax.random.key(1))
        >>> for _ in range(learner.steps):
        ...     state = learner.step(state)
        >>> round(float(learner.finish(state).train_loss), 1)
        0.4
    """

    def __init__(
        self,
        model: ModelLike,
        values: ArrayLike | Series,
        training: Training | None = None,
        *,
        n: Count | None = None,
        metrics: MetricsLike | None = None,
    ) -> None:
        model, measures = models.as_model(model), as_metrics(metrics)
        task, training, parts, steps = prepare(model, values, as_training(training), n)
        accelerator = jax.default_backend() != "cpu"
        half = training.precision == "bf16"
        (form, *_), kernel = models.forms_for(models.trained_of(model), accelerator, half)
        ours = models.is_settled(model) and training._is_ours and are_ours(measures)
        structure = jax.tree.structure(training)
        code = (model, structure, measures, kernel) if ours else object()
        jit = _OUR_JITS if ours else _jits()
        self._static = _Static(model, measures, structure, task, form, code, steps, jit)
        self._training, self._parts, self._traced = training, parts, {}
        self._check_steps = check_steps(training, self._last)

    @classmethod
    def _on(
        cls,
        model: Model,
        task: Task,
        training: Training,
        parts: list[Targets],
        traced: Mapping[str, Any],
        checked_at: Any = None,
        metrics: Metrics = (),
        form: models.Form = "jax",
    ) -> Self:
        """A learner on targets that are ready. `traced` stands in for settings of the model.

        `checked_at` has the `check_steps`, which a caller can work out more cheaply than a program.
        """
        leaves, structure = jax.tree.flatten(training)
        static = _Static(model, metrics, structure, task, form, object())
        return cls.tree_unflatten(static, (leaves, parts, traced, checked_at))

    @property
    def steps(self) -> int:
        """How many steps the training takes. It is traced only if `n`, `steps` or the like is."""
        return self._last if self._static.steps is None else self._static.steps

    def init(self, key: PRNGKeyArray, params: Params | None = None) -> State:
        """The state before the first step. A model with a closed form is solved here.

        Args:
            key: Decides the initial weights, the order of the runs and the dropout.
            params: Weights to start from, for a warm start. The optimiser starts afresh.
        """
        return self._run(Learner._init, *self._checked_start(key, params))

    def step(self, state: State) -> State:
        """The state after one more step and any check that falls due. At the end it idles."""
        return state if self._solved else self._run(Learner._step, state)

    def finish(self, state: State) -> Fitted:
        """The kept weights of `state`, with their losses. It need not have reached the end."""
        return self._finished(state)

    def _finished(self, state: State) -> Fitted:
        fitted, scores = self._run(Learner._finish, state)
        if not models.is_naive(self._static.model) and not _checks.is_traced(fitted.train_loss):
            warn_if_poor(fitted, scores, [part.count for part in self._parts])
        return fitted

    # The start

    def _checked_start(self, key: Any, params: Any) -> tuple[Any, Any]:
        if params is not None:
            params = checked_weights(self._static.model, self._static.task, params)
        return _random.checked(key), params

    def _init(self, key: PRNGKeyArray, params: Params | None) -> State:
        return self._check_if_due(self._start(key, params))

    def _start(
        self, key: PRNGKeyArray, params: Params | None = None, problem: Problem | None = None
    ) -> State:
        """A caller may have the `problem` of least squares at hand, from another trial."""
        model, training = self._static.model, self._training
        keys, optimizer = _random.streams(key, ("init", "order", "dropout")), None
        params = self._fresh(keys[0], problem) if params is None else params
        if not self._solved:
            params = models.with_trained(model, params, self._capped)
            optimizer = Optimizer(training, self._last).init(models.trained_weights(model, params))
        zero, curve = jnp.int32(0), jnp.full((self._checks, 2), jnp.nan, jnp.float32)
        kept = params if training.keep == "best" and self._checks else None
        never = jnp.float32(jnp.inf)
        return State(zero, params, optimizer, kept, zero, never, zero, curve, keys[1:])

    def _fresh(self, key: PRNGKeyArray, problem: Problem | None) -> Params:
        model, task = self._static.model, self._static.task
        params, solution = models.initialise(key, model, task), None
        # A start takes no part in derivatives.
        still = self if self._solved else jax.lax.stop_gradient(self)
        if (linear := solved_part(model, task)) is not None:
            window = jnp.zeros((model.receptive_field, task.inputs), jnp.float32)
            jax.eval_shape(self._predictor(params), window)  # refuses outputs that do not fit
            ridge = still._traced.get("penalty", models.penalty_of(linear))
            solution = solve(linear, task, problem or still._problem(linear), ridge)
        params = models.from_solution(model, params, solution)
        if self._solved or solution is None or not task.classes or models.is_hybrid(model):
            return params
        # Least squares on labels gives logits the right direction, and too small a size.
        factors = 2 ** jnp.arange(0, 6.5, 0.5, dtype=jnp.float32)
        losses = jax.lax.map(
            lambda x: still._losses(optax.tree.scale(x, params), every=1)[0], factors
        )
        return optax.tree.scale(factors[jnp.argmin(losses)], params)

    def _problem(self, linear: Model) -> Problem:
        task, train = self._static.task, self._parts[0]
        blocks = train.tiles[SCORE_BLOCK]

        def block(index: Array) -> tuple[Array, Array, Array]:
            run = read_run(train, linear.receptive_field, task, SCORE_BLOCK, blocks.starts[index])
            return run.inputs, aligned(run.targets, task.outputs or task.inputs, task), run.scored

        return reduced(linear, task, block, blocks.count)

    # A step

    def _step(self, state: State) -> State:
        moved = self._descend(state, self._runs(state, state.step))
        return self._check_if_due(_chosen(state.step < self._last, moved, state))

    def _runs(self, state: State, steps: Array) -> Array:
        """The first row of each run that these steps train on."""
        runs = self._parts[0].tiles[self._training.chunk]
        salt = jax.random.key_data(state.keys[0])[0]
        return runs.starts[shuffled(salt, self._positions(steps), runs.count)]

    def _positions(self, steps: Array) -> Array:
        batch = self._training.batch
        return steps if batch == 1 else steps[..., None] * batch + jnp.arange(batch)

    def _descend(self, state: State, runs: Array) -> State:
        """One step of the optimiser, on the runs that start at those rows."""
        model, training, train = self._static.model, self._training, self._parts[0]
        whole = models.switched_on(model, state.params)
        # Dividing by the mean run, not by this one, gives a short run's targets no extra weight.
        mean_run = jnp.float32(train.count) / jnp.float32(train.tiles[training.chunk].count)

        def run_loss(params: Params, position: Array, first: Array) -> Array:
            key = jax.random.fold_in(state.keys[1], position)
            return self._total_loss(params, self._read(train, training.chunk, first), key)

        def objective(trained: Params) -> Array:
            params = self._applied(models.with_trained(model, whole, lambda _: trained))
            losses = run_loss if training.batch == 1 else jax.vmap(run_loss, (None, 0, 0))
            loss = jnp.mean(losses(params, self._positions(state.step), runs) / mean_run)
            return loss + self._penalty(params)

        chosen = training.precision and jax.default_matmul_precision(PRECISIONS[training.precision])
        with chosen or contextlib.nullcontext():
            trained, optimizer = Optimizer(training, self._last).step(
                objective, models.trained_weights(model, whole), state.optimizer, state.step
            )
        params = models.with_trained(model, whole, lambda _: self._capped(trained))
        return state._replace(step=state.step + 1, params=params, optimizer=optimizer)

    # Checks, for the learning curve and early stopping

    def _due(self, state: State) -> Array:
        """The step of the next check, or one past the end."""
        step = self._check_steps[jnp.minimum(state.checked, self._checks - 1)]
        return jnp.where(state.checked < self._checks, step, self._last + 1)

    def _check_if_due(self, state: State) -> State:
        if not self._checks:
            return state
        due = self._due(state) <= state.step
        return jax.lax.cond(due, self._check, lambda state, _: state, state, self._point(state))

    def _check(self, state: State, params: Params) -> State:
        """Put the weights of the next check on the curve, and keep them if they are the best."""
        params, step = self._applied(params), self._due(state)
        # Under vmap this runs for every lane, and should be brief for those that are not due.
        still, fixed = jax.lax.stop_gradient((self, params))
        losses = still._losses(fixed, step <= state.step)
        rows = self._check_steps == step  # a short run has several at a step
        curve = jnp.where(rows[:, None], losses, state.curve)
        state = state._replace(checked=state.checked + rows.sum(dtype=jnp.int32), curve=curve)
        if state.kept is None:
            return state
        # Without the penalty, the start could win before that has acted.
        loss = losses[1] + (still._penalty(fixed) if self._training.check_start else 0)
        better = (loss < state.kept_loss) | ~jnp.isfinite(state.kept_loss)
        return _chosen(better, state._replace(kept=params, kept_step=step, kept_loss=loss), state)

    def _losses(self, params: Params, needed: Any = True, every: int = _SUBSET) -> Array:
        """The mean loss on one training block in `every`, and on all validation targets or NaN."""
        train, *validation = self._parts
        length = check_block(self._training)
        blocks = train.tiles[length]
        some = -(-blocks.count // every)

        def add(index: Array, sums: Array) -> Array:
            centred = index * every + (blocks.count - 1) % every // 2
            run = self._read(train, length, blocks.starts[centred])
            for part in validation:  # in the same loop, so that the model is compiled once
                other = self._read(part, length, part.tiles[length].starts[index - some])
                run = _chosen(index < some, run, other)
            added = jnp.stack([self._total_loss(params, run), run.scored.sum()]).astype(jnp.float32)
            return sums + jnp.where(jnp.arange(2)[:, None] == (index >= some), added, 0)

        count = needed * (some + sum(part.tiles[length].count for part in validation))
        with jax.default_matmul_precision("highest"):
            sums = jax.lax.fori_loop(jnp.int32(0), count, add, jnp.zeros((2, 2), jnp.float32))
        return sums[:, 0] / sums[:, 1]

    # The end

    def _finish(self, state: State) -> tuple[Fitted, Scores]:
        params, kept_step = self._kept(state)
        scores = _differentiable_scores(self, params)
        losses, names = scores.losses["model"], ("train", "validation")
        diverged = has_diverged(losses[0], scores.losses["mean"][0])
        more: dict[str, Any] = {}
        if len(self._parts) > 1:
            more |= {"validation_loss": losses[1], "kept_step": kept_step}
        if self._checks:
            curves = {f"{name}_loss": x for name, x in zip(names, state.curve.T, strict=True)}
            more["curve"] = {"step": self._check_steps} | curves
        if scores.metrics:
            each = scores.metrics.items()
            more["metrics"] = {f"{p}_{k}": x for k, v in each for p, x in zip(names, v)}  # noqa: B905
        return Fitted(params, losses[0], self._parts[0].count, state.step, diverged, **more), scores

    def _kept(self, state: State) -> tuple[Params, Array]:
        """The weights to keep, and the step that they are from."""
        last = self._applied(self._point(state)), state.step
        if state.kept is None:
            return last
        # The starting weights must not hide a run that did nothing but blow up.
        latest = state.curve[state.checked - 1, 1]
        blown_up = (state.kept_step == 0) & has_diverged(latest, state.kept_loss)
        return _chosen(blown_up | (state.checked == 0), last, (state.kept, state.kept_step))

    def _scores(
        self, params: Params, rivals: Mapping[str, Predictor], field: int = 1, **options: bool
    ) -> Scores:
        """Of the model, the baselines and other `rivals` that read `field` rows, for each part."""
        static, loss, train = self._static, self._training.loss, self._parts[0]
        task, model = static.task, self._predictor(params)
        window = jax.ShapeDtypeStruct((static.model.receptive_field, task.inputs), jnp.float32)
        outputs = jax.eval_shape(model, window).shape[-1]
        predictors = {"model": model, **baselines(train, task, loss, outputs), **rivals}
        field = max(field, static.model.receptive_field)
        return jax.lax.map(
            lambda part: score(predictors, part, field, task, loss, static.metrics, **options),
            stacked(self._parts),
        )

    # What all of these share

    def _run(self, method: Callable[..., Any], *args: Any) -> Any:
        """`method`, compiled. One program serves any number of steps."""
        leaves, static = self.tree_flatten()
        bare = self.tree_unflatten(dataclasses.replace(static, steps=None, jit=None), leaves)
        return static.jit(method)(bare, *args)

    @property
    def _solved(self) -> bool:
        return models.is_solved(self._static.model)

    @property
    def _last(self) -> Any:
        return jnp.asarray(0 if self._solved else self._training.steps, jnp.int32)

    @property
    def _checks(self) -> int:
        return 0 if self._solved else check_count(self._training)

    def _read(self, targets: Targets, length: int, start: Array) -> Run:
        static = self._static
        return read_run(targets, static.model.receptive_field, static.task, length, start)

    def _predictor(self, params: Params, key: PRNGKeyArray | None = None) -> Predictor:
        """With a `key`, as in a step: with dropout, and at the training's precision."""
        static, traced = self._static, {k: self._traced.get(k) for k in ("depth", "dropout")}
        kernel = models.Kernel(static.form, key is not None and self._training.precision == "bf16")
        options = {"task": static.task, "dropout_key": key, "kernel": kernel}
        return functools.partial(models.predict, static.model, params, **options, **traced)

    def _total_loss(self, params: Params, run: Run, key: PRNGKeyArray | None = None) -> Array:
        loss, prediction = self._training.loss, self._predictor(params, key)(run.inputs)
        if callable(loss):  # its gradient may be NaN on the zeros that stand in unscored rows
            prediction = jnp.where(run.scored, prediction.T, jax.lax.stop_gradient(prediction.T)).T
        losses = target_losses(loss, prediction, run.targets, self._static.task)
        return jnp.sum(jnp.where(run.scored, losses, 0))

    def _point(self, state: State) -> Params:
        moved = functools.partial(evaluation_point, state=state.optimizer)
        return models.with_trained(self._static.model, state.params, moved)

    def _capped(self, trained: Params) -> Params:
        return within_layer_caps(models.trained_of(self._static.model), trained, self._training)

    def _applied(self, params: Params) -> Params:
        model, rest = self._static.model, (self._training, self._traced.get("depth"))
        if self._solved:
            return params
        network = models.trained_of(model)
        return models.with_trained(model, params, lambda x: within_path_cap(network, x, *rest))

    def _penalty(self, params: Params) -> Any:
        model, training = self._static.model, self._training
        if training.norm_penalty is None:
            return 0
        trained = models.trained_of(model), models.trained_weights(model, params)
        return training.norm_penalty * penalty(*trained, training, self._traced.get("depth"))

    def tree_flatten(self) -> tuple[Any, _Static]:
        leaves = jax.tree.leaves(self._training)
        return (leaves, self._parts, self._traced, self._check_steps), self._static

    @classmethod
    def tree_unflatten(cls, static: _Static, children: Any) -> Self:
        self = object.__new__(cls)
        self._static, (leaves, self._parts, self._traced, self._check_steps) = static, children
        self._training = static.settings.unflatten(leaves)
        return self

    def __repr__(self) -> str:
        steps = "" if self._static.steps is None else f", {self.steps:,} steps"
        return f"Learner({models.kind(self._static.model)}{steps})"


def _chosen(condition: Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), yes, no)


@jax.custom_jvp
def _differentiable_scores(learner: Learner, params: Params) -> Scores:
    return learner._scores(params, {})


@_differentiable_scores.defjvp
def _scores_jvp(primals: Any, tangents: Any) -> Any:
    # Reverse mode needs a loop of fixed length, which also visits the blocks without targets.
    return jax.jvp(lambda own, params: own._scores(params, {}, fixed=True), primals, tangents)
