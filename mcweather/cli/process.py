"""A shortcut for a process that runs one command and ends. It would be out of place in a caller's own process."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def imports_frozen() -> Iterator[None]:
    """What an import makes is there to stay, so the collector need not search it: neither as it grows, nor at exit."""
    modules = 0

    def freeze(*_: object) -> None:
        nonlocal modules
        if modules != (modules := len(sys.modules)):
            gc.freeze()

    gc.callbacks.append(freeze)
    try:
        yield
    finally:
        gc.freeze()
