"""Finds the shift in time at which two signals agree best."""

from collections.abc import Callable
from functools import reduce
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
_EVIDENCE = 20.0
"""Twice the log of the likelihood ratio by which one lag must beat another."""


class Lag(NamedTuple):
    steps: int
    ordinary: bool
    searched: tuple[int, int]
    """The lowest and highest lags for which the episodes were long enough."""


def steps_in(spec: RobotSpec, seconds: float) -> int:
    return int(seconds * (_USUAL_RATE if spec.rate_hz == "unknown" else spec.rate_hz))


def find_lag(
    spec: RobotSpec,
    usable: Callable[[int], np.ndarray],
    misfit: Callable[[int, np.ndarray], float],
    margin: float,
    may_lead: bool,
) -> Lag | str:
    """The lag with the least misfit if it beats 0 by `margin`, and otherwise 0, or else why it cannot be told.

    `usable(lag)` is `[n]`, true at the rows that have a counterpart at that lag. `misfit(lag, rows)` is the log of the
    share of variance left unexplained, summed over columns. `may_lead` makes small negative lags ordinary too.
    """
    reach, allowed = max(4, steps_in(spec, SEARCH_SECONDS)), max(1, steps_in(spec, ORDINARY_SECONDS))
    masks = {lag: usable(lag) for lag in sorted(range(-reach, reach + 1), key=abs)}
    lags = [lag for lag, mask in masks.items() if (mask & masks[0]).sum() >= FEWEST_STEPS]
    if len(lags) < 3:
        return "The episodes are too short or too few."

    def gain(lag: int, over: int) -> float:
        """On the rows that suit both. It is 0 unless they are enough to be evidence."""
        rows = np.flatnonzero(masks[lag] & masks[over])
        rows = rows[:: len(rows) // _MOST_STEPS + 1]
        amount = misfit(over, rows) - misfit(lag, rows) if len(rows) >= FEWEST_STEPS else 0.0
        return amount if amount * len(rows) > _EVIDENCE else 0.0

    def best(start: int, rivals: list[int]) -> int:
        return reduce(lambda winner, lag: lag if gain(lag, winner) else winner, rivals, start)

    ordinary, searched = [lag for lag in lags if -allowed * may_lead <= lag <= allowed], (min(lags), max(lags))
    near = best(0, ordinary[1:])
    far = best(near, [lag for lag in lags if lag not in ordinary])
    if gain(far, near) > margin / 2 and gain(far, 0) > margin:
        return Lag(far, False, searched)
    if gain(near, 0) > margin:
        return Lag(near, True, searched)
    if all(gain(near, end) > margin / 2 for end in searched):
        return Lag(0, True, searched)
    return "Lags as far as {} and {} steps cannot be told from none.".format(*searched)


def judge_lag(spec: RobotSpec, lag: Lag | str, check: str, subject: str, what: str, where: str) -> Finding:
    """`what` is a sentence with `{}` for how much later or earlier."""
    if isinstance(lag, str):
        return Finding("unchecked", check, subject, lag)
    if not lag.steps:
        return Finding(
            "passed", check, subject, "No lag from {} to {} steps fits clearly better than none.".format(*lag.searched)
        )
    size = abs(lag.steps)
    amount = counted(size, "step") + ("" if spec.rate_hz == "unknown" else f" ({size / spec.rate_hz:.2g} s)")
    amount += " or more" * (lag.steps in lag.searched)
    message = what.format(f"{amount} {'after' if lag.steps > 0 else 'before'}")
    if lag.ordinary:
        return Finding("note", check, subject, f"{message} That is an ordinary delay.")
    return Finding(
        "warning", check, subject, f"{message} See {where}. Unless the hardware is that slow, realign the fields."
    )
