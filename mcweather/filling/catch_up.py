"""Spread a total that a gauge reported after an outage over that outage, keeping its sum."""

from collections.abc import Iterator

import numpy as np

from mcweather.filling.draft import Draft
from mcweather.filling.network import Series
from mcweather.flags import REJECTING, Check, Method


def outages(series: Series) -> Iterator[tuple[slice, int]]:
    """The rows that each catch-up total covers, itself last, and its column."""
    # The range check is for one step's amount, which a long outage's total may well exceed.
    bits = REJECTING & ~int(Check.RANGE) | int(Check.REINSTATED)
    for row, column in np.argwhere((series.qc & bits == Check.ACCUMULATED) & (series.raw >= 0)):
        reported = np.flatnonzero(np.isfinite(series.raw[:row, column]))
        yield slice(reported[-1] + 1 if len(reported) else 0, row + 1), column


def widened(rows: slice, series: Series) -> slice:
    """`rows`, and the whole of every outage that reaches into them."""
    spans = [rows, *(span for span, _ in outages(series) if span.start < rows.stop and span.stop > rows.start)]
    return slice(min(span.start for span in spans), max(span.stop for span in spans))


def spread_totals(series: Series, draft: Draft, rows: slice) -> None:
    """Share each total out as the estimates fall, or evenly where they show no rain."""
    for span, column in outages(series):
        if rows.start <= span.start and span.stop <= rows.stop:
            at = slice(span.start - rows.start, span.stop - rows.start), column
            total, pattern = series.raw[span.stop - 1, column], np.nan_to_num(draft.values[at])
            share = pattern / pattern.sum() if pattern.any() else np.full(len(pattern), 1 / len(pattern))
            draft.values[at], draft.method[at] = total * share, Method.CATCH_UP
            # As if the total fell in one step, which is that step with the chance `share`.
            anywhere = total * np.sqrt(share * (1 - share))
            draft.standard_error[at] = np.fmin(draft.standard_error[at], anywhere) if pattern.any() else anywhere
