"""The errors and warnings that a user can cause. Each message names the cause and the fix."""


class TempgenError(ValueError):
    """The base of every error that a user can cause.

    Example:
        >>> import tempgen_jax as tg
        >>> try:
        ...     tg.AR1(rho=1.0)
        ... except tg.TempgenError as error:
        ...     print(type(error).__name__)
        SettingsError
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
        >>> try:
        ...     tg.read("no such file.csv")
        ... except tg.DataError:
        ...     print("refused")
        refused
    """


class NotCovered(TempgenError):
    """A bound does not cover this model, loss or data. The message names one that does.

    Example:
        >>> import tempgen_jax as tg
        >>> try:
        ...     tg.certify([0.5, 7.0], window=1, mixing=tg.AR1())
        ... except tg.NotCovered:
        ...     print("refused")
        refused
    """


class StoreError(TempgenError):
    """A store is missing, in use, unwritable, too new, or holds another experiment.

    Example:
        >>> import tempgen_jax as tg
        >>> try:
        ...     tg.load("no such store")
        ... except tg.StoreError:
        ...     print("refused")
        refused
    """


class TempgenWarning(UserWarning):
    """The call went ahead, but its result needs care.

    Example:
        >>> import warnings
        >>> import tempgen_jax as tg
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", tg.TempgenWarning)  # stop at the first one
    """
