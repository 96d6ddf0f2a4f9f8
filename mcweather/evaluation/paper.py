"""The three tables of Loucheur, Absil and Journée, "Graph-Based Matrix Completion Applied to Weather Data"."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from mcweather.core.observations import Observations
from mcweather.core.progress import Progress, within
from mcweather.core.times import Period
from mcweather.evaluation.comparison import ABLATION, Candidate
from mcweather.evaluation.search import candidates, mean_rmse, search_space
from mcweather.evaluation.settings import Budget
from mcweather.evaluation.tuning import experiments
from mcweather.filling.settings import FillSettings

NO_GRAPHS = {"lambda_time": 0, "lambda_space": 0}
# Each is tuned on its own: the method, the preset that its search starts from, and the options that are pinned.
SEARCHES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "IDW": ("idw", "default", {}),
    "PCA": ("pca", "paper", {"shrink": False}),
    "SoftImpute": ("softimpute", "default", NO_GRAPHS),
    "RTRMC": ("rtrmc", "default", NO_GRAPHS),
    **{case: ("grals", "default", pinned) for case, pinned in ABLATION.items()},
    "SoftImpute with graphs": ("softimpute", "graph", {}),
    "RTRMC with graphs": ("rtrmc", "graph", {}),
}


@dataclass(frozen=True)
class PaperTables:
    """Each has a column for Block and one for Spread. The figures are mean RMSEs on the test weeks."""

    methods: pd.DataFrame
    hyperparameters: pd.DataFrame
    ablation: pd.DataFrame
    train: Period
    test: Period


def reproduce(
    record: Observations, variable: str, settings: FillSettings, budget: Budget, seed: int, progress: Progress | None
) -> PaperTables:
    """Tune every method and every case of the ablation for each scenario, and score the winners on later weeks."""
    fields = {
        name: candidates(Candidate.of(method, {"preset": preset}), budget.candidates, seed, pinned)
        for name, (method, preset, pinned) in SEARCHES.items()
    }
    labelled = {name: {f"{name} {number}": one for number, one in enumerate(field)} for name, field in fields.items()}
    everyone = {label: one for field in labelled.values() for label, one in field.items()}
    errors, best = {}, {}
    for scenario in ("block", "spread"):
        training, testing = experiments(record, settings, [variable], budget, [scenario], seed)
        trained = mean_rmse(training.run(everyone, progress=within(progress, label=f"Training, {scenario}"))).iloc[:, 0]
        finalists = {name: field[trained[list(field)].idxmin()] for name, field in labelled.items()} | {
            "GRALS with the paper's values": Candidate.of("grals", {"preset": f"paper_{scenario}"}),
            "grals, untuned": Candidate.of("grals"),
            "auto, untuned": Candidate.of("auto"),
        }
        tested = mean_rmse(testing.run(finalists, progress=within(progress, label=f"Testing, {scenario}")))
        errors[scenario] = tested.iloc[:, 0][list(finalists)]
        best[scenario] = {option: finalists["GRALS"].options[option] for option in search_space("grals")}
    table = pd.DataFrame(errors)
    return PaperTables(
        table.drop(list(ABLATION)[1:]).rename_axis("method"),
        pd.DataFrame(best, dtype=object).rename_axis("option"),
        table.loc[list(ABLATION)].rename_axis("case"),
        training.period,
        testing.period,
    )
