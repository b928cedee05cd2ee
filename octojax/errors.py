"""The error for mistakes that a user can put right."""

import difflib
from collections.abc import Iterable


class OctojaxError(Exception):
    """Names the cause and the remedy. The command line prints it without a traceback."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or all of them when none is near."""
    names = sorted(valid)
    if near := difflib.get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
