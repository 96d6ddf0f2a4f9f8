"""A person's rulings on a network's data."""

import getpass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from mcweather.config import Network
from mcweather.core.messages import format_list, near_match, quote
from mcweather.errors import InputError
from mcweather.pipeline.ingest import PATIENCE_SECONDS
from mcweather.pipeline.stored import open_store
from mcweather.sources.folder import FolderSource
from mcweather.sources.settings import FileSettings
from mcweather.store import overrides, withdrawals
from mcweather.store.database import Transaction
from mcweather.store.deliveries import Receipt, receipts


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


class Withdrawal(NamedTuple):
    deliveries: list[Receipt]
    # That have gone, or changed back.
    values: int
    # The file's earlier versions that are in force afterwards.
    standing: list[Receipt]


def list_deliveries(network: Network, last: int | None = None, *, withdrawn: bool = False) -> list[Receipt]:
    with open_store(network) as store, store.reading() as tx:
        return receipts(tx, "w.id IS NOT NULL" if withdrawn else "TRUE", last)


def withdraw(
    network: Network, named: str, reason: str, author: str | None, *, undo: bool = False, all_versions: bool = False
) -> Withdrawal:
    """Take back a delivery by its number, or a file as it now stands by its path."""
    overrides.check_reason(reason)
    with open_store(network) as store, store.lock("ingestion", wait_seconds=PATIENCE_SECONDS), store.writing() as tx:
        versions = _versions(tx, network, named)
        if not (open_to_it := [version for version in versions if bool(version.withdrawn_at) == undo]):
            raise InputError(f"{named} is {'not withdrawn' if undo else 'withdrawn already'}. Nothing has changed.")
        if undo:
            latest = max(open_to_it, key=lambda version: (version.withdrawn_at, -version.id))
            together = "source = :source AND w.created_at = :withdrawn_at AND w.reason = :withdrawn_reason"
            chosen = receipts(
                tx, f"{together} AND (name = :name OR fingerprint = :fingerprint)", None, **latest._asdict()
            )
            chosen = chosen if latest.is_file else open_to_it
        else:
            chosen = open_to_it if all_versions else withdrawals.as_it_stands(tx, open_to_it)
        act = withdrawals.undo if undo else withdrawals.withdraw
        values = act(tx, store, chosen, reason, author or getpass.getuser())
        return Withdrawal(chosen, values, [] if undo else [each for each in open_to_it if each not in chosen])


def _versions(tx: Transaction, network: Network, named: str) -> list[Receipt]:
    """A path counts from here, or from a drop folder. The file need no longer exist."""
    found = []
    for source, settings in network.named_sources.items():
        if isinstance(settings, FileSettings):
            folder = FolderSource(settings, network.base)
            for name in {folder.name_of(Path(named)), folder.name_of(network.base / named)} - {None}:
                found += receipts(tx, "source = :source AND name = :name", source=source, name=name)
    if not found and named.isdecimal() and len(named) < 10:
        found = receipts(tx, "d.id = :id", id=int(named))
    found = found or receipts(tx, "name = :name", name=named)
    if not found:
        names = tx.execute("SELECT DISTINCT name FROM deliveries WHERE network_id = :network").scalars().all()
        near = near_match(Path(named).name, names)
        guess = f"Did you mean {quote(near)}? " if near else ""
        raise InputError(f"Nothing was delivered as {quote(named)}. {guess}`mcweather deliveries` lists what was.")
    if len({(each.source, each.name) for each in found}) > 1 or (len(found) > 1 and not found[0].is_file):
        numbers = format_list([f"{each.id} (from {each.source})" for each in reversed(found)], 5, quoted=False)
        raise InputError(f"{quote(named)} names several deliveries. Give a file's whole path, or a number: {numbers}.")
    return found
