"""The workload of `bench`: the default bias-free TCN on one channel, with Adam, in float32."""

DEPTHS = (2, 4, 6, 8)
WIDTH = 32
TAPS = 5
CHUNK = 512  # scored targets a step


def kernel_shapes(depth: int) -> list[tuple[int, int, int]]:
    """The (taps, inputs, outputs) of each convolution, then of the read-out."""
    return [(TAPS, WIDTH if level else 1, WIDTH) for level in range(depth)] + [(1, WIDTH, 1)]


def context(depth: int) -> int:
    """The input rows that come before the first target's newest one."""
    return (TAPS - 1) * (2**depth - 1)


def useful_flops(depth: int) -> int:
    """One step's forward and backward matmuls, at every position that feeds a scored target."""
    positions, total = CHUNK + context(depth), 0
    for level, (taps, inputs, outputs) in enumerate(kernel_shapes(depth)):
        positions -= (taps - 1) * 2**level
        matmuls = 3 if level else 2  # the series itself needs no gradient
        total += matmuls * 2 * positions * taps * inputs * outputs
    return total
