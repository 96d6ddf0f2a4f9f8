"""The time of each row of a table, from its time columns and the declarations."""

from dataclasses import dataclass
from datetime import UTC, tzinfo
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcweather.core.arrays import Ints, Mask
from mcweather.core.messages import quote
from mcweather.core.steps import NO_TIME
from mcweather.core.times import zone_named
from mcweather.errors import InputError, Message, Setting
from mcweather.sources.formats.table import Batch, Table
from mcweather.sources.names import zone_remark
from mcweather.sources.parsing.dates import (
    ambiguous_order,
    as_strings,
    is_day_first,
    joined,
    short_date_in_doubt,
    to_stamps,
)
from mcweather.sources.parsing.zones import to_utc
from mcweather.sources.settings import Declarations

PARTS = ("time", "date", "year", "month", "day", "hour", "minute")


@dataclass(frozen=True)
class RowTimes:
    """UTC, or `NO_TIME`. In an hour that the clocks repeat: its first pass, and how much `later` the second is."""

    time: Ints
    later: Ints
    # A real date, at a time that the clocks skip.
    skipped: Mask


class Clock:
    def __init__(self, table: Table, roles: dict[str, int], declared: Declarations) -> None:
        self.table, self.roles, self.declared = table, roles, declared
        self.columns = [roles[role] for role in ("date", "time", "year") if role in roles]
        self.zone = self._zone()
        # Whether some stamp was taken for UTC because nothing said otherwise.
        self.assumed_utc = False
        self.day_first = declared.date_order != "month-first"

    def _zone(self) -> tzinfo | None:
        remark = max(zone_remark(self.table.columns[column]) for column in self.columns)
        if remark.startswith(("utc", "gmt", "zulu")):
            if self.declared.timezone and self.declared.timezone.lower() != remark:
                self.table.notes.append(f"The time column says {remark.upper()}, which overrules the declared zone.")
            return zone_named(remark) if remark[-1].isdigit() else UTC
        return zone_named(self.declared.timezone) if self.declared.timezone else None

    def settle_date_order(self, sample: Batch) -> None:
        if self.declared.date_order or self.declared.date_format:
            return
        if doubtful := short_date_in_doubt(self._cells(sample)):
            raise InputError(
                f"{self.table.name}: {quote(doubtful)} could have its year first or last. Declare ",
                Setting("date_order", "day-first"),
                ' or "month-first", or else ',
                Setting("date_format", "%y-%m-%d %H:%M"),
                ".",
            )
        answer = is_day_first(map(self._cells, chain([sample], islice(self.table.batches(), 1, None))))
        if isinstance(answer, str):
            raise ambiguous_order(self.table.name, answer)
        self.day_first = answer

    def _cells(self, batch: Batch) -> pa.Array:
        part = {role: batch[column] for role, column in self.roles.items() if role in PARTS}
        date, clock = part.get("date"), part.get("time")
        if clock is not None and _holds_dates(clock):
            return clock
        if date is None and {"year", "month", "day"} <= part.keys():
            date = _dashed([part["year"], part["month"], part["day"]], "-")
        if date is None:
            return clock
        if clock is None and "hour" in part:
            clock = _dashed([part["hour"], part["minute"]], ":") if "minute" in part else part["hour"]
        return date if clock is None else joined(date, clock, hours="time" not in part)

    def read(self, batch: Batch) -> RowTimes:
        stamps = to_stamps(self._cells(batch), self.day_first, self.declared.date_format)
        time, later = stamps.time, np.zeros(len(stamps.time), np.int64)
        local = ~stamps.zoned & (time != NO_TIME)
        if local.any() and self.zone is None:
            self._assume_utc()
        elif local.any():
            time = time.copy()
            time[local], later[local] = to_utc(time[local], self.zone or UTC)
        return RowTimes(time, later, local & (time == NO_TIME))

    def _assume_utc(self) -> None:
        self.assumed_utc = True
        for name in (self.table.columns[column] for column in self.columns):
            if zone_remark(name):
                raise InputError(
                    f"{self.table.name}: the name of column {quote(name)} says that its times are not UTC. "
                    "Declare their zone: ",
                    Setting("timezone", "Asia/Singapore"),
                    ' or "+08:00".',
                )

    def refusal(self, batch: Batch, times: RowTimes, position: int) -> InputError:
        cell = self._cells(batch)[position].as_py()
        if times.skipped[position]:
            problem = Message(
                f"does not exist in {self.zone}, where the clocks skip it. If the logger keeps standard time all year, "
                "declare its offset: ",
                Setting("timezone", "+01:00"),
                ".",
            )
        elif not str(cell or "").strip():
            problem = Message("is empty, in a row that has values. Give the row its time, or remove it.")
        else:
            problem = Message(
                "is not a date. Correct it, or declare the spelling: ", Setting("date_format", "%d.%m.%Y %H:%M"), "."
            )
        names = " and ".join(quote(self.table.columns[column]) for column in self.columns)
        return InputError(f"{self.table.place(batch.rows[position])}: {quote(cell)} in column {names} ", problem)


def _holds_dates(array: pa.Array) -> bool:
    if pa.types.is_timestamp(array.type):
        return True
    cells = as_strings(array[:50]).drop_null()
    return bool(
        pc.any(pc.match_substring_regex(cells, r"^\s*(?:(?:19|20)\d\d\D?\d\d\D?\d\d|\d+/\d+/|\d+\.\d+\.\d{4})")).as_py()
    )


def _dashed(parts: list[pa.Array], mark: str) -> pa.Array:
    texts = (pc.replace_substring_regex(as_strings(part), r"^\s+|(?:[.,]0+)?\s*$", "") for part in parts)
    return pc.binary_join_element_wise(*(pc.utf8_lpad(text, 2, "0") for text in texts), mark)
