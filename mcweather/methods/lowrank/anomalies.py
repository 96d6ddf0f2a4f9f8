"""Split a matrix into what all stations share and what is left."""

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.methods.linear import interpolate


def network_level(values: Floats) -> tuple[Floats, Floats]:
    """Each instant's network mean and each station's offset from it, fitted together by least squares.

    Fitted together, the mean does not jump when a cold station drops out. Empty instants are interpolated.
    """
    seen, known = np.isfinite(values).astype(float), np.nan_to_num(values)
    reporting = seen.sum(1)
    share = seen / np.maximum(reporting, 1)[:, None]
    # With the means eliminated, the offsets solve a small system; the ridge pins their free constant.
    system = np.diag(seen.sum(0) + 1e-6) - seen.T @ share
    offset = np.linalg.solve(system, known.sum(0) - share.T @ known.sum(1))
    mean = (known.sum(1) - seen @ offset) / np.where(reporting > 0, reporting, np.nan)
    return interpolate(mean), offset
