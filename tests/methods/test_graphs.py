import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcweather.core.sites import Sites
from mcweather.methods.graphs import lag_graph, neighbour_graph
from mcweather.methods.similarity import place_by_resemblance

KM_PER_DEGREE = 111.195


def along_the_equator(lon, altitude=None):
    return Sites(np.zeros(len(lon)), np.array(lon, float), np.array(altitude or [0] * len(lon), float))


def test_links_are_weighted_by_inverse_distance_also_across_the_date_line():
    graph = neighbour_graph(along_the_equator([179.9, -179.9, 170]), neighbours=1).toarray()
    assert graph[0, 1] == pytest.approx(1 / (0.2 * KM_PER_DEGREE), rel=1e-4)
    assert graph[1, 2] == 0


def test_the_next_nearest_takes_the_place_of_a_link_over_the_altitude_limit():
    sites = along_the_equator([0, 0.1, 0.3, 0.31], [0, 500, 50, 60])
    graph = neighbour_graph(sites, neighbours=1, weighted=False, altitude_limit=100).toarray()
    np.testing.assert_array_equal(graph[0], [0, 0, 1, 0])
    assert not graph[1].any()


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 5))
def test_each_located_station_has_its_neighbours_and_no_loop(seed, stations, neighbours):
    lon = np.random.default_rng(seed).choice([0, 0.1, 0.2, 0.5, np.nan], stations)
    sites = along_the_equator(lon)
    graph = neighbour_graph(sites, neighbours=neighbours).toarray()
    np.testing.assert_array_equal(graph, graph.T)
    assert not graph.diagonal().any()
    assert ((graph > 0).sum(1)[sites.located] >= min(neighbours, sites.located.sum() - 1)).all()
    assert not graph[~sites.located].any()


@pytest.mark.parametrize(("decay", "row"), [(True, [0, 1, 0, 1 / 3, 0]), (False, [0, 1, 0, 1, 0])])
def test_instants_are_linked_at_each_lag(decay, row):
    graph = lag_graph(5, lags=(1, 3, 9), decay=decay).toarray()
    np.testing.assert_allclose([graph[0], graph[:, 0]], [row, row])


def test_a_station_without_coordinates_stands_by_the_one_it_resembles():
    values = np.random.default_rng(0).normal(size=(50, 3))
    values[:, 2] = values[:, 1] + 8
    assert place_by_resemblance(along_the_equator([1, 2, np.nan]), values).lon[2] == 2
