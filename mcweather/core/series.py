"""One variable's observations as matrices of time by station, and which of them may be used for what."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.steps import SECOND_MS
from mcweather.flags import REJECTING, SUSPECT, Check
from mcweather.variables import Variable

Bits = NDArray[np.uint16]


def failed(qc: Bits, bits: int) -> Mask:
    """Where any of these checks failed and no person overruled it. No ruling makes a total one step's amount."""
    if not np.bitwise_or.reduce(qc, axis=None) & int(Check.REINSTATED):
        return qc & bits != 0
    return (qc & bits != 0) & ((qc & int(Check.REINSTATED) == 0) | (qc & bits & int(Check.ACCUMULATED) != 0))


@dataclass(frozen=True)
class Series:
    variable: Variable
    raw: Floats
    qc: Bits
    # For a variable that is summed: the steps that each total covers, its own last; 0 if that is not known.
    span: Ints | None = None

    @classmethod
    def of_slots(cls, variable: Variable, slots: np.ndarray, first: int, step: int, shape: tuple[int, int]) -> Self:
        """From the result of `to_slots`, whose sensors are numbered as the columns. Row 0 is at the time `first`."""
        rows = (slots["time"] - first) // step
        inside = (rows >= 0) & (rows < shape[0])
        slots, cells = slots.compress(inside), (rows[inside], slots["sensor"][inside])
        raw, qc, span = np.full(shape, np.nan), np.zeros(shape, np.uint16), None
        raw[cells], qc[cells] = slots["value"], slots["qc"]
        if variable.aggregation == "sum":
            span = np.zeros(shape, np.int32)
            span[cells] = slots["interval_seconds"] // (step // SECOND_MS)
        return cls(variable, raw, qc, span)

    @property
    def matrices(self) -> dict[str, np.ndarray]:
        return {"raw": self.raw, "qc": self.qc} | ({} if self.span is None else {"span": self.span})

    def part(self, rows: slice = slice(None), columns: Any = slice(None)) -> Series:
        def of(matrix: np.ndarray) -> np.ndarray:
            if isinstance(columns, slice):
                return matrix[rows, columns]
            # Several times as fast as indexing, which goes down each column.
            return matrix[rows].take(np.arange(matrix.shape[1])[columns], axis=1)

        return Series(self.variable, **{key: of(matrix) for key, matrix in self.matrices.items()})

    def without(self, cells: Mask) -> Series:
        absent = {key: np.nan if key == "raw" else 0 for key in self.matrices}
        return Series(self.variable, **{key: np.where(cells, absent[key], self.matrices[key]) for key in absent})

    @property
    def kept(self) -> Mask:
        """What stays in the series as an observation."""
        return np.isfinite(self.raw) & ~failed(self.qc, REJECTING)

    @property
    def usable(self) -> Mask:
        """What may be learned from."""
        return np.isfinite(self.raw) & ~failed(self.qc, REJECTING | SUSPECT)

    def where(self, cells: Mask) -> Floats:
        """The observations in `cells`, with small overshoots read as the limit; NaN elsewhere."""
        return np.where(cells, self.raw.clip(*self.variable.limits), np.nan)

    @property
    def trusted(self) -> Floats:
        return self.where(self.usable)
