"""Numbers as people write them: decimal commas, thousands separators and markers for "missing"."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcweather.core.arrays import Floats
from mcweather.core.columns import SENTINELS
from mcweather.errors import Setting
from mcweather.sources.formats.table import distinct, is_text
from mcweather.sources.names import AMBIGUOUS, MARKERS

SPELLED = {
    mark: re.compile(
        rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|(?=[{mark}]\d))(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


class CellError(Exception):
    """A cell that cannot be read. The caller knows the file and the column, and makes the message."""

    def __init__(self, position: SupportsInt, *problem: object) -> None:
        self.position, self.problem = int(position), problem


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def decimal_marks(array: pa.Array) -> set[str]:
    """The marks that the first cells of a column prove to be decimal."""
    cells = map(_plain, distinct(array[:20_000])[1]) if is_text(array) else ()
    fits = ([mark for mark, pattern in SPELLED.items() if pattern.fullmatch(cell)] for cell in cells)
    return {marks[0] for marks in fits if len(marks) == 1}


def sole(marks: set[str]) -> str | None:
    return min(marks) if len(marks) == 1 else None


@lru_cache(maxsize=200_000)
def _number(text: str, decimal: str | None) -> float:
    text = _plain(text)
    if text.lower() in MARKERS:
        return np.nan
    if (unclear := AMBIGUOUS.fullmatch(text)) and unclear[1] == "," and not decimal:
        raise ValueError(
            "could have a decimal comma or a thousands comma. Declare it: ", Setting("decimal", ","), ' or ".".'
        )
    for mark in (",", ".") if decimal == "," else (".", ","):
        if SPELLED[mark].fullmatch(text):
            return float(re.sub(f"[^-+0-9eE{mark}]", "", text).replace(",", "."))
    raise ValueError(
        "is not a number. Correct it or, if it marks a gap, declare it: ", Setting("missing", [text[:60]]), "."
    )


def to_numbers(array: pa.Array, decimal: str | None = None, missing: Iterable[str] = ()) -> Floats:
    """NaN wherever a cell is empty, infinite or a marker."""
    words = {marker.strip().lower() for marker in missing}
    values = None if decimal == "," and is_text(array) else _cast(array)
    if values is None:
        positions, cells = distinct(array)
        parsed = np.full(len(cells), np.nan)
        for index, cell in enumerate(cells):
            try:
                parsed[index] = np.nan if cell.lower() in words else _number(cell, decimal)
            except ValueError as error:
                raise CellError(np.argmax(positions == index), *error.args) from None
        values = parsed[positions]
    codes = [
        *SENTINELS,
        *(float(word.replace(",", ".")) for word in words if re.fullmatch(r"[-+]?\d+([.,]\d+)?", word)),
    ]
    return np.where(np.isin(values, codes) | np.isinf(values), np.nan, values)


def _cast(array: pa.Array) -> Floats | None:
    try:
        # By way of text, the float32 nearest to 4.1 becomes 4.1 and not 4.099999904.
        array = array.cast(pa.string()) if array.type == pa.float32() else array
        return pc.cast(array, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return None
