"""The nightly measurement of the error."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.evaluation.scores import BASELINES, combine
from mcweather.evaluation.trial import Record, Trial
from mcweather.filling.intake import Moment, chosen_rows
from mcweather.filling.settings import FillSettings


def score_holdouts(
    data: xr.Dataset,
    start: Moment | None,
    end: Moment | None,
    *,
    method: str = "auto",
    stations: pd.DataFrame | None = None,
    settings: FillSettings | None = None,
    seed: int = 0,
    variables: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Score `method`, IDW and interpolation on Block, Spread and Tail holdouts between `start` and `end`.

    `data` holds raw observations with their history, and is left as it is. Another `seed` hides other values.
    """
    record = Record.of(data, stations, settings)
    names, rows = record.names(variables), chosen_rows(record.data.time.values, start, end)
    trial = Trial(record, rows, "mixed", np.random.default_rng(seed), ahead=True)
    # Categories are filled in the same way whatever the method, so a baseline would say nothing.
    numeric = [name for name in names if record.settings.table[name].kind != "categorical"]
    plain = record.settings.model_copy(update={"standard_errors": False, "options": {}})
    baselines = (trial.score(baseline, plain, numeric) for baseline in BASELINES if baseline != method)
    return combine([trial.score(method, record.settings, names), *baselines])
