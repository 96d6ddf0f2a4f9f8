"""A person's rulings on a network's data."""

import getpass
from datetime import datetime

from mcweather.config import Network
from mcweather.pipeline.stored import open_store
from mcweather.store import overrides


def override(
    network: Network,
    action: overrides.Action,
    sensor: tuple[str, str | None],
    period: tuple[datetime, datetime | None],
    reason: str,
    author: str | None,
) -> int:
    with open_store(network) as store:
        return overrides.add(store, action, *sensor, *period, reason=reason, author=author or getpass.getuser())


def revoke(network: Network, number: int, reason: str, author: str | None) -> None:
    with open_store(network) as store:
        overrides.revoke(store, number, reason=reason, author=author or getpass.getuser())


def list_overrides(network: Network) -> list[overrides.Override]:
    with open_store(network) as store, store.reading() as tx:
        return overrides.read_overrides(tx)
