"""The way in to the autoencoder, which imports torch only once there is something to train.

A table is a matrix of `cells`, NaN where missing, with `levels`: each column's number of categories, or 0 for a
continuous one. A categorical cell holds its category's position.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.errors import MissingExtraError, SolverError
from mcweather.methods.autoencoder.options import Options

_TRAINING = Lock()


def complete(
    cells: Floats, levels: Ints, options: Options, *, columns: Mask | None = None, groups: Ints | None = None
) -> Floats:
    """`cells` with the missing ones of `columns` (default: all) filled, where their column has any observation.

    Rows that share one of `groups` resemble each other, and are held out together when choosing where to stop.
    """
    missing = np.isnan(cells)
    lowest = np.fmin.reduce(cells, initial=np.inf)
    highest = np.fmax.reduce(cells, initial=-np.inf)
    asked = missing & (True if columns is None else columns)
    filled = np.where(asked & (lowest == highest), lowest, cells)
    varied = lowest < highest
    asked &= varied
    if asked.any():
        groups = np.arange(len(cells)) if groups is None else groups
        found = _reconstruct(cells[:, varied], levels[varied], asked[:, varied], groups, options)
        if not np.isfinite(found).all():
            raise SolverError("The autoencoder's training diverged. Give it a lower learning_rate.")
        filled[asked] = found
    return filled


def _reconstruct(cells: Floats, levels: Ints, asked: Mask, groups: Ints, options: Options) -> Floats:
    with _torch_alone():
        from mcweather.methods.autoencoder import denoising, published

        if options.published:
            return published.reconstruct(cells, levels, asked, options)
        return denoising.reconstruct(cells, levels, asked, groups, options)


@contextmanager
def _torch_alone() -> Iterator[None]:
    """Train on one thread, so that the result does not depend on the cores, and give the caller's count back."""
    try:
        import torch
    except ImportError as error:
        raise MissingExtraError(
            "The autoencoder needs torch, which is not installed. "
            'In a clone of mcweather, run: pip install ".[autoencoder]"'
        ) from error
    with _TRAINING, torch.inference_mode(False), torch.enable_grad():
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
