"""One trial of the `certificates` study: every bound on one path, beside the true risk."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import tempgen_jax as tg
from tempgen_jax._windows import reach_of
from tempgen_jax.studies._framework import recipes
from tempgen_jax.studies._papers.certificates.monitored import conditional_risk, monitored
from tempgen_jax.training import clipped_loss

DELTA = 0.05
ROUTES = ("gaussian", "blocking")
INEQUALITIES = ("betting", "bernstein", "kl", "hoeffding")
GAUSSIAN, BLOCKING = "held-out betting, gaussian", "held-out betting, blocking"
PAC_BAYES, HOEFFDING, PAPER = "PAC-Bayes, gaussian", "held-out hoeffding, gaussian", "tcn"
IID, DATA_FREE = "held-out kl, i.i.d.", "PAC-Bayes, data-free"
ONLINE, MONITOR = "online", "monitor"
MARTINGALE, PAPER_BESIDE = "martingale", "tcn, identity start"

# At a width of 8, some runs lose their ReLUs and stall.
MODEL = dataclasses.replace(recipes.NETWORK, depth=3, kernel_size=3, width=12)
FIELD = MODEL.receptive_field
REACH = reach_of(FIELD, 1)
# These were tuned on paths other than the study's.
SHARE, PRIOR_SCALE, DATA_FREE_STEPS = 0.15, 0.003, 2000
TRAINING = dataclasses.replace(
    recipes.TRAINING, steps=600, learning_rate=0.01, schedule="cosine", weight_decay=1.0
)
PENALISED = dataclasses.replace(TRAINING, weight_decay=0.0, norm_penalty=0.01)
ONLINE_RATE = 0.003

_STREAM = 2025  # keeps the study's paths apart from those that were tuned on
_DRAWS = 16  # of the weights, for the risk on the training rows
_STRIDE = 7  # between the test windows of the iterates, so that they are less alike
_fit = jax.jit(tg.fit, static_argnums=1)


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The longest training path, and the test path as `segments` of `targets` each."""

    longest: int
    segments: int = 250
    targets: int = 1000


class Pending(NamedTuple):
    """A bound that is yet to be computed, and the true risk of what it is about."""

    method: str
    uses_holdout: bool
    true_risk: float
    compute: Callable[[], tg.Bound]


def trial(rho: float, n: int, depth: int, seed: int, sizes: Sizes) -> list[dict[str, Any]]:
    """A row for each bound, or at another depth for two. A seed gives every cell the same noise."""
    process = tg.AR1(rho)
    key = jax.random.fold_in(jax.random.key(seed), _STREAM)
    path_key, test_key, fit_key, draw_key = jax.random.split(key, 4)
    longest = np.asarray(_sample(process, path_key, sizes.longest))
    test = np.asarray(_sample(process, test_key, sizes.segments * (sizes.targets + FIELD)))
    test = test.reshape(sizes.segments, -1, 1)
    trivial = float(clipped_loss(test.astype(np.float64)).mean())
    given = process, longest, n, test, fit_key, draw_key, trivial
    rows = [*(_every_bound(*given) if depth == MODEL.depth else ()), *_two_bounds(depth, *given)]
    return [{"rho": rho, "n": n, "seed": seed} | row | {"depth": depth} for row in rows]


def _every_bound(
    process: Any, longest: Any, n: int, test: Any, fit_key: Any, draw_key: Any, trivial: float
) -> list[dict[str, Any]]:
    x = longest[:n]
    # Both posteriors are trained for the Gaussian route. A certificate holds for any posterior.
    fit = functools.partial(tg.fit_posterior, fit_key, MODEL, x, TRAINING, mixing=process)
    learnt, free = fit(prefix=SHARE, prior_scale=PRIOR_SCALE), fit(prefix=0, steps=DATA_FREE_STEPS)
    bounds = [
        *_held_out(process, x, test, learnt),
        *_pac_bayes(process, x, test, learnt, free, draw_key),
        *_on_all_points(MODEL, tg.bounds.METHODS, process, longest, n, test, fit_key),
        _online(process, longest, n, test, fit_key),
    ]
    rows = [_row(pending, trivial) for pending in bounds]
    forecasts = _forecasts(MODEL, learnt.prior_mean, x)[learnt.prefix - FIELD :]
    seen = monitored(process.rho, x[learnt.prefix - 1 :], forecasts, DELTA)
    # It watches the held-out model, whose row is the first, and is no certificate of its true risk.
    return [*rows, rows[0] | {"method": MONITOR, "certified": False, "note": ""} | seen]


def _two_bounds(
    depth: int,
    process: Any,
    longest: Any,
    n: int,
    test: Any,
    fit_key: Any,
    draw_key: Any,
    trivial: float,
) -> list[dict[str, Any]]:
    """The martingale bound and the paper's, from a start at which deep networks learn too."""
    model, x = dataclasses.replace(MODEL, depth=depth, weight_init="identity"), longest[:n]
    (paper,) = _on_all_points(model, [PAPER], process, longest, n, test, fit_key)
    posterior = tg.fit_posterior(fit_key, model, x, prefix=0)
    compute = functools.partial(
        tg.bounds.martingale, model, posterior, x, delta=DELTA, key=draw_key
    )
    ours = Pending(MARTINGALE, False, _risk_of_draws(posterior, test, draw_key), compute)
    best, risks = process.rho * x[model.receptive_field - 1 : -1], []
    for key in jax.random.split(draw_key, _DRAWS):
        forecasts = np.asarray(_forecasts(model, posterior.sample(key), longest), np.float64)
        risks.append(conditional_risk(forecasts[: len(best)] - best, process.rho).mean())
    return [
        _row(ours, trivial) | {"certified": False, "risk_so_far": float(np.mean(risks))},
        _row(paper._replace(method=PAPER_BESIDE), trivial),
    ]


def _row(pending: Pending, trivial: float) -> dict[str, Any]:
    try:
        found = pending.compute()
        # The process is stationary, so the guard against a rise would only blur the comparison.
        bound = found.terms.get("bound from all losses", found.value)
        certified, note = found.certified and pending.method != IID, ""
    except tg.NotCovered as refusal:
        bound, certified, note = math.nan, False, str(refusal)
    return {
        "method": pending.method,
        "bound": bound,
        "true_risk": pending.true_risk,
        "trivial_risk": trivial,
        "uses_holdout": pending.uses_holdout,
        "certified": certified,
        "note": note,
    }


def _held_out(process: Any, x: Any, test: Any, learnt: tg.Posterior) -> Iterator[Pending]:
    """The bounds on the mean of the learnt prior, which saw only the prefix."""
    certify = functools.partial(tg.certify, mixing=process, delta=DELTA)
    losses = np.asarray(_losses(MODEL, learnt.prior_mean, x), np.float64)
    pilot, held = np.split(losses, [learnt.prefix - FIELD])
    risk = _risk(MODEL, learnt.prior_mean, test)
    for route in ROUTES:
        for method in INEQUALITIES:
            options = {"window": FIELD, "pilot": pilot, "method": method, "route": route}
            compute = functools.partial(certify, held, **options)
            yield Pending(f"held-out {method}, {route}", True, risk, compute)
    naive = {"mixing": tg.Mixing.independent(), "window": 0, "trained": "elsewhere"}
    yield Pending(IID, True, risk, functools.partial(certify, held, method="kl", **naive))


def _pac_bayes(
    process: Any, x: Any, test: Any, learnt: tg.Posterior, free: tg.Posterior, key: Any
) -> Iterator[Pending]:
    """The bounds on weights drawn from a posterior, with a learnt prior and a data-free one."""
    randomised = functools.partial(tg.certify, x, model=MODEL, key=key, mixing=process, delta=DELTA)
    risk = _risk_of_draws(learnt, test, key)
    for route in ROUTES:
        compute = functools.partial(randomised, params=learnt, route=route)
        yield Pending(f"PAC-Bayes, {route}", False, risk, compute)
    risk = _risk_of_draws(free, test, key)
    yield Pending(DATA_FREE, False, risk, functools.partial(randomised, params=free))


def _on_all_points(
    model: Any, methods: Iterable[Any], process: Any, longest: Any, n: int, test: Any, key: Any
) -> Iterator[Pending]:
    """The capacity bounds, on a model that is trained on every point to have small norms."""
    params = _fit(key, model, longest, PENALISED, n=n - model.receptive_field).params
    risk, x = _risk(model, params, test), longest[:n]
    for method in methods:
        compute = functools.partial(tg.bound, method, model, params, x, mixing=process, delta=DELTA)
        yield Pending(method, False, risk, compute)


def _online(process: Any, longest: Any, n: int, test: Any, key: Any) -> Pending:
    try:
        delay = tg.bounds.online_delay(process, n - FIELD, window=FIELD, delta=DELTA)
    except tg.NotCovered:
        delay = REACH + 1  # the bound will refuse it, and say why
    losses, risk = online_losses(key, longest, n, delay, test)
    options = {"mixing": process, "delta": DELTA, "delay": delay, "window": FIELD}
    options["values"] = longest[:n]
    return Pending(ONLINE, False, risk, functools.partial(tg.bounds.online, losses, **options))


def online_losses(key: Any, x: Any, n: int, delay: int, test: Any) -> tuple[np.ndarray, float]:
    """The losses of `tg.fit_online` on `n` points, and the mean risk of the iterates it bounds.

    That function keeps no iterates, so its steps are taken here, with each scored on the test path.
    """
    initial = _fit(key, MODEL, x, dataclasses.replace(PENALISED, learning_rate=0.0, steps=1)).params
    losses, risks = np.asarray(_learn(initial, x, n - FIELD, delay, test), np.float64)
    return losses[: n - FIELD], float(risks[: (n - FIELD) // delay * delay].mean())


@jax.jit
def _learn(initial: Any, x: Any, windows: Any, delay: Any, test: Any) -> Any:
    def squared(params: Any, rows: Any) -> Any:
        return jnp.sum((MODEL.apply(params, rows[:-1], valid=True) - rows[-1]) ** 2)

    def step(t: Any, carry: Any) -> Any:
        params, found = carry
        late, now = (jax.lax.dynamic_slice_in_dim(x, at, FIELD + 1) for at in (t - delay, t))
        rate, gradient = jnp.where(t >= delay, ONLINE_RATE, 0), jax.grad(squared)(params, late)
        params = jax.tree.map(lambda w, g: w - rate * g, params, gradient)
        start = (t % len(test), t // len(test) * _STRIDE % (test.shape[1] - FIELD), 0)
        fresh = jax.lax.dynamic_slice(test, start, (1, FIELD + 1, 1))[0]
        both = jax.vmap(functools.partial(_losses, MODEL, params))(jnp.stack([now, fresh]))
        return params, found.at[:, t].set(both[:, 0])

    return jax.lax.fori_loop(0, windows, step, (initial, jnp.zeros((2, len(x)), jnp.float32)))[1]


@functools.partial(jax.jit, static_argnums=2)
def _sample(process: Any, key: Any, length: int) -> Any:
    return process.sample(key, length)


@functools.partial(jax.jit, static_argnums=0)
def _forecasts(model: Any, params: Any, x: Any) -> Any:
    with jax.default_matmul_precision("highest"):
        return model.apply(params, x[:-1], valid=True)


@functools.partial(jax.jit, static_argnums=0)
def _losses(model: Any, params: Any, x: Any) -> Any:
    return clipped_loss(_forecasts(model, params, x) - x[model.receptive_field :])


def _risk(model: Any, params: Any, test: Any, axis: int | None = None) -> float:
    """The mean loss on the test path. With `axis=0`, each segment has its own weights."""
    losses = jax.vmap(functools.partial(_losses, model), (axis, 0))(params, test)
    return float(np.mean(np.asarray(losses, np.float64)))


def _risk_of_draws(posterior: tg.Posterior, test: Any, key: Any) -> float:
    params = jax.vmap(posterior.sample)(jax.random.split(key, len(test)))
    return _risk(posterior.model, params, test, axis=0)
