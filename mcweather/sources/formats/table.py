"""A table as its format gives it: named columns of raw cells, in batches of bounded size."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcweather.core.arrays import Ints
from mcweather.core.columns import as_text
from mcweather.core.messages import quote
from mcweather.core.units import is_spelled_unit
from mcweather.errors import InputError
from mcweather.sources.names import MARKERS, key, role_of, variable_of
from mcweather.variables import VARIABLES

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

    @property
    def columns(self) -> list[pa.Array]:
        return [self[column] for column in range(self.cells.num_columns)]

    def take(self, positions: Ints) -> Batch:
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
    # What the lines above the header say, by their own names for it.
    facts: dict[str, str] = field(default_factory=dict)
    # The header as it is written, and the rows of units or further names below it.
    head: Sequence[Sequence[str]] = ()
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
        cell, name = quote(batch[column][int(position)].as_py()), quote(self.columns[column])
        return InputError(f"{self.place(batch.rows[position])}: {cell} in column {name} ", *problem)


def tidy(text: str) -> str:
    """Without the padding and the invisible differences that editors and exports add."""
    if text.isascii() and text.isprintable():
        return text.strip()
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", text)).strip(" \0\ufeff\u200b")


def clock_text(seconds: float) -> str:
    whole = round(seconds)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"


def is_text(array: pa.Array) -> bool:
    return array.type in (pa.string(), pa.large_string(), pa.string_view())


def distinct(array: pa.Array) -> tuple[Ints, list[str]]:
    """Each cell's position among the distinct cells, and those as tidy text; a null is empty."""
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    return encoded.indices.to_numpy(), [tidy(as_text(cell)) for cell in encoded.dictionary.to_pylist()]


def mapped(array: pa.Array, meaning: Callable[[str], object] = str, dtype: type = object) -> np.ndarray:
    """What each cell's tidy text means, which is asked once for each distinct one."""
    positions, cells = distinct(array)
    return np.array([meaning(cell) for cell in cells], dtype)[positions]


def header_row(rows: Sequence[Sequence[str]], score: Scorer) -> tuple[tuple[int, ...], int]:
    """The best score among the first rows, and the position of the first row that has it."""
    # A comment is the header only if no line of names follows it.
    first, row = next(((n, row) for n, row in enumerate(rows) if any(row) and not row[0].startswith("#")), (0, []))
    first = 0 if re.search(r"\d\d", "".join(row)) or _has_units(row) else first
    scores = [(*score(row), sum(map(bool, row))) for row in rows[first:HEAD_ROWS]] or [(0,)]
    best = scores.index(max(scores))
    # A row with no first name, over one that names the time, is the header's upper half.
    is_upper = best + 1 < len(scores) and not any(rows[first + best][:1]) and scores[best + 1][0]
    return max(scores), first + best + bool(is_upper and any(rows[first + best + 1][:1]))


def read_head(table: Table, rows: Sequence[Sequence[str]], top: int, score: Scorer) -> int:
    """Describe the table by its header, at `top`, and the rows around that. Returns where the data starts."""
    header, above, first = rows[top], list(rows[:top]), top + 1
    while first < len(rows) and sum(map(any, rows[top : first + 1])) <= 4 and _describes(rows[first], header):
        first += 1
    table.columns, below = list(header), [row for row in rows[top + 1 : first] if any(row)]
    table.head, repeats = rows[top:first], len(set(header) - {""}) < sum(map(bool, header))
    # A title starts at the left, and the first words of names need not.
    if above and _continues(above[-1], header) and sum(map(bool, above[-1])) > 1 and (repeats or not above[-1][0]):
        table.columns = _joined(above.pop(), header)
    elif below and _continues(below[0], header) and (repeats or score(_joined(header, below[0])) >= score(header)):
        table.columns = _joined(header, below.pop(0))
    table.facts = dict(_facts([[cell for cell in row if cell] for row in above]))
    table.missing = tuple(text for name, text in table.facts.items() if key(name) in ("nodata", "missingvalue"))
    # A legend: "FF = wind speed (in 0.1 m/s)".
    legend = (re.match(r"[# ]*(\w+) *[:=].*?\bin (0\.\d+ [^();,]+)", ",".join(row)) for row in above)
    scaled = {found[1]: found[2].strip() for found in legend if found}
    table.units = {column: scaled[name] for column, name in enumerate(header) if name in scaled}
    below += [row for row in above[-1:] if len(row) == len(header) and _has_units(row) and ":" not in row[0]]
    units = [cell.strip("()[]") for cell in max(below, key=_has_units, default=[])]
    table.units |= {column: cell for column, cell in enumerate(units) if cell.lower() not in MARKERS}
    return first


def _continues(row: Sequence[str], header: Sequence[str]) -> bool:
    """Whether a row may hold the other halves of the header's names."""
    return len(row) == len(header) and not any(re.search(r":|^[-\d]", cell) for cell in row) and not _has_units(row)


def _has_units(row: Sequence[str]) -> bool:
    cells = {cell.strip("()[]") for cell in row[1:100] if cell.lower() not in ("in", "min", "h")}  # also words
    return any(is_spelled_unit(cell, variable) for cell in cells for variable in VARIABLES.values())


def _joined(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """Each column's two cells as one name, unless the lower says it all."""

    def suffices(one: str, two: str) -> bool:
        meaning = role_of(two) or variable_of(two, VARIABLES)
        return two in VARIABLES or (bool(meaning) and meaning in ("station", role_of(one), variable_of(one, VARIABLES)))

    return [two if suffices(one, two) else f"{one} {two}".strip() for one, two in zip(upper, lower, strict=True)]


def _facts(rows: Sequence[Sequence[str]]) -> Iterator[tuple[str, str]]:
    """Names and what they name: side by side, as in "Latitude: 46.5", or a row of each."""
    for row, below in pairwise([*rows, []]):
        cells = [part for cell in row for part in re.split(r" *[:=] *", cell.lstrip("# "), maxsplit=1) if part]
        if sum(bool(role_of(cell)) for cell in row) < 2 or re.search(r"[:=]|\t-?\d", "\t".join(row)):
            yield from zip(cells[::2], cells[1::2], strict=True) if len(cells) % 2 == 0 else ()
        elif len(below) == len(row):
            yield from zip(row, below, strict=True)


def _describes(row: Sequence[str], header: Sequence[str]) -> bool:
    """Whether a row below the header holds no data: units, more of the names, or a rule of dashes.

    Such a row has no date and no number. A station without coordinates has none either, but nor has it units.
    """
    if any(re.search(r"\d\d|^[-+]?\d*[.,]?\d$", cell) for cell in row):
        return False
    roles = [role_of(name) for name in header]
    sites = {cell.lower() for cell, role in zip(row, roles, strict=False) if role in ("lat", "lon")}
    return bool({"time", "date", "year"} & set(roles) or not any(row[:1]) or sites - MARKERS or _has_units(row))


def text_batch(rows: Sequence[Sequence[str]], numbers: Sequence[int] | Ints, width: int) -> Batch:
    columns = [pa.array([row[column] for row in rows], pa.string()) for column in range(width)]
    return Batch(pa.table(columns, names=list(map(str, range(width)))), np.array(numbers, dtype=np.int64))


def frame_cells(frame: pd.DataFrame) -> pa.Table:
    def column(series: pd.Series) -> pa.Array:
        try:
            return pa.array(series, from_pandas=True)
        except pa.ArrowException, OverflowError:  # a column of mixed types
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
