"""Move many rows between arrays and the database: binary COPY on PostgreSQL, one prepared statement on SQLite."""

from collections.abc import Iterator, Mapping
from io import BytesIO

import numpy as np
import pandas as pd

from mcweather.core.arrays import Ints
from mcweather.core.times import Period
from mcweather.store.database import Transaction

BATCH_ROWS = 250_000
_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_POSTGRES_EPOCH = np.datetime64("2000-01-01", "us")
_PARTITIONED = ("observations", "series_values")


def write_rows(tx: Transaction, table: str, rows: pd.DataFrame) -> None:
    """Append `rows`, whose types must match the columns' exactly (int16 for SMALLINT). NaN becomes NULL."""
    if tx.postgres and table in _PARTITIONED:
        add_partitions(tx, table, rows["time"])
    cursor = tx.cursor()
    columns = ", ".join(rows.columns)
    for first in range(0, len(rows), BATCH_ROWS):
        batch = rows.iloc[first : first + BATCH_ROWS]
        if tx.postgres:
            content = BytesIO(b"".join([_HEADER, *_encoded(batch), _TRAILER]))
            cursor.copy_expert(f"COPY {table} ({columns}) FROM STDIN (FORMAT binary)", content, size=1 << 20)
        else:
            values = zip(*(_python_values(column) for _, column in batch.items()), strict=True)
            cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * batch.shape[1])})", values)


def stage(tx: Transaction, name: str, like: str, rows: pd.DataFrame) -> None:
    """Put `rows` in a temporary table with the column types of the table `like`. The caller drops it."""
    tx.execute(f"CREATE TEMPORARY TABLE {name} AS SELECT {', '.join(rows.columns)} FROM {like} LIMIT 0")
    write_rows(tx, name, rows)
    if tx.postgres:
        tx.execute(f"ANALYZE {name}")


def delete_slots(tx: Transaction, table: str, keys: pd.DataFrame) -> None:
    """Remove the rows with these `sensor_id` and `time`."""
    if not tx.postgres:
        pairs = zip(_python_values(keys["sensor_id"]), _python_values(keys["time"]), strict=True)
        tx.cursor().executemany(f"DELETE FROM {table} WHERE sensor_id = ? AND time = ?", pairs)
    elif len(keys):
        stage(tx, "outdated", table, keys)
        tx.execute(
            f"DELETE FROM {table} t USING outdated o "
            f"WHERE t.sensor_id = o.sensor_id AND t.time = o.time AND {bounds(tx, 't', keys)}"
        )
        tx.execute("DROP TABLE outdated")


def read_slots(tx: Transaction, table: str, sensors: Ints, period: Period, columns: Mapping[str, str]) -> np.ndarray:
    """Records of sensor_id, time and `columns` ("f8" or an integer type). NULL comes as NaN or 0."""
    fields = {"sensor_id": "i4", "time": "i8", **columns}
    no_float = "'NaN'" if tx.postgres else "NULL"
    selected = [
        "sensor_id",
        "time" if tx.postgres else "CAST(round((julianday(time) - 2440587.5) * 86400) AS INTEGER)",
        *(f"coalesce({name}, {no_float if kind == 'f8' else 'CAST(0 AS SMALLINT)'})" for name, kind in columns.items()),
    ]
    query = f"SELECT {', '.join(selected)} FROM {table} WHERE {_slots(sensors, period)}"
    cursor = tx.cursor()
    if tx.postgres:
        content = BytesIO()
        cursor.copy_expert(f"COPY ({query}) TO STDOUT (FORMAT binary)", content)
        wire = np.frombuffer(content.getbuffer()[len(_HEADER) : -len(_TRAILER)], _layout(fields))
        records = wire[list(fields)].astype(list(fields.items()))
        records["time"] = (records["time"] + _POSTGRES_EPOCH.astype("i8")) // 1_000_000
    else:
        cursor.execute(query)
        records = np.fromiter(cursor, list(fields.items()))
    return records.view(list((fields | {"time": "M8[s]"}).items()))


def bounds(tx: Transaction, alias: str, rows: pd.DataFrame) -> str:
    """Lets PostgreSQL skip other months and sensors in a join with `rows`. It would lead SQLite off the key."""
    if not tx.postgres:
        return "TRUE"
    return " AND ".join(
        f"{alias}.{key} BETWEEN '{rows[key].min()}' AND '{rows[key].max()}'" for key in ("sensor_id", "time")
    )


def _slots(sensors: Ints, period: Period) -> str:
    """The condition that selects these sensors' rows in the period, with nothing in it but numbers and times."""
    ids = ", ".join(map(str, sensors.astype(int).tolist())) or "NULL"
    return f"sensor_id IN ({ids}) AND time BETWEEN '{period.start.isoformat(' ')}' AND '{period.end.isoformat(' ')}'"


def add_partitions(tx: Transaction, table: str, times: pd.Series) -> None:
    """Give a PostgreSQL table a partition for each calendar month among `times`."""
    known = "SELECT 1 FROM pg_class WHERE relname = :name AND pg_table_is_visible(oid)"
    for month in np.unique(times.drop_duplicates().to_numpy().astype("M8[M]")):
        name = f"{table}_{month}".replace("-", "_")
        if tx.value(known, name=name):
            continue
        # Unlike CREATE ... PARTITION OF, attaching lets others read and write while this transaction lasts.
        tx.execute(f"LOCK TABLE ONLY {table} IN SHARE UPDATE EXCLUSIVE MODE")
        if not tx.value(known, name=name):
            tx.execute(f"CREATE TABLE {name} (LIKE {table})")
            tx.execute(
                f"ALTER TABLE {table} ATTACH PARTITION {name} FOR VALUES FROM ('{month}-01') TO ('{month + 1}-01')"
            )


def _python_values(column: pd.Series) -> list:
    if column.dtype.kind == "M":
        codes, times = pd.factorize(column)
        return np.array([*times.strftime("%Y-%m-%d %H:%M:%S"), None], object)[codes].tolist()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return column.tolist()  # SQLite itself stores NaN as NULL
    return column.to_numpy(object, na_value=None).tolist()


def _layout(fields: Mapping[str, str]) -> np.dtype:
    """A row of binary COPY: the number of fields, then each one's size and big-endian content."""
    parts = [part for name, kind in fields.items() for part in ((f"{name} size", ">i4"), (name, f">{kind}"))]
    return np.dtype([("field count", ">i2"), *parts])


def _encoded(rows: pd.DataFrame) -> Iterator[bytes]:
    """Rows whose fields have the same sizes share a layout, so each such group is one array."""
    fields = {str(name): _field(column) for name, column in rows.items()}
    sizes = pd.DataFrame({name: size for name, (_, size) in fields.items()})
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
        yield wire.tobytes()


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
