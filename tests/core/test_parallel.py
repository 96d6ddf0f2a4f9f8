import os
import time
from threading import Barrier

from mcweather.core.parallel import cores, in_parallel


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
