"""Names for the array types. Matrices have a row per instant and a column per station."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]
Ints = NDArray[np.integer]
Times = NDArray[np.datetime64]
