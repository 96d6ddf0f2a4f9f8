import os
import time
from contextlib import closing
from threading import Barrier, Event

import pytest

from mcweather.core.parallel import ahead, cores, in_parallel


def test_items_share_the_cores_and_the_last_takes_them_all(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    together = Barrier(3)

    def work(item):
        first = cores()
        together.wait(60)
        deadline = time.monotonic() + 60
        while item == "last" and cores() < 6 and time.monotonic() < deadline:
            time.sleep(0.01)
        return first, cores()

    shares = list(in_parallel(work, ["one", "last", "other"]))
    assert ([first for first, _ in shares], shares[1][1], cores()) == ([2, 2, 2], 6, 6)


def test_the_next_item_is_made_ahead_and_no_further():
    made, second = [], Event()

    def items():
        for number in range(5):
            if number == 1:
                second.set()
            made.append(number)
            yield number

    with closing(ahead(items())) as found:
        assert next(found) == 0
        assert second.wait(60)
    assert made == [0, 1]


def test_an_error_ahead_comes_after_the_items_before_it():
    found = ahead(1 // number for number in (1, 2, 0, 1))
    assert [next(found), next(found)] == [1, 0]
    with pytest.raises(ZeroDivisionError):
        next(found)
