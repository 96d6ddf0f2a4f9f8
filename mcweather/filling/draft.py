"""One variable's estimates while they are being put together."""

from dataclasses import dataclass

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.filling.physics import difference
from mcweather.flags import Method, Reason
from mcweather.variables import Variable


@dataclass(frozen=True)
class Draft:
    """Matrices over the period's rows and every site."""

    values: Floats
    standard_error: Floats
    method: Ints
    reason: Ints

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Draft:
        return cls(np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, np.uint8), np.zeros(shape, np.uint8))

    def set(self, where: Mask, values: Floats, standard_error: Floats, method: Method | Ints) -> None:
        for mine, new in ((self.values, values), (self.standard_error, standard_error), (self.method, method)):
            np.copyto(mine, new, where=where, casting="unsafe")
        self.reason[where] = Reason.NONE

    def take(self, other: Draft, where: Mask) -> None:
        """Its estimates, and its reasons for having none."""
        self.set(where & np.isfinite(other.values), other.values, other.standard_error, other.method)
        np.copyto(self.reason, other.reason, where=where)

    def part(self, rows: slice = slice(None), columns: slice = slice(None)) -> Draft:
        """A view."""
        return Draft(*(matrix[rows, columns] for matrix in vars(self).values()))

    def blend(self, variable: Variable, columns: Ints, other: Draft, weights: Floats) -> None:
        """Move `columns` towards `other` by each row's weight, and all the way where they hold nothing yet."""
        row, column = np.nonzero(other.reason)
        self.reason[row, columns[column]] = other.reason[row, column]
        theirs = row, column = np.nonzero(np.isfinite(other.values))
        mine = row, columns[column]
        # The mean of two categories is no category, and that of rain and no rain is drizzle.
        pull = weights[row].round() if variable.kind in ("categorical", "amount") else weights[row]
        whole = np.isnan(self.values[mine]) | (pull == 1)
        values = self.values[mine] + pull * difference(variable, other.values[theirs], self.values[mine])
        values = values % 360 if variable.kind == "direction" else values
        error = (1 - pull) * self.standard_error[mine] + pull * other.standard_error[theirs]
        self.values[mine] = np.where(whole, other.values[theirs], values)
        self.standard_error[mine] = np.where(whole, other.standard_error[theirs], error)
        self.method[mine] = np.where(whole | (pull > 0.5), other.method[theirs], self.method[mine])
