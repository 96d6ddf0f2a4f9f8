"""Keep text from being run as a formula in a spreadsheet, in a way that can be undone."""

import re

_FORMULA = r"(?='*[=+\-@\t\r])"


def inert(text: str) -> str:
    """`=A1` becomes `'=A1`. So that no two texts merge, `'=A1` gains an apostrophe too."""
    return re.sub(f"^{_FORMULA}", "'", text)


def restore(text: str) -> str:
    """Undo `inert`."""
    return re.sub(f"^'{_FORMULA}", "", text)
