"""A caller's pandas columns as ids, times and numbers."""

from typing import Any

import numpy as np
import pandas as pd

from mcweather.core.arrays import Floats, Ints
from mcweather.core.messages import quote
from mcweather.errors import InputError

# Numbers that mean "no value", in any unit.
SENTINELS = (-999, -9999, -99999, -999.9, -9999.9, -999.99, -9999.99)


def as_text(cell: Any) -> str:
    """A whole number has no ".0", and what is absent is empty."""
    if isinstance(cell, float | np.floating):
        return "" if cell != cell else str(int(cell)) if float(cell).is_integer() else str(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return "" if cell is None else str(cell)


def text_ids(labels: pd.Series) -> tuple[Ints, np.ndarray]:
    """Each row's position among the sorted ids, and those ids as text."""
    codes, found = pd.factorize(labels)
    if (codes < 0).any():
        raise InputError(
            'Some rows have no station id. If an id is "NA", read the file with keep_default_na=False and dtype=str.'
        )
    ids, positions = np.unique(np.array([as_text(label) for label in found], dtype=str), return_inverse=True)
    return positions[codes], ids


def as_times(times: pd.Series | pd.Index) -> np.ndarray:
    """In UTC, without a zone."""
    if times.dtype.kind in "iufb" and times.notna().any():
        raise InputError("The times are plain numbers. Convert them with pandas.to_datetime.")
    try:
        index = pd.DatetimeIndex(
            times if times.dtype.kind == "M" else pd.to_datetime(times, utc=True, format="ISO8601")
        )
    except (ValueError, TypeError) as error:
        cause = str(error).split(". You might")[0]
        raise InputError(f"The times must be datetimes or ISO 8601 text: {cause}. Use pandas.to_datetime.") from None
    return (index.tz_convert(None) if index.tz else index).to_numpy()


def as_numbers(column: pd.Series, name: str, categories: tuple[str, ...] = ()) -> Floats:
    """A label becomes its position among the `categories`. Single precision stays so."""
    if not pd.api.types.is_numeric_dtype(column):
        positions = {label: position for position, label in enumerate(categories)}
        numbers = pd.to_numeric(column.astype(object).map(lambda cell: positions.get(cell, cell)), errors="coerce")
        if len(wrong := column[numbers.isna() & column.notna()]):
            raise InputError(f"{name} holds {quote(wrong.iloc[0])}, which is not a number. Make missing values NaN.")
        column = numbers
    values = column.to_numpy() if column.dtype in (np.float32, float) else column.to_numpy(float, na_value=np.nan)
    if not (values <= max(SENTINELS)).any():
        return values
    return np.where(np.isin(values, np.array(SENTINELS, values.dtype)), np.nan, values)
