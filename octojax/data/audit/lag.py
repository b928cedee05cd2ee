"""Finds the shift in time at which two signals agree best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from octojax.data.audit.report import Finding, counted
from octojax.robot import RobotSpec

FEWEST_STEPS = 25
ORDINARY_SECONDS = 0.15
"""Controllers and cameras lag by this much, or by one step, with nothing wrong."""
SEARCH_SECONDS = 0.5
_USUAL_RATE = 15.0
_MOST_STEPS = 4000
_GAIN, _EVIDENCE = 0.25, 20.0


class Lag(NamedTuple):
    steps: int
    searched: tuple[int, int]
    """The lowest and highest lags for which the episodes were long enough."""


def steps_in(spec: RobotSpec, seconds: float) -> int:
    return int(seconds * (_USUAL_RATE if spec.rate_hz == "unknown" else spec.rate_hz))


def find_lag(
    spec: RobotSpec, usable: Callable[[int], np.ndarray], misfit: Callable[[int, np.ndarray], float]
) -> Lag | None:
    """The lag with the least misfit if it clearly beats 0, or else 0. None if there are too few steps to tell.

    `usable(lag)` is `[n]`, true at the rows that have a counterpart at that lag. `misfit(lag, rows)` is the log of the
    share of variance left unexplained, summed over columns. Two lags are compared on the rows that suit both.
    """
    reach = max(4, steps_in(spec, SEARCH_SECONDS))
    masks = {lag: usable(lag) for lag in sorted(range(-reach, reach + 1), key=abs)}

    def gain(lag: int, over: int) -> tuple[float, int]:
        rows = np.flatnonzero(masks[lag] & masks[over])
        rows = rows[:: len(rows) // _MOST_STEPS + 1]
        return (misfit(over, rows) - misfit(lag, rows) if len(rows) >= FEWEST_STEPS else 0.0), len(rows)

    lags = [lag for lag, mask in masks.items() if (mask & masks[0]).sum() >= FEWEST_STEPS]
    if len(lags) < 3:
        return None
    best = 0
    for lag in lags[1:]:
        amount, steps = gain(lag, best)
        if amount * steps > _EVIDENCE:
            best = lag
    return Lag(best if best and gain(best, 0)[0] > _GAIN else 0, (min(lags), max(lags)))


def judge_lag(spec: RobotSpec, lag: Lag, check: str, subject: str, what: str, may_lead: bool, where: str) -> Finding:
    """`what` is a sentence with `{}` for how much later or earlier. `may_lead` makes a small negative lag ordinary."""
    if not lag.steps:
        return Finding(
            "passed", check, subject, "No lag from {} to {} steps fits better than none.".format(*lag.searched)
        )
    size = abs(lag.steps)
    amount = counted(size, "step") + ("" if spec.rate_hz == "unknown" else f" ({size / spec.rate_hz:.2g} s)")
    amount += " or more" * (lag.steps in lag.searched)
    message = what.format(f"{amount} {'after' if lag.steps > 0 else 'before'}")
    if size <= max(1, steps_in(spec, ORDINARY_SECONDS)) and (lag.steps > 0 or may_lead):
        return Finding("note", check, subject, f"{message} That is an ordinary delay.")
    return Finding("warning", check, subject, f"{message} See {where}, and realign the fields in the recording.")
