"""A Gaussian distribution over weights."""

import dataclasses
import hashlib

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import PRNGKeyArray

from tempgen_jax._display import Part, count_weights, displayed, fields
from tempgen_jax.models import Model, Params, kind


@displayed
@dataclasses.dataclass(frozen=True, eq=False)
class Posterior:
    """A randomised forecaster: each weight is drawn from its own normal distribution.

    Made by `fit_posterior`, and certified by `certify`. The certificate is for the risk averaged
    over the draws. It is not for `mean`, nor for any one draw.

    Attributes:
        mean: The mean of each weight, in the shape of the model's `params`.
        scale: The standard deviation of each.
        prior_mean: The prior's mean, which depends on the first `prefix` rows at most.
        prior_scale: The prior's standard deviation, the same for every weight.
        prefix: The number of rows that the prior was learnt on.
        model: The model.
        horizon: How many steps ahead it forecasts.
        fingerprint: A hash of the values that it was fitted on.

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
    prior_scale: float
    prefix: int
    model: Model
    horizon: int
    fingerprint: str = dataclasses.field(repr=False)

    @property
    def kl(self) -> float:
        """The Kullback-Leibler divergence from the prior, in nats."""
        mean, scale, prior = (
            np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=np.float64)
            / self.prior_scale
            for tree in (self.mean, self.scale, self.prior_mean)
        )
        return float(np.sum(((mean - prior) ** 2 + scale**2 - 1) / 2 - np.log(scale)))

    def _display(self) -> list[Part]:
        about = {"model": kind(self.model), "mean": count_weights(self.mean), "kl": self.kl}
        return [about | fields(self, "model")]

    def sample(self, key: PRNGKeyArray) -> Params:
        """One draw of the weights, for `model.apply`."""
        return draw(key, self.mean, self.scale)


def draw(key: PRNGKeyArray, mean: Params, scale: Params) -> Params:
    """Weights from the normal distribution with this mean and scale."""
    centre, unravel = ravel_pytree(mean)
    noise = jax.random.normal(key, centre.shape, centre.dtype)
    return unravel(centre + ravel_pytree(scale)[0] * noise)


def fingerprint(rows: np.ndarray) -> str:
    """A hash of the values as the model sees them."""
    return hashlib.sha256(repr(rows.shape).encode() + rows.astype("<f4").tobytes()).hexdigest()
