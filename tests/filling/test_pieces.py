"""Properties of the windows, tiles, holdouts and gap finder."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcweather.core.runs import gap_depth, runs
from mcweather.filling import tiles
from mcweather.filling.holdouts import hide, hide_lookalikes
from mcweather.filling.windows import windows

seeds = st.integers(0, 10_000).map(np.random.default_rng)


@given(st.integers(0, 50), st.integers(1, 3000), st.sampled_from([24, 144]))
def test_windows_cover_the_rows_and_fade_within_their_overlap(first, length, steps_per_day):
    found = windows(slice(first, first + length), steps_per_day, 7)
    assert (found[0].rows.start, found[-1].rows.stop) == (first, first + length)
    for earlier, later in pairwise(found):
        assert (later.fade_in < 1).sum() == earlier.rows.stop - later.rows.start > 0


@given(seeds, st.integers(1, 400), st.integers(10, 160))
def test_tiles_cover_every_station_once_and_keep_their_size(rng, stations, size):
    points = rng.normal(size=(stations, 4))
    cores = tiles.cores(points, size)
    np.testing.assert_array_equal(np.sort(np.concatenate(cores)), np.arange(stations))
    for core in cores:
        tile = tiles.tile_of(points, core, np.ones(stations, bool), size)
        assert min(size, stations, len(core) * 4 / 3) <= len(tile) <= min(size, len(core) * 4 / 3 + 1)
        assert np.isin(core, tile).all()


@given(seeds)
def test_runs_and_depths_describe_the_mask(rng):
    mask = rng.random((30, 4)) < 0.6
    rebuilt = np.zeros_like(mask)
    for column, first, length in zip(*runs(mask), strict=True):
        rebuilt[first : first + length, column] = True
    np.testing.assert_array_equal(rebuilt, mask)
    distance = np.where(mask, abs(np.arange(30)[:, None, None] - np.arange(30)[:, None]), np.inf).min(1)
    np.testing.assert_array_equal(gap_depth(mask), distance)


@pytest.mark.parametrize(
    ("scenario", "shortest", "longest"), [("block", 144, 432), ("spread", 1, 12), ("tail", 12, 432)]
)
def test_holdouts_have_the_papers_lengths_and_share(scenario, shortest, longest):
    hidden = hide(np.ones((1009, 50), bool), scenario, 144, np.random.default_rng(0))
    _, first, length = runs(hidden)
    assert shortest <= length.min() <= length.max() <= longest
    assert 0.1 <= hidden.mean() < 0.11
    assert (first + length == 1009).all() == (scenario == "tail")


@given(seeds, st.integers(3, 200), st.floats(0.05, 1))
def test_holdouts_hide_only_observations_and_spare_every_station(rng, steps, density):
    observed = rng.random((steps, 5)) < density
    observed[0] = True
    for hidden in (
        hide(observed, "block", 24, rng),
        hide_lookalikes(observed, ~observed, np.ones(steps, bool), 24, rng),
    ):
        assert not (hidden & ~observed).any()
        assert (observed & ~hidden).any(0).all()
