"""The list of ready-made studies."""

from importlib import import_module

from tempgen_jax.studies._framework.study import Study

_FOLDERS = (
    "_forecast",
    "_diagnose",
    "_papers.fair",
    "_papers.scaling",
    "_papers.blocking",
    "_papers.certificates",
    "_papers.ecg",
    "_papers.measures",
    "_papers.mnist",
    "_papers.rademacher",
    "_papers.sharp_rates",
)
_LISTED = [import_module(f"{__package__}.{folder}.design").STUDY for folder in _FOLDERS]
STUDIES: dict[str, Study] = {study.name: study for study in _LISTED}


def available() -> dict[str, str]:
    """The name of each ready-made study, with what it does.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.studies.available()["fair"]  # doctest: +ELLIPSIS
        'Does dependence shrink the gap? The comparison at matched N_eff, ...'
    """
    return {name: study.summary for name, study in STUDIES.items()}
