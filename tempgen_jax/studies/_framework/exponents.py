"""Power laws as findings, for the studies that fit them."""

from typing import Any

from tempgen_jax.reporting import Finding
from tempgen_jax.stats import PowerLaw


def whole_curves(table: Any, *curve: str) -> Any:
    """Count as diverged each trial that shares its seed and the columns `curve` with one that did.

    Every point of a fit then averages the same curves.
    """
    keys = [table[key] for key in ("seed", *curve)]
    kept = (table["status"] == "ok").groupby(keys).transform("all")
    return table.assign(status=table["status"].where(kept, "diverged"))


def exponent_finding(claim: str, fit: PowerLaw, note: str, **claimed: Any) -> Finding:
    """A claim about the exponent. Any doubt about the fit withholds the verdict."""
    return Finding(claim, fit.exponent, note=note, withheld=fit.note, **claimed)
