"""What a dry run reports."""

import dataclasses
import datetime


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a sweep would do. Made by `plan`.

    Attributes:
        trials: The distinct trials in the grid.
        remaining: Those that are not in the store.
        programs: The programs that the remaining trials need.
        memory: An estimate of the most bytes that one device needs for a batch.
        layout: How trials are batched into programs: "grouped", "fused" or "pooled".
        devices: The devices in use.
        seconds: A rough guess at the time, from the arithmetic and a typical device's speed.
        fallbacks: A sentence for each faster path that the sweep cannot take here.
        lanes: The trials in flight, on average: trial-steps over sequential steps.
        padding: The share of training arithmetic that goes to idle lanes, and to layers beyond a
            fused trial's depth.
        kernel: Which convolution trains the models, and why.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.plan(tg.AR1(), tg.TCN(), over={"n": [500, 1000]}, seeds=5).trials
        10
    """

    trials: int
    remaining: int
    programs: int
    memory: int
    layout: str
    devices: str
    seconds: float
    fallbacks: tuple[str, ...] = ()
    lanes: float = 0.0
    padding: float = 0.0
    kernel: str = ""

    def __str__(self) -> str:
        use = f"{self.lanes:.3g} in flight, {self.padding:.0%} padding. Kernel: {self.kernel}."
        return (
            f"{self.trials:,} trials, {self.remaining:,} to run, in {self.programs} {self.layout} "
            f"program(s) on {self.devices}, with about {self.memory / 2**20:,.0f} MiB a device. "
            f"It should take roughly {datetime.timedelta(seconds=round(self.seconds))} (h:mm:ss)."
        ) + "".join(f" {text}" for text in (*[use] * bool(self.lanes), *self.fallbacks))
