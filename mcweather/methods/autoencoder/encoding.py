"""Between a table's cells and a network's units."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from mcweather.core.arrays import Floats, Ints, Mask

# Rows encoded at once when predicting.
CHUNK = 4096


@dataclass(frozen=True)
class Units:
    """One unit for a continuous column, holding (value − origin) / scale, and one for each category."""

    levels: Ints
    origin: Floats
    scale: Floats

    @property
    def column(self) -> Ints:
        """The column of each unit."""
        return np.repeat(np.arange(len(self.levels)), np.maximum(self.levels, 1))

    @property
    def first(self) -> Ints:
        """The first unit of each column."""
        return np.searchsorted(self.column, np.arange(len(self.levels)))

    def encode(self, cells: Floats) -> Floats:
        """Scaled and one-hot, with 0 where missing."""
        column = self.column
        one_hot = cells[:, column] == np.arange(len(column)) - self.first[column]
        scaled = np.nan_to_num((cells - self.origin) / self.scale)
        return np.where(self.levels[column] > 0, one_hot, scaled[:, column]).astype(np.float32)

    def decode(self, units: Floats) -> Floats:
        """Unscaled, and each categorical column's largest unit."""
        first = self.first
        cells = units[:, first] * self.scale + self.origin
        for column in np.flatnonzero(self.levels):
            cells[:, column] = units[:, first[column] : first[column] + self.levels[column]].argmax(1)
        return cells


def tensor(values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


def predict_asked(predict: Callable[[Floats], Floats], cells: Floats, asked: Mask) -> Floats:
    """`predict(cells)[asked]`, some rows at a time."""
    rows = np.flatnonzero(asked.any(1))
    chunks = np.split(rows, range(CHUNK, len(rows), CHUNK))
    return np.concatenate([predict(cells[chunk])[asked[chunk]] for chunk in chunks])
