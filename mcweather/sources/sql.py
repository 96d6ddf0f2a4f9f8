"""A query on the user's own database as a source. Nothing is ever committed there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pandas as pd
import sqlalchemy as sa

from mcweather.core.times import DAY, TICK, ceil, floor
from mcweather.core.urls import from_environment, parse_url
from mcweather.errors import ConfigError, SourceError
from mcweather.sources.base import Delivery, Request, Source
from mcweather.sources.deliveries import table_delivery
from mcweather.sources.settings import SqlSettings
from mcweather.sources.stations import station_table

NAME = "query"
CHUNK_ROWS = 100_000


class SqlSource(Source):
    """Reads the period that a run asks for, in chunks."""

    def __init__(self, settings: SqlSettings, base: Path) -> None:
        self.settings, self.base = settings, base
        if (bound := set(sa.text(settings.query).compile().params)) != {"since", "until"}:
            found = ", ".join(f":{name}" for name in sorted(bound)) or "none"
            raise ConfigError(
                f"The query must have the parameters :since and :until, and has {found}. End it as in "
                r'"WHERE time >= :since AND time <= :until". Write CAST(:since AS date) for :since::date, '
                r"and \: for any other colon before a word."
            )

    def stations(self) -> pd.DataFrame | None:
        if self.settings.stations_query is None:
            return None
        with self._connect("stations_query") as connection:
            rows = pd.read_sql_query(sa.text(self.settings.stations_query), connection)
        return station_table(rows, self.settings, name="the result of stations_query")

    def deliveries(self, request: Request) -> Iterator[Delivery]:
        since, until = min(request.since, request.behind.get(NAME, request.since)), request.until
        # Whole days, and one more at each end, hold every reading of the period whatever the zone of the column, and
        # cut no repeated hour in two.
        wider = table_delivery(
            NAME, lambda: self._rows(floor(since, DAY) - DAY, ceil(until, DAY) + DAY), request, self.settings
        )
        first = since - request.step + TICK  # finer readings make up the first slot
        yield replace(wider, read=lambda: (table[table["time"].between(first, until)] for table in wider.read()))

    def _rows(self, since: datetime, until: datetime) -> Iterator[pd.DataFrame]:
        bounds = (sa.bindparam("since", since, sa.DateTime), sa.bindparam("until", until, sa.DateTime))
        with self._connect(NAME) as connection:
            streaming = connection.execution_options(stream_results=True)
            chunks = pd.read_sql_query(
                sa.text(self.settings.query).bindparams(*bounds), streaming, chunksize=CHUNK_ROWS
            )
            yield from (chunk for chunk in chunks if len(chunk))

    @contextmanager
    def _connect(self, setting: str) -> Iterator[sa.Connection]:
        engine = self._engine()
        try:
            with engine.connect().execution_options(postgresql_readonly=True) as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, pd.errors.DatabaseError) as error:
            cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", None) or error
            reason = str(cause).strip().partition("\n")[0].rstrip(".")
            raise SourceError(
                f"The {setting} on the database in {self.settings.url_env} failed: {reason}. "
                "Check the database and the SQL; the next run tries again."
            ) from None

    def _engine(self) -> sa.Engine:
        url = parse_url(from_environment(self.settings.url_env), self.settings.url_env)
        if url.get_backend_name() == "sqlite":
            # Opened for reading only, so that a mistyped path does not become an empty database.
            path = (self.base / (url.database or "")).resolve()
            url = url.set(database=path.as_uri(), query={"mode": "ro", "uri": "true"})
        try:
            return sa.create_engine(url, poolclass=sa.NullPool)
        except ImportError, sa.exc.NoSuchModuleError:
            raise ConfigError(
                f'No driver for "{url.drivername}", of the URL in {self.settings.url_env}, is installed. Install it.'
            ) from None
