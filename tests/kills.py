"""Kill a process just after a call."""

import multiprocessing
import os
import pkgutil
import signal

from mcweather.store.runs import close_run


def run_until_killed(work, place):
    def doomed():
        owner, _, name = place.replace(":", ".").rpartition(".")
        owner = pkgutil.resolve_name(owner)
        real = getattr(owner, name)

        def fatal(*arguments, **options):
            real(*arguments, **options)
            if real is not close_run or arguments[2] != "interrupted":
                os.kill(os.getpid(), signal.SIGKILL)

        setattr(owner, name, fatal)
        work()

    process = multiprocessing.get_context("fork").Process(target=doomed)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL, place
