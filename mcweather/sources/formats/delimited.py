"""Text tables: CSV with any usual separator, columns set apart by spaces, and Campbell's TOA5."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from mcweather.core.arrays import Mask
from mcweather.core.messages import quote
from mcweather.errors import InputError
from mcweather.sources.formats.table import HEAD_ROWS, Batch, Scorer, Table, header_row, read_head, text_batch, tidy

BLOCK = 4 * 2**20
MAX_LINE = 2**20
HEAD_CHARACTERS = 50_000
MAX_COLUMNS = 20_000
SEPARATORS = (",", ";", "\t", "|", " ")
LOGGER_MARKERS = ("7999", "-7999", "6999", "-6999")
SHORT_ROWS = "Some rows end early, and their last columns were taken to be empty."


@dataclass(frozen=True)
class _Shape:
    separator: str
    width: int
    # The lines above the data, and those of them that joined files repeat further down.
    skipped: int
    repeated: tuple[str, ...]
    logger: bool
    # The lengths of the rows so far that end before the header does.
    early_ends: set[int] = field(default_factory=set)


def text_table(path: Path, name: str, encoding: str | None, score: Scorer) -> Table:
    blocks = partial(_blocks, path, name, encoding or _encoding(path), declared=bool(encoding))
    lines = _head(next(blocks(), ""))
    if not any(map(str.strip, lines)):
        raise InputError(f"{name} is empty. Export it again.")
    parsed = {mark: [_cells(line, mark) if mark in line else [tidy(line)] for line in lines] for mark in SEPARATORS}
    found = {separator: header_row(rows, score) for separator, rows in parsed.items()}
    separator = max(SEPARATORS[:-1], key=lambda each: found[each][0])
    rows, top = parsed[separator], found[separator][1]
    # Spaces also stand inside names and comments, so they count only where nothing else divides a header.
    divided = found[separator][0][1] and len(rows[top]) > 1 and len(rows[top]) in map(len, rows[top + 1 : top + 3])
    if not divided and found[separator][0][0] < found[" "][0][0] and not re.search(r"[,;\t|]", lines[found[" "][1]]):
        separator, top = " ", found[" "][1]
        rows = [[tidy(line)] for line in lines[:top]] + parsed[" "][top:]
    if any(re.match(r"[# ]*fields *=", line) for line in lines[: top + 1]):
        raise InputError(f'{name} names its columns after "fields =", as SMET does. That is not read: save it as CSV.')
    if len(rows[top]) > MAX_COLUMNS:
        raise InputError(f"{name} has {len(rows[top]):,} columns, and the limit is {MAX_COLUMNS:,}. Split it.")
    table = Table(name, rows[top], lambda: _batches(blocks(), table, shape), escapes_formulas=True)
    if logger := top > 0 and rows[top - 1][:1] == ["TOA5"]:
        first, table.head = top + 3, rows[top : top + 3]
        table.units = dict(enumerate(rows[top + 1])) if len(rows) > top + 1 else {}
        table.station, table.missing = "".join(rows[top - 1][1:2]) or None, LOGGER_MARKERS
    else:
        first = read_head(table, rows, top, score)
    shape = _Shape(separator, len(rows[top]), first, tuple(filter(str.strip, lines[:first])), logger)
    return table


def _head(text: str) -> list[str]:
    """The lines among which the header must be: fewer of them if they are very long."""
    head = "\n".join(text.split("\n", HEAD_ROWS)[:HEAD_ROWS])
    # A name can have a line break inside its quotes. Blank lines then keep the count.
    head = re.sub(r'(?<![^,;\t|\n])("[^"\n]*)\n([^"\n]*")(?![^,;\t|\n])', "\\1\0\\2", head)
    lines = [each for line in head.split("\n") for each in (line.replace("\0", " "), *[""] * line.count("\0"))]
    return lines[: max(20, int(np.searchsorted(np.cumsum([len(line) for line in lines]), HEAD_CHARACTERS)))]


def _bytes(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(BLOCK) + file.readline(MAX_LINE), b"")


def _encoding(path: Path) -> str:
    """One for the whole file. Plain ASCII tells nothing, so the library is shown the first block that holds more."""
    if not (sample := next((block for block in _bytes(path) if not block.isascii()), None)):
        return "utf-8"
    from bs4 import UnicodeDammit  # slow to import

    # A line end has two bytes in UTF-16, and a block may stop after the first.
    guess = UnicodeDammit(sample + bytes(len(sample) % 2), user_encodings=["utf-8", "windows-1252"])
    return guess.original_encoding or "utf-8"


def _blocks(path: Path, name: str, encoding: str, *, declared: bool) -> Iterator[str]:
    """The text in blocks of whole rows, with "\\n" for every line end. Only the last block can lack one."""
    rest, newlines = "", io.IncrementalNewlineDecoder(None, translate=True)
    try:
        for piece in codecs.iterdecode(_bytes(path), encoding):
            if piece[:4096].count("\0") > len(piece[:4096]) / 5 or re.search("[\1-\6]", piece[:4096]):
                raise InputError(f"{name} is not text, or is damaged. If it is text, declare its encoding.")
            text = rest + newlines.decode(piece.replace("\0", "") if "\0" in piece else piece).removeprefix("\ufeff")
            end = _end_of_rows(text)
            if len(rest := text[end:]) > MAX_LINE:
                raise InputError(f"{name} has a line of over {MAX_LINE:,} characters, or a quote that is never closed.")
            if end:
                yield text[:end]
    except UnicodeError as error:
        fault = f"in the declared encoding, {encoding}" if declared else "text in one encoding"
        raise InputError(f"{name} is not {fault}: {error}. Save it as UTF-8, or declare its encoding.") from None
    if rest := rest + newlines.decode("", final=True):
        yield rest


def _end_of_rows(text: str) -> int:
    """Past the last line end that is not inside quotes."""
    last = end = text.rfind("\n") + 1
    # Looking for a quote is many times faster than counting them.
    quotes = text.count('"', 0, end) if '"' in text else 0
    for _ in range(20):
        if not quotes % 2:
            return end
        before = text.rfind("\n", 0, end - 1) + 1
        quotes, end = quotes - text.count('"', before, end), before
        if not end:
            break
    # A lone quote further up, as in 5" of snow, opens nothing.
    return last


def _cells(line: str, separator: str) -> list[str]:
    try:
        line = line.strip().replace("\t", " ") if separator == " " else line
        return [tidy(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _batches(blocks: Iterator[str], table: Table, shape: _Shape) -> Iterator[Batch]:
    line = 1
    for text in blocks:
        if line <= shape.skipped:
            *above, text = text.split("\n", shape.skipped - line + 1)
            line += len(above)
            if line <= shape.skipped:
                continue
        for header in shape.repeated:
            if header + "\n" in text:
                text = re.sub(f"(?m)^\ufeff?{re.escape(header)}$", "", text)
        lines = text.count("\n")
        if text.strip():
            yield _regular(text, line, lines, shape) or _irregular(text, line, table, shape)
        line += lines


def _regular(text: str, first: int, lines: int, shape: _Shape) -> Batch | None:
    """The fast way, for a block in which every line is one row of the right width."""
    if shape.separator == " " or not text.endswith("\n") or ('"' in text and shape.separator + ' "' in text):
        return None
    names = list(map(str, range(shape.width)))
    try:
        cells = arrow_csv.read_csv(
            pa.BufferReader(text.encode()),
            arrow_csv.ReadOptions(column_names=names, block_size=4 * (BLOCK + 2 * MAX_LINE), use_threads=False),
            arrow_csv.ParseOptions(delimiter=shape.separator, ignore_empty_lines=False, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    return Batch(cells, first + np.arange(lines)) if len(cells) == lines else None


def _rows(text: str, first: int, table: Table, shape: _Shape) -> Iterator[tuple[int, list[str]]]:
    if shape.separator == " ":
        for number, line in enumerate(text.split("\n"), first):
            cells = _cells(line, " ")
            if len(cells) > shape.width:
                # One space joins the words of a name, or a date and its time.
                cells = re.split(r"\s{2,}|\t|(?<=\d) (?!\d\d?:\d\d)| (?=[-+]?\d+(?:\.\d+)?(?:\s|$))", line.strip())
            yield number, cells
        return
    # A ditto mark opens no quote.
    mark = re.escape(shape.separator)
    text = re.sub(rf'(?m)^([^"\n]*{mark}|) *" *(?=(?:{mark}[^"\n]*)?$)', r'\1""""', text) if '"' in text else text
    reader = csv.reader(io.StringIO(text), delimiter=shape.separator, skipinitialspace=True)
    number, last = first, text.count("\n")
    try:
        for cells in reader:
            if cells and cells[-1].endswith("\n") and reader.line_num >= last:
                raise csv.Error
            if first + reader.line_num > number + 1 and any(_holds_rows(cell, shape) for cell in cells):
                raise csv.Error
            yield number, cells
            number = first + reader.line_num
    except csv.Error:
        raise InputError(f"{table.place(number)}: a quote is never closed in its row. Mend that line.") from None


def _holds_rows(cell: str, shape: _Shape) -> bool:
    return bool(re.search(r"\n.*\d", cell)) and cell.count(shape.separator) >= shape.width - 1


def _irregular(text: str, first: int, table: Table, shape: _Shape) -> Batch:
    rows, numbers, lengths = [], [], []
    unfinished = None if text.endswith("\n") else first + text.count("\n")
    for number, cells in _rows(text, first, table, shape):
        if shape.logger and (cells[:1] == ["TOA5"] or (number == unfinished and len(cells) < shape.width)):
            table.notes += [] if cells[:1] == ["TOA5"] else [f"Line {number} is half written, and was left out."]
            continue
        if (length := len(cells)) != shape.width:
            if _is_remark(cells):
                continue
            cells = _fitted(cells, table, number, shape, is_last=number == unfinished)
        rows.append(cells)
        numbers.append(number)
        lengths.append(length)
    for length in shape.early_ends & set(lengths):
        if (shifted := _shifted([row[length - 1 : length + 1] for row in rows], np.equal(lengths, length))).any():
            problem = f"{table.place(numbers[shifted.argmax()])} has {length} cells where the header has {shape.width}"
            raise InputError(f"{problem}, and its last looks like {quote(table.columns[length])}. Add the empty cell.")
    return text_batch(rows, numbers, shape.width)


def _shifted(pairs: list[list[str]], short: Mask) -> Mask:
    """The `short` rows whose last number is far from those of its own column, and like those of the next."""
    cells = pd.DataFrame(pairs).apply(lambda column: pd.to_numeric(column.str.replace(",", "."), errors="coerce"))
    low, high = (cells[~short].quantile(share) for share in (0.05, 0.95))
    own, following = (np.maximum(low[at] - cells[0], cells[0] - high[at]).clip(lower=0) for at in (0, 1))
    return short & ((own > high[0] - low[0]) & (4 * following < own) & (cells[~short].count().min() >= 5)).to_numpy()


def _is_remark(cells: list[str]) -> bool:
    """A blank line, a comment, a footer: one piece of text that does not start like data."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return not filled or filled[0].startswith("#") or (len(cells) == 1 and not re.match(r"\d|\S*\d\S*$", filled[0]))


def _fitted(cells: list[str], table: Table, number: int, shape: _Shape, *, is_last: bool) -> list[str]:
    """A row may have empty cells past the header's end, or end early where that cannot hide a lost value."""
    if any(cell.strip() for cell in cells[shape.width :]):
        way_out = f"Put quotes around any cell that holds {quote(shape.separator)}, such as a decimal comma."
    elif not any(table.columns[len(cells) :]):
        way_out = ""
    elif len(cells) == 1 or shape.logger or (is_last and len(cells) not in shape.early_ends):
        way_out = "The file may be cut short, or still being written."
    elif shape.separator == " ":
        way_out = "Spaces do not show which cell is empty: write NA there."
    elif re.search(r"[,;\t|]", cells[0]):
        way_out = f"Separate its cells by {quote(shape.separator)}, as the header does."
    else:
        way_out = ""
        shape.early_ends.add(len(cells))
        table.notes += [] if SHORT_ROWS in table.notes else [SHORT_ROWS]
    if way_out:
        raise InputError(f"{table.place(number)} has {len(cells)} cells where the header has {shape.width}. {way_out}")
    return (cells + [""] * shape.width)[: shape.width]
