import numpy as np
import pytest

from dcsim.study.statistics import estimate


def test_one_seed_on_one_day_is_students_interval():
    result = estimate(np.array([[1.0, 2, 3, 6]]), np.zeros(4))
    margin = 3.1824 * np.sqrt(14 / 3 / 4)
    assert (result.mean, *result.interval) == pytest.approx((3, 3 - margin, 3 + margin), abs=1e-3)


def coverage(seeds, seed_spread, episodes, slots, effects):
    """Return how often an interval holds the mean over all slots, and its median width."""
    rng, covered, widths = np.random.default_rng(0), 0, []
    played = np.arange(episodes) * (29 if slots == 48 else 1) % slots  # as a scenario spreads them
    for _ in range(2000):
        values = effects[played] + rng.normal(0, 1, episodes)
        values = values + rng.normal(0, seed_spread, (seeds, 1))
        result = estimate(values + rng.normal(0, 0.3, (seeds, episodes)), played)
        covered += result.low <= effects.mean() <= result.high
        widths.append(result.high - result.low)
    return covered / 2000, np.median(widths)


@pytest.mark.parametrize("seed_spread", [0, 0.1, 0.3, 1, 5])
@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_intervals_cover_from_two_seeds(seeds, seed_spread):
    rate, _ = coverage(seeds, seed_spread, 40, 2, np.array([90, 110]))
    assert 0.935 < rate < (0.97 if seeds == 5 or seed_spread > 1 else 0.995)


@pytest.mark.parametrize(
    ("episodes", "slots"),
    [
        *((n, 48) for n in (2, 5, 20, 47, 48, 49, 57, 58, 95, 96, 97)),
        *((n, 2) for n in range(2, 8)),
    ],
)
def test_intervals_cover_for_any_number_of_episodes(episodes, slots):
    effects = 3 * np.cos(np.arange(slots) * 4 * np.pi / 48)
    rate, _ = coverage(1, 0, episodes, slots, effects)
    assert rate > 0.935
    assert rate < 0.975 or episodes < slots


def test_one_episode_more_does_not_widen_an_interval():
    effects = 10 * np.cos(np.arange(48) * 4 * np.pi / 48)
    widths = [coverage(1, 0, episodes, 48, effects)[1] for episodes in (48, 49, 58, 96)]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)
    assert widths[1] > widths[2] > widths[3]
