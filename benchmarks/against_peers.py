"""The RMSE of `auto` over that of the best peer on the same hidden observations, for every variable.

    python benchmarks/against_peers.py [NETWORK.nc or FOLDER...]

Without networks, a simulated one is used. The peers get the same history as `auto`, and are clipped to the variable's
limits. missForest is slow, and runs on temperature only. MICE is timed on one thread and on all.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from cases import SCENARIOS, TEMPERATURE, Case, cases, read_networks, rms
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer
from threadpoolctl import threadpool_limits

from mcweather import fill
from mcweather.core.arrays import Floats
from mcweather.methods.base import Problem, load_method
from mcweather.methods.linear import interpolate
from mcweather.simulation.network import simulate
from mcweather.variables import VARIABLES

# Nine in ten normal errors lie within this many standard errors.
Z_90 = 1.645
# Neighbour regression takes the best five that report, of the ten best correlated that overlap for long enough.
REGRESSED, CANDIDATES, LEAST_OVERLAP = 5, 10, 20

THREADED_MICE = "mice, all threads"

Peer = Callable[[Problem], Floats]


def built_in(method: str) -> Peer:
    return lambda problem: load_method(method)[0](problem).values


def neighbour_regression(problem: Problem) -> Floats:
    """A line on each neighbour, averaged with weights of 1/σ³, plus the residual interpolated from the gap's edges."""
    values, filled = problem.values, problem.values.copy()
    correlation = pd.DataFrame(values).corr(min_periods=LEAST_OVERLAP)
    for station in np.flatnonzero(problem.wanted.any(0)):
        own, near = values[:, station], correlation[station].drop(station).dropna().nlargest(CANDIDATES).index
        if near.empty:
            continue
        shared = problem.observed[:, near] & problem.observed[:, [station]]
        lines = [np.polyfit(values[rows, other], own[rows], 1) for other, rows in zip(near, shared.T, strict=True)]
        guesses = values[:, near] * np.array(lines)[:, 0] + np.array(lines)[:, 1]
        sigma = np.nanstd(guesses - own[:, None], 0) + 1e-6
        guesses, sigma = guesses[:, np.argsort(sigma)], np.sort(sigma)
        weights = (np.isfinite(guesses) & (np.isfinite(guesses).cumsum(1) <= REGRESSED)) / sigma**3
        mean = np.nansum(weights * guesses, 1) / np.where(weights.any(1), weights.sum(1), np.nan)
        filled[:, station] = np.where(np.isnan(own), mean + interpolate(own - mean), own)
    return interpolate(filled)


def chained(**options: Any) -> Peer:
    """scikit-learn's `IterativeImputer` with a column for each station, and one for each of its covariates."""

    def peer(problem: Problem) -> Floats:
        values = np.hstack([problem.values, *problem.covariates.values()])
        rows = np.isfinite(values).any(1)
        imputer = IterativeImputer(random_state=0, skip_complete=True, keep_empty_features=True, **options)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            values[rows] = imputer.fit_transform(values[rows])
        return interpolate(values[:, : len(problem.sites)])

    return peer


PEERS: dict[str, Peer] = {
    **{method: built_in(method) for method in ("linear", "idw", "softimpute")},
    "regression": neighbour_regression,
    "mice": chained(),
    "missforest": chained(
        estimator=ExtraTreesRegressor(30, min_samples_leaf=2, max_features="sqrt", random_state=0), max_iter=3
    ),
}


def peer_errors(case: Case, name: str, peer: Peer) -> Floats:
    """A direction is filled as its sine and cosine. In Sensor the peer may read the related instruments too."""
    problem, present = case.problem(name)
    related = problem.variable.related if case.scenario == "sensor" else ()
    problem = replace(problem, covariates={other: x for other, x in problem.covariates.items() if other in related})
    filled = np.full(case.hidden.shape, np.nan)
    if problem.variable.kind == "direction":
        east, north = (peer(replace(problem, values=wave(np.radians(problem.values)))) for wave in (np.sin, np.cos))
        filled[:, present] = np.degrees(np.arctan2(east, north))
    else:
        filled[:, present] = peer(problem).clip(*problem.variable.limits)
    return case.errors(name, case.truth[name].copy(data=filled))


def scores(case: Case, name: str, peers: Sequence[str]) -> Iterator[dict[str, Any]]:
    began = time.perf_counter()
    result = fill(case.given, [name], case.start)
    seconds = time.perf_counter() - began
    errors, filled = case.errors(name, result[name]), case.at_scored(name, result[name])
    dry = (case.at_scored(name, case.truth[name]) == 0) & (VARIABLES[name].kind == "amount")
    yield {
        "method": "auto",
        "rmse": rms(errors),
        "seconds": seconds,
        "filled": np.isfinite(filled).mean(),
        "inside_90": np.mean(abs(errors) <= Z_90 * case.at_scored(name, result[f"{name}_standard_error"])),
        "dry_kept": np.mean(filled[dry] == 0) if dry.any() else np.nan,
    }
    for peer in peers:
        if peer != "missforest" or name == TEMPERATURE:
            began = time.perf_counter()
            with threadpool_limits(1):
                errors = peer_errors(case, name, PEERS[peer])
            yield {"method": peer, "rmse": rms(errors), "seconds": time.perf_counter() - began}
    if "mice" in peers and name == TEMPERATURE:
        began = time.perf_counter()
        peer_errors(case, name, PEERS["mice"])
        yield {"method": THREADED_MICE, "seconds": time.perf_counter() - began}


def report(rows: pd.DataFrame) -> None:
    means = rows.groupby(["method", "variable", "scenario", "network"]).mean()
    table, theirs = means.loc["auto"].drop(columns="seconds"), means.rmse.drop("auto").unstack("method")
    # A case that a peer gets exactly right, such as a dry week, has no ratio.
    theirs = theirs[theirs.min(axis=1) > 0]
    table = table.assign(peer=theirs.idxmin(axis=1), ratio=table.rmse / theirs.min(axis=1))
    print(table.round(3).to_string(na_rep=""))
    logs = np.log(table.ratio)
    by_scenario = logs.groupby(["variable", "scenario"]).mean().unstack()
    summary = np.exp(by_scenario.assign(all=logs.groupby("variable").mean()))
    summary["inside_90"] = table.inside_90.groupby("variable").mean()
    print("\nRMSE over the best peer's, as the geometric mean of the networks")
    print(summary.round(2).to_string(na_rep=""))
    print("\nSeconds: `auto` on all cores with its checks and standard errors, and each peer on one")
    seconds = rows.pivot_table("seconds", ["variable", "network"], "method", "sum")
    print(seconds.groupby("variable").sum(min_count=1).round(1).to_string(na_rep=""))
    if THREADED_MICE in seconds:
        by_network = seconds.loc[TEMPERATURE].copy()
        by_network.loc["all"] = by_network.sum()
        print("\nThe time for temperature, over that of MICE on its faster setting")
        print((by_network["auto"] / by_network[["mice", THREADED_MICE]].min(axis=1)).round(2).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="*", type=Path)
    parser.add_argument("--variables", nargs="+", choices=VARIABLES, default=list(VARIABLES), metavar="NAME")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--weeks", type=int, default=3, help="of each network")
    parser.add_argument("--seed", type=int, default=0, help="of the hidden values")
    given = parser.parse_args()
    networks = read_networks(given.networks)
    if not given.networks:
        networks = {"simulated": simulate(20, 42, step_minutes=60).truth}
    fill(simulate(10, 7).observed)  # compiles
    rows = [
        {"network": label, "variable": name, "scenario": case.scenario} | row
        for label, network in networks.items()
        for case in cases(network, given.scenarios, given.weeks, given.seed)
        for name in case.names
        if name in given.variables and case.scored(name).any()
        for row in scores(case, name, given.peers)
    ]
    if not rows:
        parser.error("there is no network with these variables to score")
    report(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
