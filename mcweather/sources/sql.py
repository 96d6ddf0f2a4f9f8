"""A query on the user's own database as a source. Nothing is ever committed there."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import sqlalchemy as sa

from mcweather.errors import ConfigError, SourceError
from mcweather.sources.base import Delivery, Request, Source
from mcweather.sources.deliveries import table_delivery
from mcweather.sources.settings import SqlSettings
from mcweather.sources.stations import station_table
from mcweather.times import ceil, floor

NAME = "query"
CHUNK_ROWS = 100_000
CONNECT_SECONDS = 30
# The query is asked for whole days, and one more at each end. That holds every reading of the period, whatever the
# zone of the column or the session, and cuts neither a step nor a repeated hour of the period in two.
DAY = timedelta(days=1)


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
        wider = table_delivery(
            NAME, lambda: self._rows(floor(since, DAY) - DAY, ceil(until, DAY) + DAY), request, self.settings
        )
        yield replace(wider, read=lambda: (table[table["time"].between(since, until)] for table in wider.read()))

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
        url = self._url()
        if url.get_backend_name() == "sqlite":
            # Opened for reading only, so that a mistyped path does not become an empty database.
            path = (self.base / (url.database or "")).resolve()
            url = url.set(database=path.as_uri(), query={"mode": "ro", "uri": "true"})
        elif url.drivername in ("postgres", "postgresql", "postgresql+psycopg2"):
            url = url.set(
                drivername="postgresql+psycopg2", query={"connect_timeout": str(CONNECT_SECONDS), **url.query}
            )
        try:
            return sa.create_engine(url, poolclass=sa.NullPool)
        except (ImportError, sa.exc.NoSuchModuleError):
            raise ConfigError(
                f'No driver for "{url.drivername}", of the URL in {self.settings.url_env}, is installed. Install it.'
            ) from None

    def _url(self) -> sa.URL:
        """No message quotes it, as it can hold a password."""
        variable = self.settings.url_env
        if not re.fullmatch(r"\w+", variable):
            raise ConfigError("url_env takes the name of an environment variable, not the URL itself.")
        if not (text := os.environ.get(variable, "").strip()):
            raise ConfigError(f"The environment variable {variable} is not set. Put the source database's URL in it.")
        try:
            url = sa.make_url(text)
        except (sa.exc.ArgumentError, ValueError):
            url = None
        # After a bare "@" in a password, its end would be taken for the host, and shown in the driver's errors.
        if url is None or (url.password and text.count("@") > 1):
            raise ConfigError(
                f"{variable} holds no usable URL. Write DIALECT://USER:PASSWORD@HOST/NAME, with %40 for an @ in "
                "the user or the password, or sqlite:///PATH."
            )
        return url
