"""The error for mistakes that a user can put right."""

import difflib
from collections.abc import Iterable


class OctojaxError(Exception):
    """Names the cause and the remedy. The command line prints it without a traceback."""


class CorruptRecordError(OctojaxError):
    """Stored data that is damaged. A user may choose to train without it."""

    def __str__(self) -> str:
        return f"{super().__str__()} To go on without corrupt records, pass --skip-corrupt."


def suggest(name: str, valid: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest valid name, or when none is near `otherwise` or all of them."""
    names = sorted(valid)
    if near := difflib.get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{near[0]}'?"
    return otherwise or (f"Choose from: {', '.join(names)}." if names else "There are none to choose from.")
