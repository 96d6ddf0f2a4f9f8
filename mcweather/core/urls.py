"""Database URLs. No message quotes one, as it can hold a password."""

import os
import re
from typing import TYPE_CHECKING

from mcweather.errors import ConfigError, McweatherError

if TYPE_CHECKING:
    import sqlalchemy as sa

CONNECT_SECONDS = 30


def from_environment(variable: str) -> str:
    if not variable.isidentifier():
        raise ConfigError("Give the name of an environment variable, not the URL itself.")
    if not (text := os.environ.get(variable, "").strip()):
        raise ConfigError(f"The environment variable {variable} is not set. Put the database's URL in it.")
    return text


def parse_url(text: str, place: str) -> sa.URL:
    import sqlalchemy as sa  # the config imports this module, and loads at once

    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        url = None
    # After a bare "@" in a password, its end would be taken for the host, and shown in the driver's errors.
    if url is None or (url.get_backend_name() != "sqlite" and text.count("@") > 1):
        raise ConfigError(
            f"{place} holds no usable URL. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, with %40 for an @ in the "
            "user or the password, or sqlite:///PATH."
        )
    if url.drivername not in ("postgres", "postgresql", "postgresql+psycopg2"):
        return url
    return url.set(drivername="postgresql+psycopg2", query={"connect_timeout": str(CONNECT_SECONDS), **url.query})


def without_secrets(error: Exception) -> str:
    """A failure as it is stored and shown. Foreign code may quote a URL."""
    message = str(error) if isinstance(error, McweatherError) else f"{type(error).__name__}: {error}"
    message = re.sub(r"(://[^/\s:]*:)\S+@", r"\1***@", message)
    return message.replace("\0", "").encode(errors="replace").decode()
