"""The station list: text ids, and a row for each period that a station spent at one site."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.arrays import Ints
from mcweather.core.columns import as_numbers, as_times, text_ids
from mcweather.core.messages import format_list, near_match, quote
from mcweather.errors import InputError, Message, Setting

POSITION = ("lat", "lon", "altitude")
POSITION_LIMITS = {"lat": (-90, 90), "lon": (-180, 360), "altitude": (-450, 8900)}
COLUMNS = {"station": "str", **dict.fromkeys(POSITION, "float64"), "start": "M8[us]", "end": "M8[us]"}
ROLE, REFERENCE = "role", "reference"
_NONE = pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)

# Names rows of a list, by their labels, for a message.
Place = Callable[[Sequence[Any]], str]


def _rows(labels: Sequence[Any]) -> str:
    return f"The station table, row {' and '.join(map(str, labels))}"


@dataclass(frozen=True)
class Stations:
    """`table` has `COLUMNS`, then any others, in order of station and time. A period is start <= time < end."""

    table: pd.DataFrame = field(default_factory=_NONE.copy)

    @classmethod
    def of(cls, given: pd.DataFrame | Stations | None, place: Place = _rows) -> Stations:
        """Validate a table that has at least the column `station`."""
        if given is None or isinstance(given, Stations):
            return given or cls()
        table = given.reset_index() if "station" in given.index.names and "station" not in given else given
        if "station" not in table:
            raise InputError('The station table needs a column named "station".')
        table = table.rename(columns=str).reindex(columns=list(dict.fromkeys([*COLUMNS, *map(str, table)])))
        table = table if table.index.is_unique else table.reset_index(drop=True)
        codes, ids = text_ids(table["station"])
        table["station"] = ids[codes]
        for name, (low, high) in POSITION_LIMITS.items():
            table[name] = as_numbers(table[name], name)
            if len(wrong := table[name][(table[name] < low) | (table[name] > high)]):
                raise InputError(
                    f"{place(wrong.index[:1])}: {name} {wrong.iloc[0]:g} is outside {low} to {high}. "
                    f"Give it in {'metres' if name == 'altitude' else 'degrees'}, or leave it empty."
                )
        table = table.assign(start=as_times(table["start"]), end=as_times(table["end"])).astype(COLUMNS)
        return cls(_with_distinct_periods(table, place).reset_index(drop=True))

    @classmethod
    def of_coords(cls, data: xr.Dataset) -> Stations:
        """What a dataset's coordinates say of its stations."""
        columns = {name: array.to_numpy() for name, array in data.coords.items() if array.dims == ("station",)}
        table = pd.DataFrame(columns, data["station"].to_numpy()).drop(columns=["start", "end"], errors="ignore")
        return cls.of(table, lambda labels: f"Station {quote(labels[0])}")

    @property
    def ids(self) -> list[str]:
        return self.table["station"].unique().tolist()

    @cached_property
    def references(self) -> list[str]:
        """The stations that are checked and learned from, but neither filled nor published."""
        marked = np.zeros(len(self), bool)
        for name in (name for name in self.table if name.casefold() == ROLE):
            marked |= self.table[name].astype(str).str.strip().str.casefold().eq(REFERENCE).to_numpy()
        return self.table["station"][marked].unique().tolist()

    def __len__(self) -> int:
        return len(self.table)

    def only(self, ids: Iterable[str]) -> Self:
        return type(self)(self.table[self.table["station"].isin(list(ids))].reset_index(drop=True))

    def during(self, start: Any, end: Any) -> Self:
        """The sites that were in service at some time from `start` to `end`."""
        outside = (self.table["start"] > end) | (self.table["end"] <= start)
        return type(self)(self.table[~outside].reset_index(drop=True))

    def updated(self, newer: Stations) -> Stations:
        """With the stations of `newer` as it has them."""
        others = self.table[~self.table["station"].isin(newer.table["station"])]
        return Stations(_in_order(pd.concat([others, newer.table])).reset_index(drop=True))

    def completed(self, by: Stations) -> Stations:
        """With `by`'s stations too, and its word on whatever a station's latest site here leaves open."""
        latest, stand_in = (
            each.latest().reindex(self.table["station"]).set_axis(self.table.index) for each in (self, by)
        )
        table = self.table.copy()
        for name in stand_in:
            table[name] = table[name].fillna(stand_in[name][latest[name].isna()]) if name in table else stand_in[name]
        return by.updated(Stations(table))

    def latest(self, at: Any = None) -> pd.DataFrame:
        """By id, the last site that each station had reached `at` that time; else its first."""
        ahead = np.zeros(len(self), bool) if at is None else self.table["start"].to_numpy() > np.datetime64(at, "us")
        rows = np.r_[np.arange(len(self))[::-1], np.flatnonzero(~ahead)]
        return self._by_id.take(rows[~self._by_id.index[rows].duplicated(keep="last")])

    @cached_property
    def _by_id(self) -> pd.DataFrame:
        return self.table.set_index("station").drop(columns=["start", "end"])

    def coords(self, ids: Sequence[str] | np.ndarray, at: Any = None) -> dict[str, Any]:
        """A dataset's coordinates over `station`."""
        coords: dict[str, Any] = {"station": np.array(ids, str)}
        for name, column in self.latest(at).reindex(ids).items():
            if name in POSITION or (name != "time" and column.notna().any()):
                text = column.dtype.kind not in "iufbM"
                coords[name] = "station", column.astype(str).fillna("").to_numpy(str) if text else column.to_numpy()
        return coords

    def sites(self, ids: np.ndarray) -> tuple[Ints, pd.DataFrame]:
        """Each site of the stations `ids` in their order, and its station's position. An unlisted station has one."""
        table = pd.DataFrame({"station": ids}).astype(str).merge(self.table[list(COLUMNS)], "left", "station")
        return pd.Index(ids).get_indexer(table["station"]), table


def unlisted(ids: Iterable[str], listed: Collection[str]) -> Message | None:
    """A remark on the ids that the station list lacks."""
    present = set(ids)
    if not (unknown := sorted(present - set(listed))):
        return None
    parts: list[object] = [f"Not in the station list, and so without coordinates: {format_list(unknown)}."]
    ways: dict[Setting, list[str]] = {}
    for station in unknown[:3]:
        if found := likely_id(station, sorted(set(listed) - present) or listed):
            ways.setdefault(found[1], []).append(f"{quote(station)} is {quote(found[0])}")
    for way, (first, *others) in ways.items():
        parts += [f" If {first}, declare ", way, f". Then {' and '.join(others)}." if others else "."]
    return Message(*parts)


def refuse_misnamed(ids: Collection[str], listed: Collection[str], place: str) -> None:
    """Before a record starts under ids that are all another spelling of listed ones."""
    if not set(ids) & set(listed) and all(likely_id(station, listed) for station in sorted(ids)[:3]):
        raise InputError(f"No station of {place} is in the station list. ", unlisted(ids, listed))


def likely_id(station: str, listed: Collection[str]) -> tuple[str, Setting] | None:
    """The listed id that an unknown one may stand for, and the declaration that would make it so."""
    near = near_match(station, listed)
    if near and station.isdecimal() and station.lstrip("0") == near.lstrip("0"):
        return near, Setting("id_padding", max(len(near), len(station)))
    for other in sorted(listed, key=len, reverse=True):
        short, long = sorted((station, other), key=len)
        # 401 is a whole part of Log_401 and of S401, but not of 1401.
        if short in long and (found := re.fullmatch(rf"(|.*[\W_]|\D+(?=\d)){re.escape(short)}(|[\W_].*)", long)):
            return other, Setting("id_pattern", f"{re.escape(found[1])}(.+){re.escape(found[2])}")
    return (near, Setting("aliases", near, station)) if near else None


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(["station", "start"], na_position="first", kind="stable")


def _with_distinct_periods(table: pd.DataFrame, place: Place) -> pd.DataFrame:
    """A site with no end closes when the station's next one opens."""
    table = _in_order(table.drop_duplicates(list(COLUMNS)))
    start, end = table["start"], table["end"]
    same = table["station"] == table["station"].shift(-1)
    following = start.shift(-1).where(same)
    handed_over = same & (end.isna() | (end - following).between(pd.Timedelta(0), pd.Timedelta(days=1)))
    overlapping = same & (following.isna() | (following == start) | (~handed_over & (end > following)))
    if overlapping.any():
        pair = table.iloc[overlapping.argmax() :][:2]
        raise InputError(
            f"{place(sorted(pair.index))}: station {quote(pair['station'].iloc[0])} is at two sites at once. "
            "If it moved, give each row its start and end; if not, remove one."
        )
    if (end <= start).any():
        raise InputError(f"{place(table.index[end <= start][:1])}: the end is not after the start. Correct one.")
    return table.assign(end=end.mask(handed_over, following))
