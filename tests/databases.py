"""Fixtures that run a test on SQLite and on PostgreSQL."""

import pytest

from tests.postgres import find_binaries, throwaway_postgres


@pytest.fixture(scope="session")
def postgres(unavailable):
    if not find_binaries():
        unavailable("PostgreSQL's server binaries are not installed")
    with throwaway_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """Of an empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'mcweather.db'}"
    return request.getfixturevalue("postgres").create_database()
