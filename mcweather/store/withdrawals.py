"""Take deliveries back, or undo that. Their readings stay in the history."""

from collections.abc import Sequence
from itertools import pairwise

from mcweather.core.times import DAY, TICK, Period, now
from mcweather.store.bulk import id_list
from mcweather.store.claims import WITHDRAWN, ClaimBook, beside
from mcweather.store.database import Transaction
from mcweather.store.deliveries import Receipt, receipts, sensors_of
from mcweather.store.network import NetworkStore

# Database format 1 recorded where a file's new rows lay, and not where its repeats did.
_LONGEST_FILE = 31 * DAY


def as_it_stands(tx: Transaction, versions: Sequence[Receipt]) -> list[Receipt]:
    """Of a file's versions in force, those that make up its present content; and its copies under other names.

    That is the latest, and those that it grew from. A version that mostly rewrote the one before is the first.
    """
    chosen = [versions[-1]]
    for later, earlier in pairwise(reversed(versions)):
        rewrote = 2 * later.replaced >= later.stored > 0 and not later.in_place_of
        follows_on = earlier.overlaps(versions[-1]) or earlier.period is None or later.period is None
        if rewrote or not follows_on:
            break
        chosen.append(earlier)
    copies = f"source = :source AND name <> :name AND fingerprint = :fingerprint AND NOT {WITHDRAWN}"
    return [*chosen[::-1], *receipts(tx, copies, None, **chosen[0]._asdict())]


def withdraw(tx: Transaction, store: NetworkStore, deliveries: Sequence[Receipt], reason: str, author: str) -> int:
    """Returns how many readings have gone, or given way to earlier ones."""
    book = ClaimBook(tx, store, now())
    for delivery in deliveries:
        tx.add("withdrawals", delivery_id=delivery.id, reason=reason, author=author, created_at=book.now)
    # A later version of the file, or a later file that was abridged, may have repeated it without a record of that.
    repeats = "abridged AND last_time >= :start_time AND (start_time <= :end_time OR last_time <= :reach)"
    for delivery in (delivery for delivery in deliveries if delivery.end_time):
        tx.execute(
            f"UPDATE deliveries AS d SET read_again = TRUE WHERE network_id = :network AND id > :id AND is_file "
            f"AND (source = :source AND name = :name OR {repeats}) AND NOT {WITHDRAWN}",
            reach=(delivery.end_time or book.now) + _LONGEST_FILE,
            **delivery._asdict(),
        )
    return _settle(book, deliveries)


def undo(tx: Transaction, store: NetworkStore, deliveries: Sequence[Receipt], reason: str, author: str) -> int:
    book = ClaimBook(tx, store, now())
    tx.execute(
        "UPDATE withdrawals SET revoked_at = :now, revoked_by = :author, revoked_reason = :reason "
        f"WHERE revoked_at IS NULL AND delivery_id IN ({id_list([delivery.id for delivery in deliveries])})",
        now=book.now,
        author=author,
        reason=reason,
    )
    return _settle(book, deliveries)


def _settle(book: ClaimBook, deliveries: Sequence[Receipt]) -> int:
    ids, tx, changed = [delivery.id for delivery in deliveries], book.tx, 0
    # What a version dropped lies where the file's earlier ones did.
    names = {(delivery.source, delivery.name) for delivery in deliveries if delivery.replaced and delivery.is_file}
    related = [*deliveries]
    for source, name in names:
        related += receipts(tx, "source = :source AND name = :name", source=source, name=name)
    if periods := [delivery.period for delivery in related if delivery.period]:
        period = Period(min(periods).start - TICK, max(each.end for each in periods))
        for batch in book.batches(book.ranges(ids, sensors_of(tx, related), period)):
            held = book.read(*batch)
            concerned = held[held["delivery_id"].isin(ids) | held["dropped_by"].isin(ids)]
            changed += book.settle(held, held[beside(held, concerned)["label"].notna()])
    book.close()
    return changed
