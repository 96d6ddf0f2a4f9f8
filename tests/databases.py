"""Fixtures that run a test on SQLite and on PostgreSQL."""

import re
from datetime import datetime

import pytest

from mcweather.store.database import as_time
from tests.postgres import find_binaries, throwaway_postgres


@pytest.fixture(scope="session")
def postgres(unavailable):
    if not find_binaries():
        unavailable("PostgreSQL's server binaries are not installed")
    with throwaway_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request, tmp_path):
    """Of an empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'mcweather.db'}"
    return request.getfixturevalue("postgres").create_database()


def rows(tx, sql):
    """As tuples, with times as datetimes on either database."""

    def cell(value):
        is_time = isinstance(value, datetime) or re.fullmatch(r"\d{4}-\d\d-\d\d [\d:.]{8,}", str(value))
        return as_time(value) if is_time else value

    return [tuple(map(cell, row)) for row in tx.execute(sql)]
