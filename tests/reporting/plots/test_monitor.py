import numpy as np
import pytest

import tempgen_jax as tg


def test_the_band_holds_every_interval_of_a_long_run():
    seen = tg.monitor(*np.random.default_rng(0).random((2, 10_000)), horizon=1)
    ax = tg.plot.monitor(seen)
    band = ax.collections[0].get_paths()[0]
    for step in (500, 5001, 9997):
        ends = seen.lower[step] + 1e-9, seen.upper[step] - 1e-9
        assert all(band.contains_point((step + 0.9, end)) for end in ends)
        assert not band.contains_point((step + 0.9, seen.upper[step] + 0.01))
    assert ax.lines[0].get_xydata()[-1].tolist() == [10_000, seen.mean[-1]]
    assert ax.get_ylim()[0] < seen.lower[-1] and seen.upper[-1] < ax.get_ylim()[1] < 0.2


def test_it_takes_only_a_monitor():
    with pytest.raises(tg.SettingsError, match="returns, not a list"):
        tg.plot.monitor([0.1, 0.2])
