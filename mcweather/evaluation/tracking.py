"""The nightly measurement of the error."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mcweather.core.observations import Observations
from mcweather.core.times import Period
from mcweather.evaluation.draw import Draw
from mcweather.evaluation.scores import BASELINES, combine
from mcweather.filling.settings import FillSettings


def score_holdouts(
    record: Observations, period: Period, variables: Sequence[str], *, method: str, settings: FillSettings, seed: int
) -> pd.DataFrame:
    """Score `method`, IDW and interpolation on Block, Spread and Tail holdouts. Another `seed` hides other values."""
    draw = Draw(record, record.rows(*period), "mixed", np.random.default_rng(seed), ahead=True)
    # Categories are filled in the same way whatever the method, so a baseline would say nothing.
    numeric = [name for name in variables if not record.series[name].variable.categories]
    plain = settings.model_copy(update={"standard_errors": False, "options": {}})
    baselines = (draw.score(baseline, plain, numeric) for baseline in BASELINES if baseline != method)
    return combine([draw.score(method, settings, variables), *baselines])
