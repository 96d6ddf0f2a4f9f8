"""Score several methods on the same holdouts."""

import logging
import time
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.observations import Observations
from mcweather.core.progress import Progress
from mcweather.core.scores import COUNTS, SUMS
from mcweather.core.times import Period
from mcweather.errors import ConfigError, InputError, SolverError
from mcweather.evaluation.draw import Draw
from mcweather.evaluation.scores import summarise
from mcweather.evaluation.weeks import latest_weeks
from mcweather.filling.settings import FillSettings
from mcweather.methods.base import load_method
from mcweather.variables import Variable

log = logging.getLogger(__name__)

COMPARED = ("linear", "idw", "pca", "softimpute", "rtrmc", "grals", "auto")
# The paper's six cases. None bridges the edges of gaps, which would stand in for the temporal graph.
ABLATION: dict[str, dict[str, Any]] = {
    case: dict.fromkeys(zeroed, 0) | {"bridge": False}
    for case, zeroed in {
        "GRALS": (),
        "all λ = 0": ("lambda_time", "lambda_space", "lambda_a", "lambda_b"),
        "λ_a = λ_b = 0": ("lambda_a", "lambda_b"),
        "λ_L = 0": ("lambda_time", "lambda_space"),
        "no spatial graph": ("lambda_space",),
        "no temporal graph": ("lambda_time",),
    }.items()
}


@dataclass(frozen=True)
class Candidate:
    """A method with its options."""

    method: str
    options: dict[str, Any]

    @classmethod
    def of(cls, method: str, options: Mapping[str, Any] | None = None) -> Candidate:
        """Validated, with every option spelt out, so that equal candidates compare equal."""
        return cls(method, load_method(method, options)[1].model_dump(mode="json"))

    @classmethod
    def parse(cls, text: str, settings: FillSettings) -> Candidate:
        """`grals` with the options in use, a preset as `grals:paper_block`, or `grals:rank=10,lags=[1,2]`."""
        method, _, detail = text.partition(":")
        in_use = settings.options.get(method, {})
        if "=" not in detail:
            return cls.of(method, {"preset": detail} if detail else in_use)
        try:
            return cls.of(method, in_use | tomllib.loads(f"options = {{{detail}}}")["options"])
        except tomllib.TOMLDecodeError:
            raise ConfigError(f'"{text}" cannot be read. Write options as grals:rank=10,bridge=false.') from None


@dataclass(frozen=True)
class Experiment:
    """Where candidates meet: a draw of holdouts for each week, mask and scenario."""

    record: Observations
    settings: FillSettings
    names: Sequence[str]
    weeks: Sequence[slice]
    masks: int
    scenarios: Sequence[str]
    seed: int

    @property
    def period(self) -> Period:
        times = pd.DatetimeIndex(self.record.times)
        return Period(times[self.weeks[0].start], times[self.weeks[-1].stop - 1])

    def run(
        self, candidates: Mapping[str, Candidate], *, standard_errors: bool = False, progress: Progress | None = None
    ) -> pd.DataFrame:
        """Scores summed over the stations, with each candidate's label as `method`, its `draw` and its CPU `seconds`.

        No fill sees anything later than its week.
        """
        draws, parts = list(product(self.weeks, range(self.masks), self.scenarios)), []
        for number, (rows, mask, scenario) in enumerate(draws):
            rng = np.random.default_rng([self.seed, rows.start, mask, crc32(scenario.encode())])
            draw = Draw(self.record, rows, scenario, rng, ahead=False)
            for done, (label, candidate) in enumerate(candidates.items(), number * len(candidates) + 1):
                for name in (name for name in self.names if name in draw.holdouts):
                    parts.append(
                        _score(draw, name, candidate, self.settings, standard_errors).assign(method=label, draw=number)
                    )
                if progress:
                    progress("Scoring", done / (len(draws) * len(candidates)))
        if not parts:
            raise InputError(f"There is nothing to hide for {', '.join(self.scenarios)}. Choose another scenario.")
        return pd.concat(parts, ignore_index=True)


def _score(draw: Draw, name: str, candidate: Candidate, in_use: FillSettings, standard_errors: bool) -> pd.DataFrame:
    options = in_use.options | {candidate.method: candidate.options}
    settings = in_use.model_copy(update={"options": options, "standard_errors": standard_errors})
    began = time.process_time()
    try:
        scores = draw.score(candidate.method, settings, [name])
    except SolverError as error:
        log.warning("%s filled nothing in one week. %s", candidate.method, error)
        scores = draw.tabulate(name, candidate.method, np.nan, np.nan)
    totals = scores.groupby(["variable", "scenario", "gap"], observed=True, as_index=False)[[*COUNTS, *SUMS]].sum()
    return totals.assign(seconds=time.process_time() - began)


@dataclass(frozen=True)
class Evaluation:
    """The columns of `scores.summarise`. `overall` adds the CPU seconds of one fill."""

    overall: pd.DataFrame
    by_gap: pd.DataFrame
    period: Period
    notes: list[str]
    variables: dict[str, Variable]

    def table(self) -> pd.DataFrame:
        """Both in one, with "all" as the scenario or the gap that a row pools."""
        both = pd.concat([self.overall.assign(gap="all"), self.by_gap.assign(scenario="all")], ignore_index=True)
        return both.set_index(["variable", "scenario", "method", "gap"]).reset_index()


def evaluate(
    data: xr.Dataset | pd.DataFrame | Observations,
    methods: Sequence[str] = COMPARED,
    *,
    variables: Sequence[str] | None = None,
    stations: pd.DataFrame | None = None,
    settings: FillSettings | None = None,
    scenarios: Sequence[str] = ("block", "spread", "real"),
    weeks: int = 2,
    masks: int = 1,
    ablation: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
) -> Evaluation:
    """Compare methods on observations that are hidden from them.

    Parameters
    ----------
    data, stations, settings, variables, progress
        As for `mcweather.fill`.
    methods : sequence of str
        Each as "grals", with a preset as "grals:paper_block", or with options as "grals:rank=10,lags=[1,2]".
    scenarios : sequence of str
        Any of "block", "spread", "tail", "real" and "mixed".
    weeks, masks : int
        How many of the latest weeks are scored, and the draws of holdouts for each week and scenario.
    ablation : bool
        Also score the paper's six cases of GRALS.
    seed : int
        Another seed hides other values.

    Returns
    -------
    Evaluation
        The tables `overall` and `by_gap`.

    Examples
    --------
    >>> from mcweather.simulation.network import simulate
    >>> data = simulate(stations=8, days=7, variables=["air_temperature"]).observed
    >>> found = evaluate(data, ["linear", "grals"], scenarios=["block"]).overall
    >>> found.set_index("method")["rmse"].idxmin()
    'grals'
    """
    if min(weeks, masks) < 1 or not (methods or ablation):
        raise InputError("A comparison needs at least one method, one week and one mask.")
    settings = settings or FillSettings()
    record = Observations.of(data, stations, settings.known_variables)
    names = record.names(variables)
    candidates = {text: Candidate.parse(text, settings) for text in methods}
    if ablation:
        in_use = settings.options.get("grals", {})
        candidates |= {case: Candidate.of("grals", in_use | pinned) for case, pinned in ABLATION.items()}
    experiment = Experiment(
        record, settings, names, latest_weeks(record, names, weeks), masks, list(dict.fromkeys(scenarios)), seed
    )
    scores = experiment.run(candidates, standard_errors=settings.standard_errors, progress=progress)
    scores["method"] = pd.Categorical(scores["method"], list(candidates))
    by = ["variable", "scenario", "method"]
    seconds = scores.drop_duplicates([*by, "draw"]).groupby(by, observed=True)["seconds"].mean()
    return Evaluation(
        summarise(scores, by, settings.known_variables).join(seconds, on=by),
        summarise(scores, ["variable", "method", "gap"], settings.known_variables),
        experiment.period,
        [*record.notes, *_notes(scores, experiment)],
        {name: record.series[name].variable for name in names},
    )


def _notes(scores: pd.DataFrame, experiment: Experiment) -> list[str]:
    notes = [
        f"{name} has no value to hide in these weeks."
        for name in experiment.names
        if name not in set(scores["variable"])
    ]
    if "real" in experiment.scenarios and "real" not in set(scores["scenario"]):
        notes.append("The record has no real gaps to copy.")
    if (scores["filled"] < scores["hidden"]).any():
        notes.append("Where `filled` is under 1, the errors are those of the values that were filled.")
    return notes
