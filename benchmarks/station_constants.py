"""Fit the constants of `auto`'s station model by gradient descent on hidden observations.

    python benchmarks/station_constants.py [NETWORK.nc or FOLDER...]

Without networks, three simulated ones are used. The last third of the networks is held out. On the others, Adam moves
the constants' logarithms from the shipped values to lower the mean of ln(squared error) over the stations' gaps. The
held-out networks are then filled by `mcweather.fill` with each set of constants. Nothing is written: to adopt the
result, copy it into mcweather/methods/auto/station.py. To try a new feature, give it a row in `WEIGHTS` there.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
import xarray as xr
from cases import SCENARIOS, TEMPERATURE, Case, cases, read_networks, rms

from mcweather import FillSettings, fill
from mcweather.core.arrays import Floats, Ints
from mcweather.methods import auto
from mcweather.methods.auto import field, station
from mcweather.methods.auto.features import Features, Surroundings, instruments
from mcweather.methods.auto.kriging import Bridge, autocovariances
from mcweather.methods.covariates import with_related
from mcweather.simulation.network import simulate

NAMES = (TEMPERATURE, "relative_humidity", "wind_speed")
FITTED = (
    *("SIMILARITY_POWERS", "LEVERAGE_POWERS", "LEVERAGE_FLOOR"),
    *("DRIFT", "DRIFT_DAYS", "MEMORY", "MEMORY_HOURS", "NOISE", "USUAL_NOISE_SHARE", "LEAST_NOISE"),
)
SHIPPED: dict[str, Any] = station.WEIGHTS | {name: getattr(station, name) for name in FITTED}
STATIONS_PER_CASE, BATCH, LEARNING_RATE = 4, 4, 0.03
# How far the model below may lie from the package's single precision, in units of the station's departure.
AGREEMENT = 0.02

Constants = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Example:
    """One station's gaps. Values are standardised as the station model sees them, and run over all T instants."""

    features: Features
    sample: Ints
    needed: Ints  # the gaps' rows and those of their edges
    rows: Ints
    days: Floats
    given: Floats
    truth: Floats
    expected: Floats
    local_variance: Floats
    bridge: Bridge


def examples(case: Case, name: str, options: auto.Options, rng: np.random.Generator) -> Iterator[Example]:
    """The steps of `auto` up to the station model, none of which depends on its constants."""
    problem, present = case.problem(name)
    problem = with_related(problem)
    completion = field.complete(problem, prior_weight=options.prior_weight)
    sample = station.sample_rows(problem, options.station_instants)
    others = list(instruments(problem, completion.related))
    models = station.StationModels(problem, Surroundings(problem, completion.values, others, sample), sample)
    columns = np.flatnonzero(problem.wanted.any(0) & (problem.observed[sample].sum(0) >= auto.LEAST_INSTANTS))
    if not len(columns):
        return
    covariances = autocovariances((problem.values - completion.expected)[:, columns], problem.steps_per_hour)
    for at in rng.permutation(len(columns))[:STATIONS_PER_CASE]:
        column = columns[at]
        rows, expected = np.flatnonzero(problem.wanted[:, column]), completion.expected[:, column]
        bridge = Bridge.of(problem.observed[:, column], rows, covariances[at])
        needed = np.union1d(rows, bridge.support)
        features, mean, size = models.inputs(column, needed, expected)
        series = problem.values[:, column], case.truth[name].values[:, present][:, column], expected
        given, truth, standard = ((values - mean) / size for values in series)
        local = models.local_variance(column, expected, size)
        example = Example(features, sample, needed, rows, problem.days, given, truth, standard, local, bridge)
        theirs = (models.predict(column, needed, expected) - mean[needed]) / size
        if rms(predict(example, as_tensors(SHIPPED)).numpy() - theirs) > AGREEMENT:
            raise RuntimeError("`predict` here no longer agrees with `StationModels.predict`. Bring it up to date.")
        yield example


def tensor(values: Any) -> torch.Tensor:
    return torch.tensor(np.asarray(values, float))


def as_tensors(constants: dict[str, Any]) -> Constants:
    return {name: tensor(value) for name, value in constants.items()}


def weighted(features: Features, c: Constants, kernel: int) -> torch.Tensor:
    share = tensor(features.similarity) ** c["SIMILARITY_POWERS"][kernel]
    share = share * (tensor(features.leverage) + c["LEVERAGE_FLOOR"]) ** c["LEVERAGE_POWERS"][kernel]
    columns = [tensor(values) * c[name][kernel] for name, values in features.own.items()]
    columns += [
        tensor(values) * c[name][kernel] * share / share.norm() for name, values in features.by_neighbour.items()
    ]
    return torch.hstack(columns)


def predict(example: Example, c: Constants) -> torch.Tensor:
    """`StationModels.predict` at the rows `needed`, in a form that can be differentiated."""
    count, seen = len(example.sample), np.flatnonzero(np.isfinite(example.given[example.sample]))
    u, v = (weighted(example.features, c, kernel) for kernel in range(2))
    days = tensor(example.days[np.r_[example.sample, example.needed]])
    lag, length = (days[:, None] - days[seen]).abs(), (v**2).sum(1)
    radial = (1 + length[:, None] + length[seen] - 2 * v @ v[seen].T).rsqrt()
    kernel = (1 + u @ u[seen].T) * (1 + radial) + c["DRIFT"] * torch.exp(-lag / c["DRIFT_DAYS"])
    memory = c["MEMORY"] * torch.exp(-(24 * lag[seen] / c["MEMORY_HOURS"]).clamp(max=station.LONGEST_DECAY))
    local = tensor(example.local_variance[seen])
    noise = c["NOISE"] * (local + c["USUAL_NOISE_SHARE"] * local.mean()) + c["LEAST_NOISE"]
    covariance = kernel[seen] + memory + torch.diag(noise)
    return kernel[count:] @ torch.linalg.solve(covariance, tensor(example.given[example.sample[seen]]))


def loss(example: Example, c: Constants, station_weight: float) -> torch.Tensor:
    """ln of the mean squared error of `auto`'s estimate, so that every station and variable counts alike."""
    blend = station_weight * predict(example, c) + (1 - station_weight) * tensor(example.expected[example.needed])
    in_gaps, at_edges = (np.searchsorted(example.needed, rows) for rows in (example.rows, example.bridge.support))
    residuals = tensor(example.given[example.bridge.support]) - blend[torch.from_numpy(at_edges)]
    estimate = blend[in_gaps] + (tensor(example.bridge.weights) * residuals).sum(1)
    return ((estimate - tensor(example.truth[example.rows])) ** 2).mean().clamp(min=1e-6).log()


def fit(training: Sequence[Example], steps: int, station_weight: float, rng: np.random.Generator) -> dict[str, Any]:
    logs = {name: value.log().requires_grad_() for name, value in as_tensors(SHIPPED).items()}
    optimiser = torch.optim.Adam(logs.values(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for batch in rng.integers(len(training), size=(steps, BATCH)):
        optimiser.zero_grad()
        for at in batch:
            loss(training[at], {name: log.exp() for name, log in logs.items()}, station_weight).backward()
        optimiser.step()
        schedule.step()
    return {name: log.detach().exp().tolist() for name, log in logs.items()}


def without_faults(network: xr.Dataset) -> xr.Dataset:
    """The examples bypass the checks, so what those doubt is taken out beforehand."""
    result = fill(network, method="linear", settings=FillSettings(standard_errors=False))
    return network.assign({name: network[name].where(result[f"{name}_qc"] == 0) for name in network if name in result})


def rmse(case: Case, name: str, constants: dict[str, Any], options: auto.Options) -> float:
    settings = FillSettings(standard_errors=False, options={"auto": options.model_dump()})
    weights = {group: constants[group] for group in station.WEIGHTS}
    with patch.multiple(station, WEIGHTS=weights, **{key: constants[key] for key in FITTED}):
        return rms(case.errors(name, fill(case.given, [name], case.start, settings=settings)[name]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="*", type=Path)
    parser.add_argument("--steps", type=int, default=150, help=f"of gradient descent, on {BATCH} stations each")
    parser.add_argument("--weeks", type=int, default=2, help="of each network")
    parser.add_argument(
        "--instants", type=int, default=auto.Options().station_instants, help="that a model is fitted on"
    )
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    options, rng = auto.Options(station_instants=given.instants), np.random.default_rng(given.seed)
    networks = read_networks(given.networks)
    if not given.networks:
        networks = {f"simulated {seed}": simulate(20, 35, step_minutes=30, seed=seed).truth for seed in range(3)}
    if len(networks) < 2:
        parser.error("give at least two networks, as one is held out")
    held_out = list(networks)[-max(len(networks) // 3, 1) :]

    def tasks(labels: Sequence[str]) -> Iterator[tuple[Case, str]]:
        for label in labels:
            for case in cases(without_faults(networks[label]), SCENARIOS, given.weeks, given.seed):
                yield from ((case, name) for name in NAMES if name in case.names and case.scored(name).any())

    fitted_on = [label for label in networks if label not in held_out]
    training = [example for task in tasks(fitted_on) for example in examples(*task, options, rng)]
    fitted = fit(training, given.steps, options.station_weight, rng)
    print(f"Fitted on {len(training)} examples, each one station's gaps, from {', '.join(fitted_on)}")
    sets = {"shipped": SHIPPED, "fitted": fitted}
    print(pd.DataFrame(sets).map(lambda value: ", ".join(f"{x:.2g}" for x in np.atleast_1d(value))).to_string())
    rows = pd.DataFrame(
        {"variable": name} | {label: np.log(rmse(case, name, constants, options)) for label, constants in sets.items()}
        for case, name in tasks(held_out)
    )
    table = np.exp(rows.groupby("variable").mean())
    print(f"\nRMSE in {', '.join(held_out)}, as the geometric mean of the weeks and scenarios")
    print(table.assign(ratio=table.fitted / table.shipped).round(3).to_string())


if __name__ == "__main__":
    main()
