"""The table of holdout scores. It holds counts and sums, so that any rows can be pooled exactly."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from mcweather.core.arrays import Floats
from mcweather.core.scores import COUNTS, SUMS, TYPES
from mcweather.filling.physics import difference
from mcweather.variables import VARIABLES, Variable

GAP_CLASSES = ("0-30 min", "30 min-2 h", "2-12 h", "12-48 h", "over 48 h")
# The longest gap of each class but the last.
GAP_MINUTES = (30, 120, 720, 2880)
NORMAL_90 = 1.645
BASELINES = ("idw", "linear")


def tally(variable: Variable, truth: Floats, estimate: Floats | float, standard_error: Floats | float) -> pd.DataFrame:
    """What each estimate adds to the table. A direction errs the short way round, and a wrong category by 1."""
    error = difference(variable, np.asarray(estimate), truth)
    if variable.kind == "categorical":
        error = np.abs(np.sign(error))
    filled = np.isfinite(error)
    sums = (error, np.abs(error), error**2, truth, truth**2)
    return pd.DataFrame(
        {
            "hidden": 1,
            "filled": filled,
            "correct": error == 0,
            "with_error": filled & np.isfinite(standard_error),
            "inside_90": np.abs(error) <= NORMAL_90 * standard_error,
        }
        | {name: np.where(filled, values, 0) for name, values in zip(SUMS, sums, strict=True)}
    )


def combine(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One table of scores from several, or from none."""
    empty = pd.DataFrame(columns=list(TYPES)).astype(TYPES)
    return pd.concat([empty, *parts], ignore_index=True).astype(TYPES)


def summarise(scores: pd.DataFrame, by: Sequence[str], table: Mapping[str, Variable] = VARIABLES) -> pd.DataFrame:
    """Pool the scores of each group in `by`.

    `nrmse` is the RMSE over the true values' standard deviation, and `coverage` the share of errors within 1.645
    standard errors. A categorical variable has `accuracy` alone, and a direction has no `nrmse`.
    """
    kinds = scores["variable"].map({name: variable.kind for name, variable in table.items()})
    scores = scores.assign(categorical=kinds == "categorical", direction=kinds == "direction")
    if "gap" in by:
        scores["gap"] = pd.Categorical(scores["gap"], GAP_CLASSES)
    total = scores.groupby(list(by), observed=True)[[*COUNTS, *SUMS, "categorical", "direction"]].sum().astype(float)
    mean = total[[*SUMS, "correct"]].div(total["filled"], axis=0)
    numeric = mean.where(total["categorical"] == 0)
    rmse = numeric["sum_squared_error"] ** 0.5
    variance = mean["sum_squared_truth"] - mean["sum_truth"] ** 2
    varies = (variance > 1e-12 * mean["sum_squared_truth"]) & (total["direction"] == 0)
    return pd.DataFrame(
        {
            "hidden": total["hidden"].astype(int),
            "filled_share": total["filled"] / total["hidden"],
            "rmse": rmse,
            "nrmse": rmse / variance.where(varies) ** 0.5,
            "mae": numeric["sum_absolute_error"],
            "bias": numeric["sum_error"],
            "coverage": total["inside_90"] / total["with_error"],
            "accuracy": mean["correct"].where(total["categorical"] > 0),
        }
    ).reset_index()
