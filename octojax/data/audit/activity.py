"""Columns that sit at their extremes, and steps at which nothing is asked of the robot."""

from collections.abc import Iterator

import numpy as np

from octojax.data import idle
from octojax.data.audit.report import Finding
from octojax.data.audit.sample import Episodes, columns_of
from octojax.robot.component import Component

FEWEST_STEPS = 50
SATURATED = 0.5
"""The share of steps that a column may spend at its lowest and highest values."""
IDLE_SHARE = 0.2


def check_saturation(sample: Episodes) -> Iterator[Finding]:
    for role in ("state", "action"):
        for name, part in getattr(sample.spec, role).items():
            if part.kind != "gripper":
                yield from _saturation(sample, role, name, part)


def _saturation(sample: Episodes, role: str, name: str, part: Component) -> Iterator[Finding]:
    subject, values = f"{role} {name}", getattr(sample.relabelled, role)[name]
    rows = np.flatnonzero(sample.relabelled.keep & ~np.isnan(values).any(axis=1))
    if len(rows) < FEWEST_STEPS:
        yield Finding("unchecked", "saturated", subject, f"It takes {FEWEST_STEPS} steps, and there are {len(rows)}.")
        return
    values = values[rows]
    low, high = values.min(axis=0), values.max(axis=0)
    extreme = (np.minimum(values - low, high - values) <= 1e-4 * (high - low)) & (high > low)
    # A column that may be a switch or a pair of goals is at its extremes by design, and a delta of 0 is at rest.
    two_valued = extreme.all(axis=0) & (not part.differential)
    if not part.absolute:
        extreme &= (values != 0) | two_valued
    shares = extreme.mean(axis=0)
    for chosen, message in (
        (two_valued, ""),
        (~two_valued & (shares > SATURATED), "Unless that is an end stop, look for clipping in the recording."),
    ):
        if chosen.any():
            worst = int(np.argmax(shares * chosen))
            likely = message and role == "action" and part.motion
            ends = " and ".join(f"{end:.4g}" for end in np.round([low[worst], high[worst]], 9) + 0)
            yield Finding(
                "warning" if likely else "note",
                "saturated",
                subject,
                f"{shares[worst]:.0%} of steps are at the extremes ({ends}) in "
                f"{columns_of(part, chosen)}, first at {sample.locate(rows[extreme[:, worst].argmax()])}. "
                + (message or "It takes no other value, as a switch or a pair of goals would."),
            )
    if shares.max() <= SATURATED:
        yield Finding("passed", "saturated", subject, f"At most {shares.max():.0%} of steps are at the extremes.")


def check_idle(sample: Episodes) -> Iterator[Finding]:
    rows = np.flatnonzero(sample.relabelled.keep)
    moves = sample.activity[rows]
    if len(rows) < FEWEST_STEPS or np.isnan(moves).all():
        yield Finding("unchecked", "idle", "action", f"It takes {FEWEST_STEPS} steps that could ask for a movement.")
        return
    waiting = idle.is_idle(moves, idle.large_movement(moves))
    share = f"{waiting.mean():.0%} of steps are idle"
    if waiting.mean() <= IDLE_SHARE:
        yield Finding("passed", "idle", "action", f"{share}.")
        return
    message = (
        f"{share}, first at {sample.locate(rows[waiting.argmax()])}. A policy learns from them to stand still, so "
        "trim the pauses or drop them with data.filter.moving=true."
    )
    yield Finding("warning", "idle", "action", message)
