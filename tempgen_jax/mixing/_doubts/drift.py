"""Finding a trend or a level shift in the means of consecutive blocks."""

import numpy as np

from tempgen_jax.mixing._channels import Channel

_BLOCKS = 50
_ERRORS = 5.5  # standard errors; the search runs over every place for a shift


def drifts(channel: Channel) -> bool:
    """Whether a straight line or one step explains more of the block means than chance would.

    The noise is measured after the line or step is removed. The spectrum would not do, since
    a drift inflates it at frequency 0 and so hides itself.
    """
    values = channel.values if channel.observed is None else channel.values[channel.observed]
    size = values.size // _BLOCKS
    means = values[: size * _BLOCKS].reshape(_BLOCKS, size).mean(axis=1)
    means -= means.mean()

    index = np.arange(_BLOCKS)
    shapes = np.vstack([index, index >= index[3:-2, None]]).astype(np.float64)
    shapes -= shapes.mean(axis=1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    best = shapes[np.abs(shapes @ means).argmax()]
    effect = best @ means
    residuals = means - effect * best

    squares, neighbours = residuals @ residuals, max(residuals[1:] @ residuals[:-1], 0)
    # Correlated blocks inflate the variance by (1 + r) / (1 - r), with r = neighbours / squares.
    variance = squares / (_BLOCKS - 2) * (squares + neighbours)
    return bool(effect**2 * (squares - neighbours) > _ERRORS**2 * variance)
