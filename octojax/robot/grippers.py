"""Gripper commands that depend on the steps around them. An opening runs from 0 (closed) to 1 (open)."""

import numpy as np

DEADBAND = 0.05
"""A relative command this near the midpoint, a tenth of a full command, leaves the gripper as it is."""
SETTLED = 0.05
"""An opening this near either end has arrived there."""


def _next_marked(values: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Each of `[N, n]` replaced by the nearest marked value at or after it. The last row must be marked."""
    rows = np.where(marked, np.arange(len(values))[:, None], len(values))
    return np.take_along_axis(values, np.minimum.accumulate(rows[::-1], axis=0)[::-1], axis=0)


def settle(opening: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Openings `[N, n]`, with those partway replaced by the end they next reach. `last` `[N]` ends each episode."""
    settled = ~((opening >= SETTLED) & (opening <= 1 - SETTLED))
    return _next_marked(np.where(settled, opening.round(), opening), settled | last[:, None])


def hold(commands: np.ndarray, first: np.ndarray, before: np.ndarray | None = None) -> np.ndarray:
    """The opening `[N, n]` after each relative command `[N, n]`: 1 opens, 0 closes and 0.5 changes nothing.

    `first` `[N]` starts each episode, and `before` `[N, 1]` is read there as the opening that it starts with. Without
    it, an episode's first command is taken to be a change, and a gripper that gets none to be open.
    """
    told = np.abs(commands - 0.5) > DEADBAND
    wanted = commands > 0.5
    if before is None:
        before = _next_marked(~(told & wanted), told | np.roll(first, -1)[:, None])
    held = _next_marked(np.where(told, wanted, before)[::-1], (told | first[:, None])[::-1])[::-1]
    return np.where(np.isfinite(commands), held, np.nan)


def changes(opening: np.ndarray, first: np.ndarray, before: np.ndarray | None = None) -> np.ndarray:
    """The inverse of `hold`. Without `before` each first step gets a command, so no start can be misjudged."""
    wanted = opening >= 0.5
    previous = np.where(first[:, None], ~wanted if before is None else before, np.roll(wanted, 1, axis=0))
    return np.where(np.isfinite(opening), np.where(wanted == previous, 0.5, wanted), np.nan)
