"""Progress and tables in the terminal. Text from data is never read as markup or as an escape sequence."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from mcweather.core.messages import printable
from mcweather.core.progress import Pace

log = logging.getLogger(__name__)
MOST_LINES = 20
LINE_SECONDS = 20


def plain(text: object, style: str = "") -> Text:
    return Text("\n".join(map(printable, str(text).split("\n"))), style)


def say(text: str, style: str = "") -> None:
    Console().print(plain(text, style), soft_wrap=True)


def show_lines(label: str, lines: Sequence[str], style: str = "") -> None:
    for line in lines[:MOST_LINES]:
        say(f"{label} {line}", style)
    if len(lines) > MOST_LINES:
        say(f"{label} ... and {len(lines) - MOST_LINES} more.", style)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: bool = False) -> None:
    """With `numbers`, all columns but the first are aligned to the right."""
    columns = (Column(h, justify="right" if numbers and n else "left", overflow="fold") for n, h in enumerate(headings))
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(plain, row))
    Console().print(table)


def show_counts(counts: Mapping[str, Mapping[str, int]]) -> None:
    """For each variable, how many values have each status."""
    rows = [[name, *(f"{count:,}" for count in row.values()), _complete(row)] for name, row in counts.items()]
    if rows:
        show_table(["variable", *next(iter(counts.values())), "complete"], rows, numbers=True)


def _complete(counts: Mapping[str, int]) -> str:
    """Rounded down, so that 100% means that nothing is missing."""
    total = max(sum(counts.values()), 1)
    return f"{1000 * (total - counts['missing']) // total / 10:.1f}%"


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yields a function of a label and the share done.

    Outside a terminal, a new label is a line on stderr if it starts a new kind of work, or the last line is old.
    """
    console, pace = Console(stderr=True), Pace()
    texts = (TextColumn(text, markup=False) for text in ("{task.fields[left]}", "{task.description}"))
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), *texts
    printed: dict[str, float] = {}  # when each kind of work last had a line
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1, left="")

        def advance(label: str, share: float) -> None:
            label = plain(label).plain
            if label != bar.tasks[task].description:
                kind, line = label.partition(" ")[0], pace.line(label, share)
                log.info("%s", line)
                is_news = kind not in printed or time.monotonic() - max(printed.values()) >= LINE_SECONDS
                if is_news and not (console.is_terminal or log.isEnabledFor(logging.INFO)):
                    console.print(Text(line), soft_wrap=True)
                    printed[kind] = time.monotonic()
            bar.update(task, description=label, completed=share, left=pace.time_left(share))

        yield advance
