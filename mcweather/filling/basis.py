"""What an estimate leans on most, by its method's own choice of stations."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.core.observations import Observations
from mcweather.core.site_columns import SiteColumns
from mcweather.filling import tiles
from mcweather.filling.consistency import moisture_of
from mcweather.filling.fallback import NEIGHBOUR_KM, OWN_REPORT_HOURS
from mcweather.filling.jobs import site_groups
from mcweather.filling.physics import darkness, physical
from mcweather.filling.settings import FillSettings
from mcweather.flags import Method
from mcweather.methods import auto, grals
from mcweather.methods.auto.features import Surroundings
from mcweather.methods.auto.field import complete
from mcweather.methods.auto.station import neighbour_shares, sample_rows
from mcweather.methods.base import Estimate, Problem, load_method
from mcweather.methods.covariates import with_related
from mcweather.methods.graphs import neighbour_graph
from mcweather.methods.similarity import distances, place_by_resemblance, similar_stations

MOST_STATIONS = 5
_EDGES = "the station's own observations around the gap"


class Support(NamedTuple):
    station: str
    # Its trusted observation at the estimate's time.
    value: float
    km: float | None


@dataclass(frozen=True)
class Basis:
    """`description` completes "It rests on ...", and says how `stations` were ranked. The first counts most."""

    description: str
    stations: list[Support] = field(default_factory=list)


@dataclass(frozen=True)
class _Case:
    problem: Problem
    row: int
    site: int
    settings: FillSettings
    # Of each site: its station's id.
    ids: np.ndarray
    moisture: list[str]

    def ranked(self, description: str, weights: Floats) -> Basis:
        """Of the stations that reported at the time, those with most weight."""
        values, km = self.problem.values[self.row], self.problem.sites.distances()[self.site]
        order = [site for site in np.argsort(-weights, kind="stable") if weights[site] > 0 and site != self.site]
        stations = [
            Support(str(self.ids[site]), float(values[site]), None if np.isnan(km[site]) else float(km[site]))
            for site in order
            if np.isfinite(values[site])
        ]
        if stations:
            return Basis(description, stations[:MOST_STATIONS])
        return Basis("the observations before and after it, as none of the stations that it draws on had one then")


def basis_of(checked: Observations, name: str, row: int, column: int, method: Method, settings: FillSettings) -> Basis:
    """For the estimate at a row and a station's column. Fits are not kept, so the ranking is worked out again."""
    columns = SiteColumns.of(checked)
    site = int(((columns.station == column) & columns.owned[row]).argmax())
    points, cores = site_groups(columns, settings.tile_stations)
    useful = np.asarray(columns.series[name].usable.any(0))
    members = tiles.tile_of(points, next(core for core in cores if site in core), useful, settings.tile_stations)
    members = members[useful[members] | (members == site)]
    matrices = {other: one.part(columns=members).trusted.astype(float) for other, one in columns.series.items()}
    wanted, site = np.zeros(matrices[name].shape, bool), int(np.searchsorted(members, site))
    wanted[row, site] = True
    problem = Problem(
        variable=columns.series[name].variable,
        values=matrices.pop(name),
        wanted=wanted,
        times=checked.times,
        step_minutes=checked.step_minutes,
        sites=columns.sites[members],
        covariates=matrices,
        variables=settings.known_variables,
    )
    if darkness(problem)[row, site]:
        return Basis("the sun, which was below the horizon")
    case = _Case(problem, row, site, settings, checked.ids[columns.station[members]], moisture_of(checked.series))
    return _BASES.get(method, _all_stations)(case)


def _auto(case: _Case) -> Basis:
    if case.problem.reporting.sum() < auto.LEAST_INSTANTS:
        return _graph(replace(case, settings=FillSettings()))
    if case.problem.variable.kind == "amount":
        return _nearest(case, f"the rain at the other gauges, by distance and side, and {_EDGES}")
    if len(case.ids) < 2:
        return case.ranked("", np.zeros(len(case.ids)))
    if not case.problem.observed[:, case.site].any():
        return _nearest(case, "the other stations, by what the station's record outside this long outage teaches")
    options = cast(auto.Options, load_method("auto", case.settings.options.get("auto"))[1])
    shares = np.zeros(len(case.ids))

    def weigh(problem: Problem) -> Estimate:
        values = complete(problem, prior_weight=options.prior_weight).values
        surroundings = Surroundings(problem, values, [], sample := sample_rows(problem, options.station_instants))
        found = neighbour_shares(surroundings.features(case.site, sample), kernel=0)
        shares[np.argsort(-surroundings.similarity[case.site])[: len(found)]] += found
        return Estimate(values)

    physical(weigh, with_related(case.problem))  # which takes a direction as its two components
    return case.ranked(f"the other stations, and {_EDGES}. The station's regression weighs these most", shares)


def _nearest(case: _Case, description: str = "the other stations, weighted by inverse distance") -> Basis:
    sites = place_by_resemblance(case.problem.sites, case.problem.values)
    if not sites.located[case.site]:
        return Basis(f"{description}. For want of coordinates, all count as equally far")
    place = "" if case.problem.sites.located[case.site] else " to the station that it resembles most"
    return case.ranked(
        f"{description}. These are the nearest{place}", sites.located / (1 + distances(sites)[case.site])
    )


def _graph(case: _Case) -> Basis:
    options = cast(grals.Options, load_method("grals", case.settings.options.get("grals"))[1])
    graph = neighbour_graph(case.problem.sites, neighbours=options.neighbours, altitude_limit=options.altitude_limit)
    linked = case.ranked(
        "a fit of all stations at once. Its graph ties the station to these", graph.toarray()[case.site]
    )
    return linked if linked.stations else _all_stations(case)


def _similar(case: _Case, description: str, within_km: float = np.inf) -> Basis:
    similar, weights = similar_stations(case.problem, within_km=within_km), np.zeros(len(case.ids))
    weights[similar.index[case.site]] = similar.weight[case.site]
    return case.ranked(description, weights)


def _all_stations(case: _Case) -> Basis:
    return _similar(case, "a fit of all stations at once, which singles none out. These follow the station best")


def _autoencoder(case: _Case) -> Basis:
    own = "the station's other instruments"
    found = _similar(case, f"{own}, and the stations that follow it best. Those are")
    return found if found.stations else Basis(own)


def _nearest_state(case: _Case) -> Basis:
    own = f"the station's own nearest report within {OWN_REPORT_HOURS} h"
    return _similar(case, f"{own}, or else a vote in which these count most", NEIGHBOUR_KM)


def _catch_up(case: _Case) -> Basis:
    total = "a total that the station measured over several steps"
    found = _nearest(case, f"{total}, shared out as the rain fell at the other gauges, or evenly if none did")
    return found if found.stations else Basis(total)


def _derived(case: _Case) -> Basis:
    others = " and ".join(name for name in case.moisture if name != case.problem.variable.name)
    return Basis(f"the station's own {others}, observed or estimated, by the Magnus formula")


# A method that is not listed is taken for a fit of all stations.
_BASES: dict[Method, Callable[[_Case], Basis]] = {
    Method.AUTO: _auto,
    Method.GRALS: _graph,
    Method.IDW: _nearest,
    Method.LINEAR: lambda _: Basis(_EDGES),
    Method.AUTOENCODER: _autoencoder,
    Method.NEAREST_STATE: _nearest_state,
    Method.CATCH_UP: _catch_up,
    Method.DERIVED: _derived,
    Method.BACKGROUND: lambda _: Basis(f"the background, the station's usual departure from it, and {_EDGES}"),
}
