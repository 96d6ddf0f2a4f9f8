"""Shortcuts for a process that runs one command and ends. They would be out of place in a caller's own process."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# The context's object when the process is the command's own.
OWN_PROCESS = "own process"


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


def skip_unused_libraries() -> None:
    """Not for a command that runs a user's own source, which may use them."""
    if sys.modules.keys() & {"xarray", "dask", "pint"}:  # a program of the user's has called `main`
        return
    # For its first array, xarray loads these if they are installed, and it remembers which it found.
    sys.modules["dask"] = sys.modules["pint"] = None  # type: ignore[assignment]
    import xarray as xr

    xr.DataArray([0]).to_numpy()
    del sys.modules["pint"]  # units may need it
