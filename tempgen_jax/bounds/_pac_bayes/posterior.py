"""A Gaussian distribution over weights."""

import dataclasses
import hashlib
import math
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import PRNGKeyArray
from numpy.typing import ArrayLike

from tempgen_jax._display import Part, count_weights, displayed, fields
from tempgen_jax.bounds._losses import check_window
from tempgen_jax.bounds._pac_bayes.path import Scaling, path_of
from tempgen_jax.data import Record, Series
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.models import Model, Params, kind
from tempgen_jax.training import predict

# Unless it is given, the prior is an even mixture of these scales for each array of weights.
SCALES = 2.0 ** np.arange(-14, 2, 0.5)


@displayed
@dataclasses.dataclass(frozen=True, eq=False)
class Posterior:
    """A randomised forecaster: each weight is drawn from its own normal distribution.

    Made by `fit_posterior`, and bounded by `bounds.martingale` or `certify`. A bound is for the
    risk averaged over the draws. It is not for `mean`, nor for any one draw.

    Attributes:
        mean: The mean of each weight, in the shape of the model's `params`.
        scale: The standard deviation of each.
        prior_mean: The prior's mean, which depends on the first `prefix` rows at most.
        prior_scale: The prior's standard deviation. If training chose it, there is one for each
            array of weights, and `kl` pays for the choice.
        prefix: The number of rows that the prior was learnt on.
        model: The model.
        horizon: How many steps ahead it forecasts.
        fingerprint: A hash of the values that it was fitted on.
        scaling: Its `offset`, `unit` and `cap`. The model reads (x - offset) / unit, and an error
            of `cap` or more in the data's units has the loss 1.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> process, model = tg.AR1(rho=0.8), tg.Linear(lags=1)
        >>> x = process.sample(jax.random.key(0), 20_000)
        >>> posterior = tg.fit_posterior(jax.random.key(1), model, x, mixing=process)
        >>> posterior.prefix, posterior.kl < 1
        (3000, True)
        >>> weights = posterior.sample(jax.random.key(2))
        >>> round(model.apply(weights, jax.numpy.ones((1, 1))).item(), 1)  # the forecast from 1
        0.8
    """

    mean: Params = dataclasses.field(repr=False)
    scale: Params = dataclasses.field(repr=False)
    prior_mean: Params = dataclasses.field(repr=False)
    prior_scale: float | tuple[float, ...]
    prefix: int
    model: Model
    horizon: int
    fingerprint: str = dataclasses.field(repr=False)
    scaling: Scaling = dataclasses.field(default=Scaling(), repr=False)

    @property
    def kl(self) -> float:
        """The Kullback-Leibler divergence from the prior, in nats."""
        sizes = [np.size(leaf) for leaf in jax.tree.leaves(self.mean)]
        mean, scale, prior = (
            np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=np.float64)
            / np.repeat(np.broadcast_to(self.prior_scale, len(sizes)), sizes)
            for tree in (self.mean, self.scale, self.prior_mean)
        )
        choice = len(sizes) * math.log(len(SCALES)) * isinstance(self.prior_scale, tuple)
        return float(np.sum(((mean - prior) ** 2 + scale**2 - 1) / 2 - np.log(scale))) + choice

    def _display(self) -> list[Part]:
        about = {"model": kind(self.model), "mean": count_weights(self.mean), "kl": self.kl}
        scaling = self.scaling._asdict() if self.scaling.changes else {}
        return [about | fields(self, "model") | scaling]

    def sample(self, key: PRNGKeyArray) -> Params:
        """One draw of the weights, for `model.apply`."""
        return draw(key, self.mean, self.scale)

    def predict(self, key: PRNGKeyArray, values: ArrayLike | Series) -> np.ndarray:
        """As `tg.predict` with one draw of the weights, from values and in the data's units.

        The forecasts of a `Series` with preprocessing are of its processed values.
        """
        rows, (offset, unit, _) = path_of(values, self.prefix).values, self.scaling
        forecasts = predict(self.model, self.sample(key), self.scaling.applied(rows), self.horizon)
        offset, unit = (np.atleast_1d(x)[: forecasts.shape[1]] for x in (offset, unit))
        return np.asarray(forecasts, np.float64) * unit + offset


def draw(key: PRNGKeyArray, mean: Params, scale: Params) -> Params:
    """Weights from the normal distribution with this mean and scale."""
    centre, unravel = ravel_pytree(mean)
    noise = jax.random.normal(key, centre.shape, centre.dtype)
    return unravel(centre + ravel_pytree(scale)[0] * noise)


def fingerprint(rows: np.ndarray) -> str:
    """A hash of the values as the model sees them."""
    return hashlib.sha256(repr(rows.shape).encode() + rows.astype("<f4").tobytes()).hexdigest()


def checked_path(model: Model, posterior: Posterior, values: Any) -> Record:
    """The path that `posterior` was fitted on, or the reason why no bound can be given."""
    if model != posterior.model:
        raise SettingsError("The posterior was fitted for another model. Pass posterior.model.")
    path = path_of(values, posterior.prefix)
    if fingerprint(path.values) != posterior.fingerprint:
        raise NotCovered(
            "These are not the values that the posterior was fitted on, so its prior may have "
            "seen any of them. Pass the whole of that path. For other data, fix one draw, "
            "posterior.sample(key), and give its losses to tg.certify or tg.monitor."
        )
    if not math.isfinite(posterior.kl):
        raise NotCovered("The posterior's weights are not finite. Scale the values, and fit again.")
    rows = posterior.scaling.applied(path.values)
    check_window(model, posterior.sample(jax.random.key(0)), rows, posterior.horizon)
    return path
