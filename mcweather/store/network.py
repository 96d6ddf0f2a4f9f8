"""One network's part of the database."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta

from mcweather.errors import ConfigError
from mcweather.store.database import Database, Transaction
from mcweather.store.migrations import migrate
from mcweather.variables import Variable


@dataclass(frozen=True)
class NetworkStore:
    """In its transactions, the parameter `:network` is the network's id."""

    database: Database
    id: int
    name: str
    step: timedelta
    variables: Mapping[str, Variable]

    def reading(self) -> AbstractContextManager[Transaction]:
        return self.database.transaction(write=False, network=self.id)

    def writing(self) -> AbstractContextManager[Transaction]:
        return self.database.transaction(write=True, network=self.id)

    def lock(self, purpose: str, *, wait_seconds: float = 0) -> AbstractContextManager[None]:
        busy = f'Network "{self.name}" is held by another {purpose}. Try again when that has finished.'
        return self.database.lock(f"{purpose}-{self.id}", wait_seconds=wait_seconds, busy=busy)


@contextmanager
def connect(url: str, name: str, step: timedelta, variables: Mapping[str, Variable]) -> Iterator[NetworkStore]:
    """Open the network, creating or upgrading the schema first. Settings that would misread its data are refused."""
    database = Database(url)
    try:
        migrate(database)
        store = NetworkStore(database, _network_id(database, name, step), name, step, variables)
        with store.reading() as tx:
            _check_variables(tx, store)
        yield store
    finally:
        database.engine.dispose()


def record_variable(tx: Transaction, variable: Variable) -> None:
    """Remember what the stored numbers mean."""
    tx.execute(
        "INSERT INTO variables VALUES (:network, :name, :units) ON CONFLICT DO NOTHING",
        name=variable.name,
        units=variable.units,
    )
    for position, label in enumerate(variable.categories):
        tx.execute(
            "INSERT INTO categories VALUES (:network, :name, :position, :label) ON CONFLICT DO NOTHING",
            name=variable.name,
            position=position,
            label=label,
        )


def _network_id(database: Database, name: str, step: timedelta) -> int:
    seconds = round(step.total_seconds())
    find = "SELECT id, step_seconds FROM networks WHERE name = :name"
    with database.transaction(write=False, name=name) as tx:
        for row in tx.execute(find).all():
            if row.step_seconds == seconds:
                return row.id
            if tx.value("SELECT 1 FROM sensors WHERE network_id = :id LIMIT 1", id=row.id):
                minutes = row.step_seconds // 60
                raise ConfigError(
                    f'Network "{name}" is stored at a step of {minutes} minutes. '
                    f"Set step_minutes = {minutes}, or give the network another name to start afresh."
                )
    with database.transaction(write=True, name=name, seconds=seconds) as tx:
        return tx.value(
            "INSERT INTO networks (name, step_seconds) VALUES (:name, :seconds) "
            "ON CONFLICT (name) DO UPDATE SET step_seconds = :seconds RETURNING id"
        )


def _check_variables(tx: Transaction, store: NetworkStore) -> None:
    for row in tx.execute("SELECT name, units FROM variables WHERE network_id = :network").all():
        place = f'Network "{store.name}" has stored {row.name}'
        variable = store.variables.get(row.name)
        if variable is None:
            raise ConfigError(f"{place}, which the config no longer defines. Put its definition back.")
        if variable.units != row.units:
            raise ConfigError(f'{place} in "{row.units}". Keep those units, or give the variable another name.')
        stored = tx.execute(
            "SELECT label FROM categories WHERE network_id = :network AND variable = :name ORDER BY position",
            name=variable.name,
        )
        labels = tuple(stored.scalars())
        if variable.categories[: len(labels)] != labels:
            raise ConfigError(f"{place} with the categories {', '.join(labels)}. Add new ones at the end only.")
