"""A table as its format gives it: named columns of raw cells, in batches of bounded size."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcweather.core.arrays import Ints
from mcweather.core.columns import as_text
from mcweather.core.messages import quote
from mcweather.errors import InputError
from mcweather.sources.names import MARKERS, role_of

BATCH_CELLS = 1_000_000
# How far down a header is looked for.
HEAD_ROWS = 200

# How much a row of cells looks like the wanted header; the highest wins.
Scorer = Callable[[Sequence[str]], tuple[int, ...]]


@dataclass(frozen=True)
class Batch:
    cells: pa.Table
    # The number by which a user finds each row.
    rows: Ints

    def __getitem__(self, column: int) -> pa.Array:
        array = self.cells.column(column).combine_chunks()
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        return array.cast(pa.string()) if is_text(array) else array

    def take(self, positions: Ints) -> "Batch":
        return Batch(self.cells.take(positions), self.rows[positions])


@dataclass
class Table:
    name: str
    columns: list[str]
    batches: Callable[[], Iterator[Batch]]
    row_word: str = "line"
    # The name of the file, member or sheet, which may tell the station or the variable.
    label: str = ""
    station: str | None = None
    # By column position.
    units: dict[int, str] = field(default_factory=dict)
    categories: dict[int, list[str]] = field(default_factory=dict)
    # By CF standard name, where one column alone has it.
    standard_names: dict[str, int] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    flag_meanings: dict[int, str] = field(default_factory=dict)
    # The file's own attributes, among which may be its credit.
    attributes: dict[str, object] = field(default_factory=dict)
    # Whether our own outputs in this format keep text from being run as a formula.
    escapes_formulas: bool = False
    # Made by code that follows `sources.base`, so that its `qc` column holds our bits.
    native: bool = False
    notes: list[str] = field(default_factory=list)

    def place(self, *rows: int) -> str:
        return f"{self.name}, {self.row_word}{'s' * (len(rows) > 1)} {' and '.join(map(str, rows))}"

    def refusal(self, batch: Batch, position: int, column: int, *problem: object) -> InputError:
        cell = quote(batch[column][int(position)].as_py())
        return InputError(
            f"{self.place(batch.rows[position])}: {cell} in column {quote(self.columns[column])} ", *problem
        )


def tidy(text: str) -> str:
    """Without the padding and the invisible differences that editors and exports add."""
    if text.isascii() and text.isprintable():
        return text.strip()
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", text)).strip(" \0\ufeff\u200b")


def is_text(array: pa.Array) -> bool:
    kind = array.type
    return any(test(kind) for test in (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view))


def distinct(array: pa.Array) -> tuple[Ints, list[str]]:
    """Each cell's position among the distinct cells, and those as tidy text; a null is empty."""
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    return encoded.indices.to_numpy(), [tidy(as_text(cell)) for cell in encoded.dictionary.to_pylist()]


def header_row(rows: Sequence[Sequence[str]], score: Scorer) -> tuple[tuple[int, ...], int]:
    """The best score among the first rows, and the position of the first row that has it."""
    scores = [(*score(row), sum(map(bool, row))) for row in rows[:HEAD_ROWS]] or [(0,)]
    return max(scores), scores.index(max(scores))


def rows_without_data(rows: Sequence[Sequence[str]], header: Sequence[str]) -> int:
    """How many of the rows below a header only describe the columns: units, or a rule of dashes.

    Such a row has no date and no number. A station without coordinates has none either, but nor has it units.
    """
    roles = [role_of(name) for name in header]
    for count, row in enumerate(rows[:3]):
        if not any(row) or any(re.search(r"\d\d|^[-+]?\d*[.,]?\d$", cell) for cell in row):
            return count
        sites = [cell.lower() for cell, role in zip(row, roles, strict=False) if role in ("lat", "lon")]
        if not {"time", "date"} & set(roles) and row[0] and set(sites) <= MARKERS:
            return count
    return min(3, len(rows))


def text_batch(rows: Sequence[Sequence[str]], numbers: Sequence[int] | Ints, width: int) -> Batch:
    columns = [pa.array([row[column] for row in rows], pa.string()) for column in range(width)]
    return Batch(pa.table(columns, names=list(map(str, range(width)))), np.array(numbers, dtype=np.int64))


def frame_cells(frame: pd.DataFrame) -> pa.Table:
    def column(series: pd.Series) -> pa.Array:
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # a column of mixed types
            return pa.array([None if pd.isna(cell) else as_text(cell) for cell in series], pa.string())

    return pa.table([column(series) for _, series in frame.items()], names=list(map(str, range(frame.shape[1]))))


def frame_table(frame: pd.DataFrame, name: str, first_row: int = 1) -> Table:
    frame = frame.reset_index([level for level in frame.index.names if level and level not in frame.columns])
    size = max(1, BATCH_CELLS // max(1, frame.shape[1]))

    def batches() -> Iterator[Batch]:
        for start in range(0, len(frame), size):
            part = frame.iloc[start : start + size]
            yield Batch(frame_cells(part), first_row + start + np.arange(len(part)))

    return Table(name, [tidy(str(column)) for column in frame.columns], batches, "row", native=True)
