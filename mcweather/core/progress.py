"""How long work tells of its progress."""

from collections.abc import Callable

# Told what is being done, and what share of the whole is done.
Progress = Callable[[str, float], None]


def quiet(label: str, share: float) -> None:
    """The progress that nobody watches."""


def within(progress: Progress | None, start: float = 0, end: float = 1, label: str = "") -> Progress:
    """For a part of the work, which runs from the share `start` to `end`, and may have a `label` of its own."""
    return lambda own, share: (progress or quiet)(label or own, start + share * (end - start))
