"""The errors and warnings that a user can cause. Each message names the cause and the fix."""

from tempgen_jax.caveats import Caveat, as_caveat


class TempgenError(ValueError):
    """The base of every error that a user can cause.

    Example:
        >>> import tempgen_jax as tg
        >>> try:
        ...     tg.AR1(rho=1.0)
        ... except tg.TempgenError as error:
        ...     print(error)
        rho must be a finite number above -1 and below 1, not 1.0.
    """


class SettingsError(TempgenError):
    """A setting is unknown, out of range or in conflict with another.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.Training(epochs=0)
        Traceback (most recent call last):
        tempgen_jax.errors.SettingsError: epochs must be a whole number of at least 1, not 0.
    """


class DataError(TempgenError):
    """A file or series cannot be read, or cannot support what was asked of it.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.stats.difference([0.3, 0.2, 0.4], [0.1, 0.2])
        Traceback (most recent call last):
        tempgen_jax.errors.DataError: a has 3 values and b has 2. Give each one value per seed.
    """


class NotCovered(TempgenError):
    """A bound does not cover this model, loss or data. The message names one that does.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.certify([0.5, 7.0], window=1, mixing=tg.AR1())  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        tempgen_jax.errors.NotCovered: The losses must lie in [0, 1], but index 1 holds 7. ...
    """


class StoreError(TempgenError):
    """A store is missing, in use, unwritable, too new, or holds another experiment.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.load("runs/not-yet")  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        tempgen_jax.errors.StoreError: There is no store at ... Give the folder that a sweep ...
    """


class TempgenWarning(UserWarning):
    """The call went ahead, but its result needs care.

    Example:
        >>> import warnings
        >>> import tempgen_jax as tg
        >>> training = tg.Training(steps=5, learning_rate=1e30)
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     _ = tg.sweep(tg.AR1(), tg.Linear(lags=1), training, over={"n": [100]}, seeds=1)
        >>> [w.message.caveat.code.value for w in caught if w.category is tg.TempgenWarning]
        ['diverged']
    """

    @property
    def caveat(self) -> Caveat:
        """The message, with its code and its figures."""
        return as_caveat(self.args[0])
