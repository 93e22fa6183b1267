"""The training loop, as `start`, `advance` and `finish`, so that it can run in segments."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from tempgen_jax import _random
from tempgen_jax._windows import Task
from tempgen_jax.models import (
    Model,
    Params,
    initialise,
    is_solved,
    penalty_of,
    predict,
    starts_solved,
    unwrapped,
)
from tempgen_jax.training._descent.norm_control import (
    Depth,
    check_norm_control,
    penalty,
    within_layer_caps,
    within_path_cap,
)
from tempgen_jax.training._descent.optimizers import Optimizer, evaluation_point
from tempgen_jax.training._descent.shuffle import shuffled
from tempgen_jax.training._losses import aligned, target_losses
from tempgen_jax.training._score import SCORE_BLOCK, has_diverged
from tempgen_jax.training._settings import PRECISIONS, Training
from tempgen_jax.training._solve import solve
from tempgen_jax.training._targets import Count, Run, Targets, run_reader, run_starts
from tempgen_jax.training._validation import check_count, check_steps

_SUBSET = 8  # a curve's training loss is on one block of targets in this many
_MOST_SOLVED = 2048  # inputs of a least-squares start, whose cost grows with their cube


class State(NamedTuple):
    """All that changes during training. Its shapes do not."""

    step: Array
    params: Params
    optimizer: Any
    checked: Array  # how many rows of the curve are filled
    curve: Array  # (checks, 2): the training and the validation loss
    kept: Params | None  # with keep="best", the best weights so far
    kept_step: Array
    kept_loss: Array


class Learner:
    """One model's training. It holds only what never changes, so each method is pure.

    `training` is `settled`. `depth` and `ridge` stand in for the model's own depth and penalty, and
    may be traced. With `native`, steps and checks ask for the native convolution.
    """

    def __init__(
        self,
        key: Any,  # the user's, which `_random` checks
        model: Model,
        task: Task,
        training: Training,
        train: Targets,
        validation: Targets | None = None,
        depth: Depth = None,
        ridge: Any = None,
        native: bool = False,
    ) -> None:
        check_norm_control(model, training, task)
        self._model, self._task, self._training, self._depth = model, task, training, depth
        self._train, self._validation, self._native = train, validation, native
        self._ridge = penalty_of(model) if ridge is None else ridge
        self._keys = _random.streams(key, ("init", "order", "dropout"))
        self._solved, self._normed = is_solved(model), unwrapped(model)
        self.steps = jnp.asarray(0 if self._solved else training.steps_for(train.count), jnp.int32)
        self._checks = 0 if self._solved else check_count(training)
        self._check_steps = check_steps(training, self.steps)

    def start(self) -> State:
        """The state before the first step. A model with a closed form is solved here."""
        model, training = self._model, self._training
        if self._solved:
            params, optimizer = self._solution(), None
        else:
            params = initialise(self._keys[0], model, self._task)
            if starts_solved(model) and _inputs(params) <= _MOST_SOLVED:
                window = self._train.values[: model.receptive_field, : self._task.inputs]
                jax.eval_shape(self.predictor(params), window)  # refuses outputs that do not fit
                params = self._calibrated(self._solution())
            params = within_layer_caps(self._normed, params, training)
            optimizer = Optimizer(training, self.steps).init(params)
        zero, curve = jnp.int32(0), jnp.full((self._checks, 2), jnp.nan, jnp.float32)
        kept = params if training.keep == "best" and self._checks else None
        return State(zero, params, optimizer, zero, curve, kept, zero, jnp.float32(jnp.inf))

    def advance(self, state: State, steps: Count) -> State:
        """The state after `steps` more steps, or at the end, with the checks that fall due."""
        if self._solved:
            return state
        stop = state.step + jnp.minimum(steps, self.steps - state.step).astype(jnp.int32)
        order, update = self._descent()

        def descend(state: State, stop: Array) -> State:
            carry = state.params, state.optimizer
            carry = jax.lax.fori_loop(state.step, stop, lambda i, x: update(i, order(i), x), carry)
            return state._replace(step=stop, params=carry[0], optimizer=carry[1])

        if not self._checks:
            return descend(state, stop)
        check = self._check()

        def to_next_check(state: State) -> State:
            state = descend(state, jnp.minimum(self._due(state), stop))
            params = evaluation_point(state.params, state.optimizer)
            return jax.lax.cond(
                state.step == self._due(state), check, lambda s, _: s, state, params
            )

        return jax.lax.while_loop(
            lambda s: (s.step < stop) | (self._due(s) <= stop), to_next_check, state
        )

    def advance_by(self, state: State, steps: int) -> State:
        """As `advance`, but the steps are one loop of fixed length, which idles after the end.

        So an accelerator need not ask its host whether to go on. The weights at each check are set
        aside in the loop, and judged after it.
        """
        order, update = self._descent()
        numbers = state.step + jnp.arange(steps, dtype=jnp.int32)
        room, first = min(self._checks, steps + 1), state.step

        def place(step: Array) -> Array:
            """Where the weights after `step` steps go. Of those before a check, the last stays."""
            if room == steps + 1:
                return step - first
            return jnp.sum(self._check_steps < step)

        def one(carry: Any, now: Any) -> Any:
            (moving, aside), (step, firsts) = carry, now
            keep = functools.partial(jnp.where, step < self.steps)
            moving = jax.tree.map(keep, update(step, firsts, moving), moving)
            if room:
                at = place(step + 1)
                aside = jax.tree.map(
                    lambda x, new: x.at[at].set(new, mode="drop"), aside, evaluation_point(*moving)
                )
            return (moving, aside), None

        aside = jax.tree.map(lambda x: jnp.broadcast_to(x, (room, *x.shape)), state.params)
        carry = (state.params, state.optimizer), aside
        ((params, optimizer), aside), _ = jax.lax.scan(one, carry, (numbers, order(numbers)))
        state = state._replace(
            step=jnp.minimum(first + steps, self.steps), params=params, optimizer=optimizer
        )
        if not room:
            return state
        check = self._check()

        def next_check(state: State) -> State:
            return check(state, jax.tree.map(lambda x: x[place(self._due(state))], aside))

        return jax.lax.while_loop(lambda s: self._due(s) <= s.step, next_check, state)

    def finish(self, state: State) -> tuple[Params, Array]:
        """The weights to keep, and the step that they are from."""
        last = self._applied(evaluation_point(state.params, state.optimizer)), state.step
        if state.kept is None:
            return last
        # The starting weights must not hide a run that did nothing but blow up.
        failed = (state.kept_step == 0) & has_diverged(state.curve[-1, 1], state.kept_loss)
        kept = state.kept, state.kept_step
        return jax.tree.map(functools.partial(jnp.where, failed), last, kept)

    def predictor(self, params: Params) -> Callable[..., Array]:
        """The model's predictions from input rows."""
        return functools.partial(predict, self._model, params, task=self._task, depth=self._depth)

    def _due(self, state: State) -> Array:
        """The step of the next check, or one past the end."""
        step = self._check_steps[jnp.minimum(state.checked, self._checks - 1)]
        return jnp.where(state.checked < self._checks, step, self.steps + 1)

    def _applied(self, params: Params) -> Params:
        if self._solved:
            return params
        return within_path_cap(self._normed, params, self._training, self._depth)

    def _reader(self, targets: Targets, length: int) -> Callable[[Count], Run]:
        return run_reader(targets, self._model.receptive_field, self._task, length)

    def _total_loss(self, params: Params, run: Run, key: PRNGKeyArray | None = None) -> Array:
        loss, native = self._training.loss, self._native
        prediction = self.predictor(params)(run.inputs, dropout_key=key, native=native)
        if callable(loss):  # its gradient may be NaN on the zeros that stand in unscored rows
            prediction = jnp.where(run.scored, prediction.T, jax.lax.stop_gradient(prediction.T)).T
        losses = target_losses(loss, prediction, run.targets, self._task)
        return jnp.sum(jnp.where(run.scored, losses, 0))

    def _descent(self) -> tuple[Callable[[Array], Array], Callable[[Array, Array, Any], Any]]:
        """Functions from steps to the first rows of their runs, and that take one step on those."""
        model, training, depth = self._normed, self._training, self._depth
        read, optimizer = self._reader(self._train, training.chunk), Optimizer(training, self.steps)
        starts, runs = run_starts(self._train, training.chunk)
        salt, dropout_key = jax.random.key_data(self._keys[1])[0], self._keys[2]
        # Dividing by the mean run, not by this one, gives a short run's targets no extra weight.
        mean_run = self._train.count.astype(jnp.float32) / runs.astype(jnp.float32)

        def positions(steps: Array) -> Array:
            if training.batch == 1:
                return steps
            return steps[..., None] * training.batch + jnp.arange(training.batch)

        def run_loss(params: Params, position: Array, first: Array) -> Array:
            key = jax.random.fold_in(dropout_key, position)
            return self._total_loss(params, read(first), key) / mean_run

        def objective(step: Array, firsts: Array, params: Params) -> Array:
            params = self._applied(params)
            losses = run_loss if training.batch == 1 else jax.vmap(run_loss, (None, 0, 0))
            loss = jnp.mean(losses(params, positions(step), firsts))
            if training.norm_penalty is None:
                return loss
            return loss + training.norm_penalty * penalty(model, params, training, depth)

        def update(step: Array, firsts: Array, carry: tuple[Params, Any]) -> tuple[Params, Any]:
            chosen = training.precision and jax.default_matmul_precision(
                PRECISIONS[training.precision]
            )
            with chosen or contextlib.nullcontext():
                params, moments = optimizer.step(
                    functools.partial(objective, step, firsts), *carry, step
                )
            return within_layer_caps(model, params, training), moments

        return lambda steps: starts[shuffled(salt, positions(steps), runs)], update

    def _check(self) -> Callable[[State, Params], State]:
        """A function that adds the weights at the next check to the curve, and keeps the best."""
        training, on_train = self._training, self._mean_loss(self._train, _SUBSET)
        on_validation = None if self._validation is None else self._mean_loss(self._validation, 1)

        def check(state: State, params: Params) -> State:
            params, step = self._applied(params), self._due(state)
            needed = step <= state.step  # under vmap this runs for every lane, and should be brief
            loss = jnp.float32(jnp.nan) if on_validation is None else on_validation(params, needed)
            curve = state.curve.at[state.checked].set(jnp.stack([on_train(params, needed), loss]))
            state = state._replace(checked=state.checked + 1, curve=curve)
            if state.kept is None:
                return state
            if training.check_start and training.norm_penalty is not None:
                # Or the start could win before the penalty has acted.
                loss += training.norm_penalty * penalty(self._normed, params, training, self._depth)
            better = (loss < state.kept_loss) | ~jnp.isfinite(state.kept_loss)
            kept, kept_step, kept_loss = jax.tree.map(
                functools.partial(jnp.where, better),
                (params, step, loss),
                (state.kept, state.kept_step, state.kept_loss),
            )
            return state._replace(kept=kept, kept_step=kept_step, kept_loss=kept_loss)

        return check

    def _mean_loss(self, targets: Targets, every: int) -> Callable[[Params, Any], Array]:
        """A function from weights to their loss on one block of `targets` in `every`, if needed."""
        # Blocks of a step's size, so that checks cost the same share of any training.
        length = min(max(self._training.batch * self._training.chunk, 128), SCORE_BLOCK)
        read, (starts, blocks) = self._reader(targets, length), run_starts(targets, length)

        def mean_loss(params: Params, needed: Any) -> Array:
            def add(index: Array, sums: Array) -> Array:
                run = read(starts[index * every + (blocks - 1) % every // 2])  # centred
                added = jnp.stack([self._total_loss(params, run), run.scored.sum()])
                return sums + added.astype(jnp.float32)

            with jax.default_matmul_precision("highest"):
                zeros, count = jnp.zeros(2, jnp.float32), needed * -(-blocks // every)
                total, scored = jax.lax.fori_loop(jnp.int32(0), count, add, zeros)
            return total / scored

        return mean_loss

    def _calibrated(self, params: Params) -> Params:
        """Least squares on labels gives logits the right direction, and too small a size."""
        if not self._task.classes:
            return params
        mean_loss = self._mean_loss(jax.lax.stop_gradient(self._train), _SUBSET)
        factors = 2 ** jnp.arange(0, 6.5, 0.5, dtype=jnp.float32)
        losses = jax.lax.map(lambda x: mean_loss(optax.tree.scale(x, params), True), factors)
        return optax.tree.scale(factors[jnp.argmin(losses)], params)

    def _solution(self) -> Params:
        task, train = self._task, self._train
        if not self._solved:  # a start takes no part in derivatives, and has none
            train = jax.lax.stop_gradient(train)
        read, (starts, blocks) = self._reader(train, SCORE_BLOCK), run_starts(train, SCORE_BLOCK)

        def block(index: Array) -> tuple[Array, Array, Array]:
            run = read(starts[index])
            return run.inputs, aligned(run.targets, task.outputs or task.inputs, task), run.scored

        return solve(self._model, task, block, blocks, self._ridge)


def _inputs(params: Params) -> int:
    return math.prod(params["params"]["readout"]["kernel"].shape[:2])
