"""Who has the network. There is one night and one backfill at most, and the backfill gives way between its steps."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from mcweather.errors import BusyError
from mcweather.store import runs, work
from mcweather.store.network import NetworkStore

# Long enough for those who try a run's lock only to see whether it is alive.
_LOCK_SECONDS = 1
# A turn is short, but for a backfill's first, in which it ingests.
_TURN_SECONDS = 3600
_LOCKS = {"night": "run", "backfill": "backfill"}
POLL_SECONDS = 1


class NightsTurn(BusyError):
    """A backfill's task must give up its slot, which the night's tasks may need, and come back later."""


def alone(store: NetworkStore, kind: str) -> AbstractContextManager[None]:
    """Held by a run in a single process for as long as it lives, and by any other while it begins."""
    return store.lock(_LOCKS[kind], wait_seconds=_LOCK_SECONDS)


def turn(store: NetworkStore) -> AbstractContextManager[None]:
    """Held to plan or publish, and by a backfill to check or store a period."""
    return store.lock("step of a run", wait_seconds=_TURN_SECONDS)


@contextmanager
def backfills_turn(store: NetworkStore, run: runs.Run, waiting: Callable[[], None]) -> Iterator[None]:
    """Once no night is running, or waiting for its turn."""
    while True:
        with turn(store):
            with runs.writing_as(store, run.id) as tx:
                nights = [other for other in runs.current(tx) if other.kind == "night"]
            if not (any(night.is_leased for night in nights) or _is_held(store, "night")):
                yield
                return
        if run.owner:
            raise NightsTurn(f'A night has its turn at network "{store.name}".')
        waiting()
        time.sleep(POLL_SECONDS)


def make_way(store: NetworkStore, kind: str, owner: str | None, *, take_over: bool = False) -> int | None:
    """Refuse a new run that would take over from a live one. Returns the backfill that a night can run beside.

    The caller is `alone` and has the `turn`.
    """
    with store.reading() as tx:
        others = [other for other in runs.current(tx) if other.state == "running"]
    if kind == "backfill":
        with alone(store, "night"):
            pass
    beside = None
    for other in others:
        leased = other.is_leased and other.owner != owner and not take_over
        if (kind, other.kind) == ("night", "backfill"):
            beside = other.id if leased or (not other.owner and _is_held(store, "backfill")) else None
        elif leased:
            raise BusyError(
                f'Network "{store.name}" is held by run {other.id} of {other.owner}, last heard at {other.alive_at} '
                "UTC. Wait for it, or, if it is dead, use `mcweather run --take-over`."
            )
    return beside


def mishaps(store: NetworkStore) -> Iterator[str]:
    """The runs that have died or failed, until one that took over from them has ended."""
    with store.reading() as tx:
        current = runs.current(tx)
    for run in current:
        if run.state == "running" and _has_died(store, run):
            yield f"Run {run.id} died. The next run completes its work."
        elif run.state == "failed":
            yield f"Run {run.id} failed. {run.error}"
        elif run.state == "running":
            with store.reading() as tx:
                earlier = runs.taken_over_by(tx, run.id)
            if earlier and earlier.state != "succeeded":
                yield f"Run {earlier.id} failed. {earlier.error}"


def backfill_notes(store: NetworkStore) -> list[str]:
    with store.reading() as tx:
        return [
            f"Run {run.id}, a backfill of {run.request}, has {len(left):,} of its periods left to store."
            for run in runs.current(tx)
            if run.kind == "backfill" and (left := work.planned(tx, run.id, *work.LEFT))
        ]


def _has_died(store: NetworkStore, run: runs.Run) -> bool:
    if run.owner:
        return not run.is_leased
    try:
        with store.lock(_LOCKS[run.kind]), store.reading() as tx:
            return runs.read_run(tx, run.id).state == "running"  # it may have finished just now
    except BusyError:
        return False


def _is_held(store: NetworkStore, kind: str) -> bool:
    try:
        with alone(store, kind):
            return False
    except BusyError:
        return True
