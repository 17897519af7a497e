import numpy as np
import pytest

from dcsim.study.statistics import estimate


def test_one_seed_on_one_day_is_students_interval():
    result = estimate(np.array([[1.0, 2, 3, 6]]), np.zeros(4))
    margin = 3.1824 * np.sqrt(14 / 3 / 4)
    assert (result.mean, *result.interval) == pytest.approx((3, 3 - margin, 3 + margin), abs=1e-3)


@pytest.mark.parametrize(
    ("seeds", "seed_spread", "episode_spread"), [(1, 0, 1), (5, 1, 1), (5, 0.1, 1), (3, 0.2, 1)]
)
def test_intervals_cover_a_known_mean_at_about_their_rate(seeds, seed_spread, episode_spread):
    rng, days, covered = np.random.default_rng(0), np.arange(40) % 2, 0
    for _ in range(2000):
        values = np.array([90, 110])[days] + rng.normal(0, episode_spread, 40)
        values = values + rng.normal(0, seed_spread, (seeds, 1)) + rng.normal(0, 0.3, (seeds, 40))
        result = estimate(values, days)
        covered += result.low <= 100 <= result.high
    assert 0.93 < covered / 2000 < 0.97
