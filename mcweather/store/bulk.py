"""Move many rows between arrays and the database: binary COPY on PostgreSQL, many rows a statement on SQLite."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from io import BytesIO
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from mcweather.core.arrays import Ints
from mcweather.core.steps import to_ms, to_times
from mcweather.core.times import Period
from mcweather.store.database import Transaction, as_text, as_time

BATCH_ROWS = 250_000
STATEMENT_ROWS = 500
_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_POSTGRES_EPOCH = np.datetime64("2000-01-01", "us")
# How a column of each kind is selected.
_ON_POSTGRES = {"f8": "coalesce({}, 'NaN')", "time": "coalesce({}, 'epoch')", "?": "{} IS TRUE"}
_ON_SQLITE = {
    "f8": "{}",
    "time": "coalesce(CAST(round((julianday({}) - 2440587.5) * 86400000) AS INTEGER), 0)",
    "?": "{} IS TRUE",
}
_SEND = {"f8": "float8send", "time": "timestamptz_send", "?": "boolsend", "i2": "int2send", "i4": "int4send"}
_PARTITIONED = ("observations", "series_values")

# Each sensor, with an array for each of its columns.
Packed = list[tuple[int, list[np.ndarray]]]


def write_rows(tx: Transaction, table: str, rows: pd.DataFrame) -> None:
    """Append `rows`, whose types must match the columns' exactly (int16 for SMALLINT). NaN becomes NULL."""
    if tx.postgres and table in _PARTITIONED:
        _add_partitions(tx, table, rows["time"])
    elif _in_milliseconds(tx, table):
        rows = rows.assign(time=to_ms(rows["time"]))
    cursor = tx.cursor()
    columns = ", ".join(rows.columns)
    for first in range(0, len(rows), BATCH_ROWS):
        batch = rows.iloc[first : first + BATCH_ROWS]
        if tx.postgres:
            content = BytesIO(b"".join([_HEADER, *_encoded(batch), _TRAILER]))
            cursor.copy_expert(f"COPY {table} ({columns}) FROM STDIN (FORMAT binary)", content, size=1 << 20)
        else:
            # A failure undoes the whole transaction, so SQLite need keep no journal for undoing one statement.
            _insert(cursor, f"INSERT OR FAIL INTO {table} ({columns}) VALUES ", batch)


def at_slots(tx: Transaction, table: str, keys: pd.DataFrame, setting: str | None = None) -> None:
    """Delete the rows with these `sensor_id` and `time`, which is in milliseconds; or apply a `setting` to them."""
    change = f"UPDATE {table} SET {setting}" if setting else f"DELETE FROM {table}"
    slots = pd.DataFrame(
        {"sensor_id": keys["sensor_id"].to_numpy(np.int32), "time": to_times(keys["time"].to_numpy(np.int64))}
    )
    if not tx.postgres:
        times = keys["time"].astype(np.int64) if _in_milliseconds(tx, table) else slots["time"]
        pairs = zip(slots["sensor_id"].tolist(), _bindable(times).tolist(), strict=True)
        tx.cursor().executemany(f"{change} WHERE sensor_id = ? AND time = ?", pairs)
    elif len(slots):
        tx.execute("CREATE TEMPORARY TABLE chosen (sensor_id INTEGER, time TIMESTAMPTZ)")
        write_rows(tx, "chosen", slots)
        # The bounds let PostgreSQL skip other months and sensors.
        within = slots_where(tx, table, slots["sensor_id"].unique(), Period(slots["time"].min(), slots["time"].max()))
        tx.execute(
            f"ANALYZE chosen; {change} WHERE {within} AND (sensor_id, time) IN (TABLE chosen); DROP TABLE chosen"
        )


def read_slots(
    tx: Transaction,
    table: str,
    sensors: Ints,
    period: Period,
    columns: Mapping[str, str],
    every: timedelta | None = None,
) -> np.ndarray:
    """Records of sensor_id, time and `columns`: "f8", "?", an integer type, or "time", which comes in milliseconds.

    NULL comes as NaN or 0. With `every`, only the readings at its multiples come.
    """
    kinds = {"sensor_id": "i4", "time": "time", **columns}
    forms = _ON_POSTGRES if tx.postgres else _ON_SQLITE | ({"time": "{}"} if _in_milliseconds(tx, table) else {})
    whole_number = "coalesce({}, CAST(0 AS SMALLINT))"
    selected = {name: forms.get(kinds[name], whole_number).format(name) for name in ("time", *columns)}
    rows = f"FROM {table} WHERE {slots_where(tx, table, sensors, period)}"
    if every:
        milliseconds = "CAST(extract(epoch FROM time) * 1000 AS BIGINT)" if tx.postgres else "time"
        rows += f" AND {milliseconds} % {every // timedelta(milliseconds=1)} = 0"
    record = np.dtype([(name, kind.replace("time", "i8")) for name, kind in kinds.items()])
    # Each sensor's column comes as one cell, which spares Python a step for every row.
    sensors_cells = (_from_postgres if tx.postgres else _from_sqlite)(tx.cursor(), selected, kinds, rows)
    records, first = np.empty(sum(len(cells[0]) for _, cells in sensors_cells), record), 0
    for sensor, cells in sensors_cells:
        own, first = records[first : first + len(cells[0])], first + len(cells[0])
        own["sensor_id"] = sensor
        for name, cell in zip(selected, cells, strict=True):
            own[name] = cell
    return records


def _from_postgres(cursor: Any, selected: Mapping[str, str], kinds: Mapping[str, str], rows: str) -> Packed:
    """By COPY, as a query's bytes would come spelled out in hexadecimal. Sorted, which spares callers a sort."""
    packed = (f"string_agg({_SEND[kinds[name]]}({sql}), '')" for name, sql in selected.items())
    query = f"SELECT sensor_id, {', '.join(packed)} {rows} GROUP BY sensor_id"
    cursor.copy_expert(f"COPY ({query}) TO STDOUT (FORMAT binary)", content := BytesIO())
    content.seek(len(_HEADER))

    def cell(kind: str) -> np.ndarray:
        values = np.frombuffer(content.read(int.from_bytes(content.read(4))), f">{kind.replace('time', 'i8')}")
        return (values + _POSTGRES_EPOCH.astype("i8")) // 1000 if kind == "time" else values

    found = []
    while content.read(2) != _TRAILER:
        found.append((cell("i4")[0], [cell(kinds[name]) for name in selected]))
    return sorted(found, key=itemgetter(0))


def _from_sqlite(cursor: Any, selected: Mapping[str, str], kinds: Mapping[str, str], rows: str) -> Packed:
    packed = (f"{'doubles' if kinds[name] == 'f8' else 'group_concat'}({sql})" for name, sql in selected.items())

    def cell(content: bytes | str) -> np.ndarray:
        return np.frombuffer(content) if isinstance(content, bytes) else np.fromstring(content, np.int64, sep=",")

    found = cursor.execute(f"SELECT sensor_id, {', '.join(packed)} {rows} GROUP BY sensor_id")
    return [(sensor, [*map(cell, cells)]) for sensor, *cells in found]


def as_table(rows: Sequence[Sequence[Any]], types: Mapping[str, str]) -> pd.DataFrame:
    """A query's rows. Each column is made in its type, which for a few rows is far quicker than to convert a table."""

    def column(cells: list[Any], kind: str) -> Any:
        return np.array([*map(as_time, cells)], kind) if kind.startswith("M8") else pd.array(cells, kind)

    return pd.DataFrame(
        {name: column([row[at] for row in rows], kind) for at, (name, kind) in enumerate(types.items())}, copy=False
    )


def id_list(ids: Any) -> str:
    return ", ".join(map(str, np.asarray(ids, int).tolist())) or "NULL"


def literal(tx: Transaction, table: str, time: datetime) -> str:
    return str(to_ms(time)) if _in_milliseconds(tx, table) else f"'{as_text(time)}'"


def slots_where(tx: Transaction, table: str, sensors: Ints, period: Period) -> str:
    """The condition that selects these sensors' rows in the period, with nothing in it but numbers and times."""
    start, end = (literal(tx, table, time) for time in period)
    return f"sensor_id IN ({id_list(sensors)}) AND time BETWEEN {start} AND {end}"


def _in_milliseconds(tx: Transaction, table: str) -> bool:
    return table == "observations" and not tx.postgres


def _add_partitions(tx: Transaction, table: str, times: pd.Series) -> None:
    """Give a PostgreSQL table a partition for each calendar month among `times`."""
    known = "SELECT 1 FROM pg_class WHERE relname = :name AND pg_table_is_visible(oid)"
    for month in np.unique(times.drop_duplicates().to_numpy().astype("M8[M]")):
        if not tx.value(known, name=f"{table}_{month}".replace("-", "_")):
            tx.execute("SELECT add_partition(:table, :month)", table=table, month=f"{month}-01")


def _insert(cursor: Any, opening: str, rows: pd.DataFrame) -> None:
    """Running a statement and binding a value each cost more than storing a row, so there are few of both."""
    cells = {name: _placeholder(column) for name, column in rows.items()}
    bound = [_bindable(rows[name]) for name, cell in cells.items() if cell == "?"]
    statement = cache(lambda count: opening + ", ".join([f"({', '.join(cells.values())})"] * count))
    for first in range(0, len(rows), STATEMENT_ROWS):
        count = min(STATEMENT_ROWS, len(rows) - first)
        values = [None] * (count * len(bound))
        for position, column in enumerate(bound):
            values[position :: len(bound)] = column[first : first + count].tolist()
        cursor.execute(statement(count), values)


def _placeholder(column: pd.Series) -> str:
    """NULL or a whole number, if all rows have the same; else a parameter."""
    if column.hasnans:
        return "?" if column.notna().any() else "NULL"
    return f"{column.min():d}" if column.dtype.kind == "i" and column.min() == column.max() else "?"


def _bindable(column: pd.Series) -> np.ndarray:
    """NULL as NaN, which SQLite stores alike, and truth as a number: the driver binds None and bool slowly."""
    if column.dtype.kind == "M":
        codes, times = pd.factorize(column)
        return np.array([*map(as_text, times.to_pydatetime()), np.nan], object)[codes]
    if column.dtype.kind in "bf":
        return column.to_numpy(float, na_value=np.nan)
    return column.to_numpy(object, na_value=np.nan) if column.hasnans else column.to_numpy()


def _layout(fields: Mapping[str, str]) -> np.dtype:
    """A row of binary COPY: the number of fields, then each one's size and big-endian content."""
    parts = [part for name, kind in fields.items() for part in ((f"{name} size", ">i4"), (name, f">{kind}"))]
    return np.dtype([("field count", ">i2"), *parts])


def _encoded(rows: pd.DataFrame) -> Iterator[memoryview]:
    """Rows whose fields have the same sizes share a layout, so each such group is one array."""
    fields = {str(name): _field(column) for name, column in rows.items()}
    sizes = pd.DataFrame({name: size for name, (_, size) in fields.items()}, copy=False)
    varying = [name for name in sizes if sizes[name].min() < sizes[name].max()]
    for group in sizes.groupby(varying).indices.values() if varying else [np.arange(len(rows))]:
        size = sizes.iloc[group[0]]
        kinds = {
            name: f"S{max(size[name], 0)}" if size[name] <= 0 or values.dtype.kind == "S" else values.dtype.str[1:]
            for name, (values, _) in fields.items()
        }
        wire = np.empty(len(group), _layout(kinds))
        wire["field count"] = len(fields)
        for name, (values, _) in fields.items():
            wire[f"{name} size"] = size[name]
            if size[name] > 0:
                wire[name] = values[group]
        yield wire.view(np.uint8).data


def _field(column: pd.Series) -> tuple[np.ndarray, Ints]:
    """A column's values as PostgreSQL holds them, and each one's size in bytes: -1 for NULL."""
    if column.dtype.kind == "O":
        codes, texts = pd.factorize(column)
        encoded = [text.encode() for text in texts]
        return np.array([*encoded, b""])[codes], np.array([*map(len, encoded), -1])[codes]
    if column.dtype.kind == "M":
        values = (column.to_numpy("M8[us]") - _POSTGRES_EPOCH).astype("i8")
    else:
        values = column.to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype), na_value=0)
    return values, np.where(column.isna(), -1, values.itemsize)
