"""The list of ready-made studies."""

from tempgen_jax.studies._blocking import design as _blocking
from tempgen_jax.studies._certificates import design as _certificates
from tempgen_jax.studies._ecg import design as _ecg
from tempgen_jax.studies._fair import design as _fair
from tempgen_jax.studies._framework.study import Study
from tempgen_jax.studies._mnist import design as _mnist
from tempgen_jax.studies._rademacher import design as _rademacher
from tempgen_jax.studies._scaling import design as _scaling
from tempgen_jax.studies._sharp_rates import design as _sharp_rates

STUDIES: dict[str, Study] = {
    study.name: study
    for study in [
        _fair.STUDY,
        _scaling.STUDY,
        _blocking.STUDY,
        _certificates.STUDY,
        _ecg.STUDY,
        _mnist.STUDY,
        _rademacher.STUDY,
        _sharp_rates.STUDY,
    ]
}


def available() -> dict[str, str]:
    """The name of each ready-made study, with what it does.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.studies.available()["fair"]  # doctest: +ELLIPSIS
        'Does dependence shrink the gap? The comparison at matched N_eff, ...'
    """
    return {name: study.summary for name, study in STUDIES.items()}
