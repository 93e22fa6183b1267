"""Train one model on one series."""

from jaxtyping import ArrayLike, PRNGKeyArray

from tempgen_jax.data import Series
from tempgen_jax.models import ModelLike, Params
from tempgen_jax.training._fitted import Fitted
from tempgen_jax.training._learner import Learner, State
from tempgen_jax.training._loops import advance
from tempgen_jax.training._losses import MetricsLike
from tempgen_jax.training._settings import Training
from tempgen_jax.training._targets import Count


def fit(
    key: PRNGKeyArray,
    model: ModelLike,
    values: ArrayLike | Series,
    training: Training | None = None,
    *,
    n: Count | None = None,
    metrics: MetricsLike | None = None,
    params: Params | None = None,
) -> Fitted:
    """Train `model` to forecast `values`. The function is pure, and safe under `jit` and `vmap`.

    Row t is a target if it and the `context + horizon - 1` rows before it exist and hold no NaN.
    The last `validation_size` targets validate, and are not trained on. By default that is an
    eighth, or none for a model that is solved. The values are used as they are: `tg.split` scales a
    recording and sets a test period aside. Outside `jit` and `vmap`, a poor model gets a warning.
    This is a loop over `tg.Learner`, which also has derivatives.

    Args:
        key: Decides the initial weights, the order of the runs and the dropout.
        model: A built-in model, or a Flax module of your own with a `receptive_field`.
        values: An array of shape (time, channels) or (time,), oldest first. A `Series` names
            targets and labels, and must ask for no scaling: see `Split.as_series`.
        training: The settings. Those that are numbers and shape no array may be traced.
        n: Train on the first `n` targets only. It may be traced.
        metrics: As in `tg.sweep`.
        params: Weights to start from, for a warm start.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> x = tg.AR1(rho=0.8).sample(jax.random.key(0), 20_001)
        >>> fitted = tg.fit(jax.random.key(1), tg.Linear(lags=1), x)
        >>> int(fitted.n), round(fitted.params["params"]["readout"]["kernel"].item(), 1)
        (17499, 0.8)
    """
    learner = Learner(model, values, training, n=n, metrics=metrics)
    return learner._finished(learner._run(_trained, *learner._checked_start(key, params)))


def _trained(learner: Learner, key: PRNGKeyArray, params: Params | None) -> State:
    return advance(learner, learner._start(key, params), learner._last)
