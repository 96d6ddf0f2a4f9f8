"""Search for better options on some weeks, and test the best of them on later ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.observations import Observations
from mcweather.core.progress import Progress, within
from mcweather.core.times import Period
from mcweather.errors import InputError
from mcweather.evaluation.comparison import Candidate, Experiment
from mcweather.evaluation.search import candidates, mean_rmse
from mcweather.evaluation.settings import Budget
from mcweather.evaluation.weeks import split_weeks
from mcweather.filling.api import station_groups
from mcweather.filling.settings import FillSettings

TUNING_DAYS = 112
# To win, a candidate must lower the error by more than chance would, and at no great cost to any variable.
WINNING_RATIO = 0.99
WORST_RATIO = 1.05
IN_USE = "in use"


@dataclass(frozen=True)
class Tuning:
    """The best options of the training weeks. Adopt them only if they `won` on the test weeks."""

    method: str
    options: dict[str, Any]
    won: bool
    # Their RMSE over that of the options in use: the geometric mean of the variables and scenarios.
    test_ratio: float
    train: Period
    test: Period
    message: str
    # Each candidate's options and `train_ratio`, best first.
    trials: pd.DataFrame
    notes: list[str]


def tune(
    data: xr.Dataset | pd.DataFrame | Observations,
    *,
    method: str = "auto",
    variables: Sequence[str] | None = None,
    stations: pd.DataFrame | None = None,
    settings: FillSettings | None = None,
    budget: Budget | None = None,
    scenarios: Sequence[str] = ("mixed",),
    seed: int = 0,
    progress: Progress | None = None,
) -> Tuning:
    """Search a method's options by Monte Carlo cross-validation, and test the best on later weeks.

    Parameters
    ----------
    data, stations, settings, variables, progress
        As for `mcweather.fill`.
    method : str
        Its candidates compete with `settings.options[method]`, the options in use.
    budget : Budget, optional
        The numbers of candidates, weeks and masks.
    scenarios, seed
        As for `evaluate`.

    Returns
    -------
    Tuning
        The best `options`, and whether they `won`.

    Examples
    --------
    >>> from mcweather.simulation.network import simulate
    >>> data = simulate(stations=8, days=6, variables=["air_temperature"]).observed
    >>> list(tune(data, method="idw", budget=Budget(candidates=2)).options)
    ['power']
    """
    settings, budget = settings or FillSettings(), budget or Budget()
    record = Observations.of(data, stations, settings.known_variables)
    # A large network is filled group by group, so one group, which changes with the seed, stands for it.
    groups = station_groups(record, settings)
    record = record.part(columns=np.isin(record.ids, groups[seed % len(groups)]))
    in_use = Candidate.of(method, settings.options.get(method))
    training, testing = experiments(record, settings, variables, budget, scenarios, seed)
    field = {str(number or IN_USE): one for number, one in enumerate(candidates(in_use, budget.candidates, seed))}
    trained = _overall(_ratios(training.run(field, progress=within(progress, label="Training"))))[list(field)]
    best = trained.idxmin()
    tested = pd.Series({"all": 1.0})
    if best != IN_USE:
        finalists = {label: field[label] for label in (IN_USE, best)}
        ratios = _ratios(testing.run(finalists, progress=within(progress, label="Testing")))
        tested = np.exp(np.log(ratios.loc[best]).groupby("variable").mean())
    ratio = float(np.exp(np.log(tested).mean()))
    won = bool(ratio < WINNING_RATIO and tested.max() <= WORST_RATIO)
    trials = pd.DataFrame([one.options for one in field.values()], list(field), dtype=object).assign(
        train_ratio=trained
    )
    message = _verdict(method, tested, ratio, won) if best != IN_USE else f"No candidate beat the options of {method}."
    trials = trials.sort_values("train_ratio", kind="stable")
    return Tuning(
        method, field[best].options, won, ratio, training.period, testing.period, message, trials, record.notes
    )


def experiments(
    record: Observations,
    settings: FillSettings,
    variables: Sequence[str] | None,
    budget: Budget,
    scenarios: Sequence[str],
    seed: int,
) -> tuple[Experiment, Experiment]:
    """The training and the test."""
    names = [name for name in record.names(variables) if not record.series[name].variable.categories]
    if not names:
        raise InputError("Categories are filled in one way whatever the method. Choose a numeric variable to tune on.")
    train, test = split_weeks(record, names, budget)
    training = Experiment(record, settings, names, train, budget.train_masks, scenarios, seed)
    return training, replace(training, weeks=test, masks=budget.test_masks)


def _ratios(scores: pd.DataFrame) -> pd.DataFrame:
    """Each candidate's RMSE over that of the options in use. Where those make no error, as in dry weeks, it is 1."""
    rmse = mean_rmse(scores)
    return (rmse / rmse.loc[IN_USE].where(rmse.loc[IN_USE] > 0)).fillna(1).clip(1e-3, 1e3)


def _overall(ratios: pd.DataFrame) -> pd.Series:
    return np.exp(np.log(ratios).mean(axis=1))


def _verdict(method: str, tested: pd.Series, ratio: float, won: bool) -> str:
    change = f"The best candidate for {method} changes the error on the test weeks by {ratio - 1:+.1%}"
    if won:
        return f"{change}, and wins."
    if ratio < WINNING_RATIO:
        change += f", but that of {tested.idxmax()} by {tested.max() - 1:+.1%}"
    return f"{change}: the options in use stay."
