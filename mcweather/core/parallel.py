"""Spread numerical work over the cores."""

import os
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

# Each busy thread holds one window's matrices, so this bounds the memory.
MOST_THREADS = 16
# How many periods a backfill checks ahead of storing them. It bounds its work folder, and the workers that it can use.
MOST_PERIODS = 8

_thread = threading.local()


def cores() -> int:
    """The threads that the caller may use: this process's cores, or its share of them inside `in_parallel`."""
    if share := getattr(_thread, "share", None):
        return share()
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MOST_THREADS)


def in_parallel[Item, Outcome](work: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """`map` on threads, in order. Nested calls share the cores instead of multiplying them.

    The last items take over the cores of those that have ended.
    """
    allowed, ended = cores(), list[None]()
    threads = min(allowed, len(items))
    if threads <= 1:
        yield from map(work, items)
        return

    def counted(item: Item) -> Outcome:
        _thread.share = lambda: allowed // min(threads, len(items) - len(ended))
        try:
            return work(item)
        finally:
            ended.append(None)

    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(counted, items)


def ahead[Item](items: Iterator[Item]) -> Generator[Item]:
    """The same items, none of them None. Each is made on another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
