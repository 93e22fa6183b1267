"""What `fair` compares on AR(1): two values of rho, in five arms."""

from tempgen_jax.studies._framework.stretches import EQUAL_N, MATCHED

WEAK, STRONG = 0.2, 0.8
ALL_EQUAL = "all equal"
# What still differs between the two values of rho in each arm, besides dependence.
DIFFERENCES = {
    MATCHED: "rows, steps, noise",
    "equal steps": "rows, noise",
    "equal noise": "rows, steps",
    EQUAL_N: "noise",
    ALL_EQUAL: "nothing",
}
