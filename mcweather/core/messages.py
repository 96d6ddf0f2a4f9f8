"""Users' own text in messages."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from mcweather.errors import InputError


def printable(text: object) -> str:
    """Harmless to a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def quote(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return f'"{printable(text[:60])}{"…" if text[60:] else ""}"'


def format_list(names: Sequence[str], most: int = 12, *, quoted: bool = True) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quote if quoted else printable, names[:most])) + more


def near_match(name: str, known: Collection[str], cutoff: float = 0.75) -> str | None:
    """First one that differs only in case, punctuation or leading zeros, as station ids often do."""

    def bare(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold())).lstrip("0")

    alike = [other for other in known if bare(other) == bare(name)]
    return next(iter(alike or get_close_matches(name, known, 1, cutoff)), None)


def way_out(name: str, known: Collection[str]) -> str:
    """What to write in place of an unknown name."""
    if near := near_match(name, known, 0.6):
        return f"Did you mean {quote(near)}?"
    return f"Choose from {format_list(list(known), 30, quoted=False)}." if known else "There are none."


def chosen(asked: str | Sequence[str] | None, known: Sequence[str], lacks: str) -> list[str]:
    """The names that were `asked` for, by default all. `lacks` opens the refusal: "The data has no variable"."""
    names = [asked] if isinstance(asked, str) else list(known if asked is None else asked)
    for name in names:
        if name not in known:
            raise InputError(f"{lacks} {quote(name)}. {way_out(name, known)}")
    return list(dict.fromkeys(names))
