"""Transactions and locks on SQLite and PostgreSQL, with errors that never show a password."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, get_args, get_type_hints
from zlib import crc32

import filelock
import numpy as np
import psycopg2
import sqlalchemy as sa

from mcweather.core.times import EPOCH, utc
from mcweather.core.urls import parse_url
from mcweather.errors import BusyError, ConfigError, StoreError

# How long a writer waits for another on SQLite, which allows one at a time.
SQLITE_PATIENCE_SECONDS = 1800
OLDEST_SQLITE = (3, 35)  # for RETURNING
# Settings last for a transaction only: behind a pooler, the next one may get another session.
# Parallel workers make a read slower, as they sort on disk what one process would hash.
_POSTGRES_SETTINGS = "SET LOCAL TIME ZONE 'UTC'; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0"
_NO_TIME_LIMITS = (
    "SELECT set_config(name, '0', TRUE) FROM pg_settings "
    "WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_in_transaction_session_timeout')"
)


class Transaction:
    """SQL with named parameters. Rows come back as records, whose annotations say which columns are times."""

    def __init__(self, connection: sa.Connection, **defaults: Any) -> None:
        self.connection = connection
        self.defaults = defaults
        self.postgres = connection.dialect.name == "postgresql"

    def execute(self, sql: str, /, **parameters: Any) -> sa.CursorResult:
        given = {name: self._bound(value) for name, value in (self.defaults | parameters).items()}
        return self.connection.execute(sa.text(sql), given)

    def records[Record](self, kind: type[Record], sql: str, /, **parameters: Any) -> list[Record]:
        """The columns are the named tuple's fields, in order."""
        is_time = [datetime in (hint, *get_args(hint)) for hint in get_type_hints(kind).values()]
        rows = self.execute(sql, **parameters)
        return [
            kind(*(as_time(cell) if time else cell for cell, time in zip(row, is_time, strict=True))) for row in rows
        ]

    def value(self, sql: str, /, **parameters: Any) -> Any:
        """The first column of the first row, or None."""
        return next(iter(self.execute(sql, **parameters).scalars().all()), None)

    def time(self, sql: str, /, **parameters: Any) -> datetime | None:
        return as_time(self.value(sql, **parameters))

    def insert(self, table: str, /, **row: Any) -> int:
        """Add a row to a table that has an `id`, and return it."""
        return self.value(_insert(table, row) + " RETURNING id", **row)

    def add(self, table: str, /, **row: Any) -> None:
        self.execute(_insert(table, row), **row)

    def hold(self, name: str) -> None:
        """Exclude other transactions that hold `name`, until this one ends. SQLite has one writer anyway."""
        if self.postgres:
            self.execute(f"SELECT pg_advisory_xact_lock({_lock_key(name)})")

    def cursor(self) -> Any:
        """The driver's own, for work in bulk."""
        return self.connection.connection.cursor()

    def _bound(self, value: Any) -> Any:
        return utc(value).isoformat(" ") if isinstance(value, datetime) else value


class Database:
    def __init__(self, url: str) -> None:
        self.url = parse_url(url, "The database setting")
        self.postgres = self.url.get_backend_name() == "postgresql"
        if self.postgres:
            self.url = self.url.set(drivername="postgresql+psycopg2")
        elif self.url.get_backend_name() != "sqlite" or self.url.database in (None, "", ":memory:"):
            raise ConfigError("The database URL cannot be used: it must be of PostgreSQL, or of a SQLite file.")
        self.engine = _postgres_engine(self.url) if self.postgres else _sqlite_engine(self.url)

    def __str__(self) -> str:
        if self.postgres:
            return f'PostgreSQL database "{self.url.database}" on {self.url.host or "this machine"}'
        return f"SQLite database {self.url.database}"

    @contextmanager
    def transaction(self, *, write: bool, **defaults: Any) -> Iterator[Transaction]:
        """All or nothing. One that only reads sees a single state throughout."""
        with self._plain_errors(), self.engine.connect() as connection, connection.begin():
            if not self.postgres:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            else:
                level = "READ COMMITTED" if write else "REPEATABLE READ"
                connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL {level}; {_POSTGRES_SETTINGS}")
            yield Transaction(connection, **defaults)

    def on_sqlite(self, statement: str) -> None:
        """Run what cannot be part of a transaction."""
        if not self.postgres:
            with self._plain_errors(), self.engine.connect() as connection:
                connection.exec_driver_sql(statement)

    def lock(self, name: str, *, wait_seconds: float, busy: str) -> AbstractContextManager[None]:
        """Exclude every other user of the database from `name`. A process that dies lets go at once."""
        return (self._advisory_lock if self.postgres else self._file_lock)(name, wait_seconds, busy)

    @contextmanager
    def _file_lock(self, name: str, wait_seconds: float, busy: str) -> Iterator[None]:
        lock = filelock.FileLock(Path(f"{Path(str(self.url.database)).resolve()}-locks", name))
        try:
            lock.acquire(timeout=wait_seconds)
        except filelock.Timeout:
            raise BusyError(busy) from None
        except OSError as error:
            raise StoreError(f"Cannot lock {lock.lock_file}: {error.strerror}. Check its permissions.") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _advisory_lock(self, name: str, wait_seconds: float, busy: str) -> Iterator[None]:
        """Held by a transaction that stays open, as a pooler shares a session's locks among its clients.

        That transaction writes nothing and keeps no snapshot, so it does not hold up VACUUM.
        """
        with self._plain_errors():
            connection = self.engine.connect()
        try:
            with self._plain_errors():
                connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_NO_TIME_LIMITS}")
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {max(1, round(1000 * wait_seconds))}")
                try:
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_lock_key(name)})")
                except sa.exc.OperationalError as error:
                    if isinstance(error.orig, psycopg2.errors.LockNotAvailable):
                        raise BusyError(busy) from None
                    raise
            yield
        finally:
            with suppress(sa.exc.SQLAlchemyError):  # if the server has gone, so has the lock
                connection.rollback()
            connection.close()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, psycopg2.Error, sqlite3.Error) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
            raise StoreError(f"{self}: {cause}. Nothing was half-stored; run again once that is mended.") from None


def _postgres_engine(url: sa.URL) -> sa.Engine:
    return sa.create_engine(url, pool_pre_ping=True, connect_args={"client_encoding": "utf8"})


class _Doubles:
    """An aggregate that packs a column into one blob, with NaN for NULL. As text, a number would lose digits."""

    def __init__(self) -> None:
        self.values: list[float | None] = []
        self.step = self.values.append

    def finalize(self) -> bytes:
        return np.array(self.values, float).tobytes()


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        found, needed = (".".join(map(str, version)) for version in (sqlite3.sqlite_version_info, OLDEST_SQLITE))
        raise StoreError(
            f"This Python has SQLite {found}, and mcweather needs {needed} or later. "
            "Use a Python with a newer SQLite, such as conda-forge's, or a PostgreSQL database."
        )
    # The driver's own BEGIN comes too late for a consistent read, and never before a change of schema.
    engine = sa.create_engine(url, connect_args={"timeout": SQLITE_PATIENCE_SECONDS, "isolation_level": None})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA cache_size = -65536")
        connection.create_aggregate("doubles", 1, _Doubles)  # type: ignore[arg-type]

    return engine


def _insert(table: str, row: dict[str, Any]) -> str:
    return f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(f':{name}' for name in row)})"


def _lock_key(name: str) -> int:
    return crc32(f"mcweather {name}".encode())


def as_time(value: str | int | datetime | None) -> Any:
    """From any of the forms in which the databases hold a time."""
    if isinstance(value, int):
        return EPOCH + timedelta(milliseconds=value)
    if isinstance(value, datetime):
        return utc(value).replace(microsecond=value.microsecond)
    return value and datetime.fromisoformat(value)


def as_text(time: datetime) -> str:
    """As SQLite holds a time, and as PostgreSQL reads one."""
    return time.isoformat(" ", "milliseconds" if time.microsecond else "seconds")
