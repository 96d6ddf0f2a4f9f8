"""The autoencoder for any pandas table."""

import warnings
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_integer_dtype

from mcweather.core.arrays import Floats
from mcweather.errors import InputError
from mcweather.methods.autoencoder.completion import complete
from mcweather.methods.autoencoder.options import Options
from mcweather.methods.base import load_method

MAX_CELLS = 50_000_000
MAX_UNITS = 2_000
# Rarer labels are kept where observed, and are never an estimate.
MAX_CATEGORIES = 100
# A column of at least this many labels, nearly all different, holds names or ids.
IDS_FROM, IDS_DISTINCT = 10, 0.9
NUMBERS = ("floating", "integer", "mixed-integer-float")


@dataclass(frozen=True)
class Column:
    """A column as the autoencoder reads it, and the way back from its estimates to the column's own values."""

    cells: Floats
    levels: int
    restore: Callable[[Floats], Any]


def impute_table(
    frame: pd.DataFrame, *, categorical: Collection[Hashable] = (), preset: str = "default", **options: Any
) -> pd.DataFrame:
    """Estimate the missing cells of a table of numbers, dates and categories. Needs torch.

    Numbers, dates and durations are continuous, and their estimates stay within the observed range. Text, booleans,
    categoricals and columns of 0 and 1 take one of their 100 commonest values.

    Integers stay whole, dates keep their column's step, and a constant column takes its constant. Infinities are kept,
    and not learned from. A complete date column gives the time of day and of year to the others. A long table is
    learned from a sample of its rows. The caller's random state and thread count are left as they were.

    Parameters
    ----------
    frame : pandas.DataFrame
        At most 50 million cells, and 2,000 wide with each category counted as a column.
    categorical : collection of column names
        Further columns to treat as categories, such as numeric codes.
    preset : {"default", "paper"}
        "paper" is the autoencoder as published.
    **options
        The autoencoder's, such as `seed` and `steps`.

    Returns
    -------
    pandas.DataFrame
        A copy with the same columns, index, dtypes and observed cells.

    Raises
    ------
    InputError
        If `frame` is no DataFrame, is too large, or lacks a column named in `categorical`.
    ConfigError
        If the preset or an option is unknown or out of range.
    MissingExtraError
        If there is something to learn and torch is not installed.

    Warns
    -----
    UserWarning
        If a column with gaps is empty, or holds ids or free text. It is returned as it is.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"depth": [0.0, 0.5, 20.0, 25.0] * 10, "ground": ["dry", "dry", "snow", "snow"] * 10})
    >>> table.loc[[0, 3], "ground"] = None
    >>> impute_table(table, steps=100).loc[[0, 3], "ground"].tolist()
    ['dry', 'snow']
    """
    _, chosen = load_method("autoencoder", {"preset": preset, **options})
    categorical = [categorical] if isinstance(categorical, str) else list(categorical)
    _check(frame, categorical)
    result = frame.reset_index(drop=True)
    series = [column for _, column in result.items()]
    read = {at: _read(column, column.name in categorical) for at, column in enumerate(series)}
    usable = {at: column for at, column in read.items() if column is not None}
    if left := [column.name for at, column in enumerate(series) if at not in usable and column.hasnans]:
        warnings.warn(f"Left unfilled, being empty or holding ids or free text: {left}.", stacklevel=2)
    if gappy := [at for at in usable if series[at].hasnans]:
        seasons = [cycle for column in series for cycle in _cycles(column)]
        filled = _complete(list(usable.values()), seasons, np.isin(list(usable), gappy), cast(Options, chosen))
        for at, estimates in zip(gappy, filled.T, strict=True):
            result.isetitem(at, _written(series[at], usable[at], estimates))
    return result.set_axis(frame.index)


def _check(frame: pd.DataFrame, categorical: Collection[Hashable]) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"impute_table takes a pandas DataFrame, not {type(frame).__name__}. Convert it first.")
    if unknown := [name for name in categorical if name not in frame.columns]:
        raise InputError(f"`categorical` names {unknown}, but the table's columns are {list(frame.columns)}.")
    if frame.size > MAX_CELLS:
        raise InputError(f"The table has {frame.size:,} cells, and the limit is {MAX_CELLS:,}. Impute it in parts.")
    _check_width(frame.shape[1])


def _check_width(units: int) -> None:
    if units > MAX_UNITS:
        raise InputError(
            f"The table is {units:,} wide, counting each number column and each category as one, "
            f"and the limit is {MAX_UNITS:,}. Leave out some columns."
        )


def _complete(columns: list[Column], extra: list[Floats], gappy: np.ndarray, options: Options) -> Floats:
    """The `gappy` columns, filled."""
    _check_width(sum(max(column.levels, 1) for column in columns))
    cells = np.column_stack([column.cells for column in columns] + extra)
    levels = np.array([column.levels for column in columns] + [0] * len(extra))
    wanted = np.pad(gappy, (0, len(extra)))
    return complete(cells, levels, options, columns=wanted)[:, wanted]


def _written(series: pd.Series, column: Column, estimates: Floats) -> pd.Series:
    missing = np.flatnonzero(series.isna())
    new = pd.Series(column.restore(estimates[missing]), dtype=series.dtype).set_axis(missing)
    return pd.concat([series.dropna(), new]).sort_index()


def _read(series: pd.Series, categorical: bool) -> Column | None:
    observed = series.dropna()
    if observed.empty:
        return None
    if categorical:
        return _labels(series, declared=True)
    if series.dtype.kind in "mM":
        return _times(series)
    if infer_dtype(observed) in NUMBERS and not observed.isin([0, 1]).all():
        return _numbers(series)
    return _labels(series, declared=isinstance(series.dtype, pd.CategoricalDtype))


def _numbers(series: pd.Series) -> Column | None:
    values = series.to_numpy(float, na_value=np.nan)
    finite = np.isfinite(values)
    if not finite.any():
        return None
    lowest, highest = values[finite].min(), values[finite].max()
    size = max(-lowest, highest) or 1  # squares of the scaled values cannot overflow

    def restore(estimates: Floats) -> Any:
        estimates = np.clip(np.clip(estimates, -1, 1) * size, lowest, highest)
        if is_integer_dtype(series) or infer_dtype(series.dropna()) == "integer":
            # As Python's integers: a float cannot hold the largest ones.
            least, most = int(series.dropna().min()), int(series.dropna().max())
            return [min(max(round(estimate), least), most) for estimate in estimates.tolist()]
        return estimates

    return Column(np.where(finite, values, np.nan) / size, 0, restore)


def _times(series: pd.Series) -> Column:
    """Counted in the coarsest step that fits them all, so that a column of dates is filled with dates."""
    times = _as_index(series)
    zone = getattr(times, "tz", None)
    # Local midnights are not evenly spaced in UTC.
    local_dates = zone is not None and times.dropna().is_normalized
    clock = times.tz_localize(None) if local_dates else times
    ticks = clock.dropna().asi8
    step = int(np.gcd.reduce(ticks - ticks[0])) or 1
    steps = np.where(clock.isna(), np.nan, clock.asi8 // step - ticks.min() // step)

    def restore(estimates: Floats) -> Any:
        counts = np.clip(estimates, 0, np.nanmax(steps)).round().astype(int)
        found = pd.TimedeltaIndex(counts * np.timedelta64(step, clock.unit)) + clock.min()
        return found.tz_localize(zone, ambiguous=False, nonexistent="shift_forward") if local_dates else found

    return Column(steps, 0, restore)


def _as_index(series: pd.Series) -> Any:
    """One type for times, whether numpy or Arrow holds them."""
    return (pd.DatetimeIndex if series.dtype.kind == "M" else pd.TimedeltaIndex)(series)


def _labels(series: pd.Series, *, declared: bool) -> Column | None:
    try:
        codes, _ = pd.factorize(series)
    except TypeError:  # lists and the like
        return None
    present, first, counts = np.unique(codes, return_index=True, return_counts=True)
    first, counts = first[present >= 0], counts[present >= 0]
    if not declared and len(counts) >= max(IDS_FROM, IDS_DISTINCT * counts.sum()):
        return None
    commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    cells = pd.Index(commonest).get_indexer(codes)
    examples = series.iloc[first[commonest]]
    return Column(np.where(cells < 0, np.nan, cells), len(commonest), lambda found: examples.iloc[found.astype(int)])


def _cycles(series: pd.Series) -> list[Floats]:
    """The time of day and of year of a complete column of dates."""
    if series.dtype.kind != "M" or series.hasnans:
        return []
    times = _as_index(series)
    shares = ((times.hour + times.minute / 60) / 24, times.day_of_year / 365.25)
    return [wave(2 * np.pi * share.to_numpy(float)) for share in shares for wave in (np.sin, np.cos)]
