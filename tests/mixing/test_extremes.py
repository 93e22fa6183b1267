import re

import numpy as np
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NOISE = np.random.default_rng(0).normal(size=5000)
SLOW = lfilter([1], [1, -0.95], NOISE)


@pytest.mark.parametrize(
    ("rows", "value"),
    [([2500], 6553.5), ([4999], -300), ([20, 900, 4000], 999), (range(50, 5000, 173), -9999)],
)
def test_glitches_are_named_with_the_size_of_the_rest(rows, value):
    x = np.r_[[np.nan] * 10, SLOW[10:]]
    x[list(rows)] = value
    found = tg.dependence(x)
    assert not found.reliable and not found.distance_reliable
    place, rest = re.findall(r"index ([\d,]+).*N_eff is (\d+) without", "".join(found.warnings))[0]
    assert int(place.replace(",", "")) in rows
    assert int(rest) == pytest.approx(5000 / 39, rel=0.25)


def test_a_lone_event_is_unreliable():
    assert "The rest is constant" in tg.dependence(np.arange(1000) == 70).warnings[0]


@pytest.mark.parametrize("root", [1.01, 1.05, -1.05, 1.2])
def test_explosive_growth_is_unreliable(root):
    found = tg.dependence(lfilter([1], [1, -root], NOISE[:3000]))
    assert not found.reliable
    assert "The last 5% of the series" in "".join(found.warnings)


def test_a_transient_and_a_burst_are_unreliable():
    time = np.arange(5000)
    assert "The first 5%" in tg.dependence(NOISE + 500 * 0.9**time).warnings[0]
    burst = NOISE * np.where(abs(time - 2000) < 80, 30, 1)
    assert "One period" in "".join(tg.dependence(burst).warnings)


def test_squared_errors_of_air_quality_keep_their_figure_and_show_their_tail(real_data):
    values = tg.read(real_data / "csv/beijing_pm25.csv", column="pm2.5").values
    found = tg.dependence(np.diff(values, axis=0) ** 2)
    assert "90% of the variance" in found.warnings[0]
    assert found.interval[0] < 19_632 < found.interval[1]  # by ArviZ


def test_heavy_tails_and_rare_events_that_hide_nothing_are_reliable():
    rng = np.random.default_rng(1)
    paths = [*rng.standard_t(3, (40, 5000)), *(rng.random((40, 5000)) < 0.02)]
    assert np.mean([tg.dependence(x).reliable for x in paths]) >= 0.9
