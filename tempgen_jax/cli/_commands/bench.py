"""`tempgen bench`: whether this machine trains rightly, and how fast."""

from json import dumps

import tempgen_jax as tg


def bench(*, seconds: float = 30, json: bool = False) -> int:
    """Check a small sweep against reference values, then time this machine. Takes about a minute.

    The exit status is 1 if the check fails.

    Args:
        seconds: About how long to time for, apart from compiling.
        json: Print only the JSON object.
    """
    from tempgen_jax.sweeps import is_leader

    found = tg.bench(seconds, quiet=json)
    if json and is_leader():
        print(dumps(found, indent=2, allow_nan=False))
    return 0 if found["passed"] else 1
