"""Shortcuts for a process that runs one command and ends. They would be out of place in a caller's own process."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec

# The context's object when the process is the command's own.
OWN_PROCESS = "own process"
ARRAY_LIBRARIES = ("dask", "pint")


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
    """Call it before xarray is imported, and not for a command that runs a user's own source, which may use them."""
    # The package as an empty shell: its own start loads all of its modules, and we need only the sun's position.
    if spec := find_spec("pvlib"):
        sys.modules.setdefault("pvlib", module_from_spec(spec))

    # For its first array, xarray loads each of these that is installed, and it remembers which it found.
    hidden = {name: None for name in ARRAY_LIBRARIES if name not in sys.modules}
    sys.modules.update(hidden)  # type: ignore[arg-type]
    import xarray as xr

    xr.DataArray([0]).to_numpy()
    for name in hidden:
        del sys.modules[name]
