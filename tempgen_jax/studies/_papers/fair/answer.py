"""What `fair` found on AR(1), in two plain sentences."""

from tempgen_jax.reporting import Finding
from tempgen_jax.studies._framework.evidence import CANNOT_TELL, Judged

_EQUAL = "with equal rows, training and noise"
_MAKES = "strong dependence makes the average gap"


def answer(headline: Judged, floor: Finding, alone: Judged) -> str:
    """What dependence alone does, and then what the paper's own comparison shows."""
    return f"{_alone(alone)} {_papers(headline, floor)}"


def _alone(found: Judged) -> str:
    if all(one.withheld for one in found.reported):
        return CANNOT_TELL
    if found.pooled is not None and _is_clear(found.pooled):
        lead = "Yes: even" if found.pooled.direction == "supported" else "Not by itself:"
        least, most = sorted(map(abs, (found.pooled.ours.low, found.pooled.ours.high)))
        size = f"{_size(found)} ({least:.0%} to {most:.0%})"
        return f"{lead} {_EQUAL}, {_MAKES} {size}."
    if any(map(_is_clear, found.reported)):
        return f"It depends on the depth: {_EQUAL}, {_MAKES} {_size(found)}."
    return f"Not clearly: {_EQUAL}, this run shows no clear effect of dependence."


def _papers(found: Judged, floor: Finding) -> str:
    if all(one.withheld for one in found.reported):
        return "The paper's own comparison has no verdict here."
    if not any(map(_is_clear, found.reported)):
        return "The paper's own comparison shows no clear effect."
    text = f"In the paper's own comparison the absolute gap is {_size(found)}"
    if found.pooled and found.pooled.direction == floor.direction == "supported":
        return f"{text}, but a predictor that is never trained also gets {floor.ours.value:.0%}."
    return f"{text}."


def _size(found: Judged) -> str:
    """Such as "20% smaller", or that for each depth if the depths together say nothing."""
    if found.pooled is not None and _is_clear(found.pooled):
        return _change(found.pooled)
    clear = {depth: one for depth, one in found.depths.items() if _is_clear(one)}
    return " and ".join(f"{_change(one)} at depth {depth}" for depth, one in clear.items())


def _change(finding: Finding) -> str:
    return f"{abs(finding.ours.value):.0%} {'smaller' if finding.ours.value > 0 else 'larger'}"


def _is_clear(finding: Finding) -> bool:
    return finding.direction != "inconclusive"
