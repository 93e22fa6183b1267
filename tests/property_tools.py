"""What the property tests share."""

from hypothesis import HealthCheck, settings


def seeded(examples):
    """The same examples on every run, with nothing kept on disk and no limit on their time."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
