"""Making a delivery of raw tables."""

from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from mcweather.quality.slots import Grid
from mcweather.quality.steps import SECOND, checked_step
from mcweather.sources.base import Delivery, Request
from mcweather.sources.layout import Vocabulary
from mcweather.sources.reader import Reader
from mcweather.sources.settings import Declarations
from mcweather.sources.spool import Spool
from mcweather.sources.table import Table, frame_table


def delivery_of(
    name: str,
    add: Callable[[Reader], None],
    request: Request,
    declared: Declarations,
    fingerprint: str | None = None,
    stamp: str | None = None,
) -> Delivery:
    """`add` gives a reader the tables, when the delivery is read."""

    def read() -> Iterator[pd.DataFrame]:
        with Spool() as spool:
            reader = Reader(Vocabulary(declared, request.variables, request.stations), spool)
            add(reader)
            yield from reader.observations(Grid(checked_step(request.step.total_seconds() * SECOND)), request.edges)
            delivery.notes[:], delivery.edges[:] = reader.notes(), reader.edges

    delivery = Delivery(name, read, fingerprint, stamp=stamp)
    return delivery


def table_delivery(
    name: str,
    frames: Callable[[], Iterable[pd.DataFrame]],
    request: Request,
    declared: Declarations | None = None,
    *,
    fingerprint: str | None = None,
) -> Delivery:
    """A delivery of pandas tables in any layout, which are read as a file would be: names, zones, units and step."""

    def tables() -> Iterator[Table]:
        row = 1
        for frame in frames():
            if len(frame):
                yield frame_table(frame, name, row)
            row += len(frame)

    return delivery_of(
        name, lambda reader: reader.add(tables(), as_one=True), request, declared or Declarations(), fingerprint
    )
