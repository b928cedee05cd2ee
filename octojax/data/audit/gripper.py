"""Whether a gripper opens when the spec says that it is told to."""

from collections.abc import Iterator

import numpy as np

from octojax.data.audit.lag import steps_in
from octojax.data.audit.report import Finding
from octojax.data.audit.sample import Episodes, partner

FEWEST_STEPS = 20
CORRELATION = 0.3
STARTS_CLOSED = 0.8
_SLOWEST_SECONDS = 1.0
_SWAP = "swap 'open' and 'closed'"


def openings(sample: Episodes, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """A gripper's command `[n]` and, if the spec has one, its state `[n]`, from 0 (closed) to 1 (open)."""
    spec, driven = sample.spec, partner(sample.spec, name)
    command = spec.action[name].to_model(sample.relabelled.action[name]).mean(axis=1)
    state = spec.state[driven].to_model(sample.state[driven]).mean(axis=1) if driven else None
    return np.where(sample.relabelled.keep, command, np.nan), state


def check_gripper(sample: Episodes, name: str) -> Iterator[Finding]:
    subject = f"action {name}"
    command, state = openings(sample, name)
    if state is None or sample.spec.action[name].observed:
        yield Finding("unchecked", "gripper", subject, "It takes both a recorded command and a gripper state.")
        yield from _habits(sample, subject, command, None)
        return
    rows = np.flatnonzero(np.isfinite(command + np.roll(state, -1)) & sample.reaches(1))
    if len(rows) < FEWEST_STEPS:
        yield Finding("unchecked", "gripper", subject, f"It takes {FEWEST_STEPS} steps with a next state.")
        return
    worked = np.ptp(command[rows]) > 0
    finding = (_compare if worked else _compare_levels)(sample, subject, command, state, rows)
    yield finding
    if finding.severity == "passed":
        yield from _habits(sample, subject, command, state)


def _compare(sample: Episodes, subject: str, command: np.ndarray, state: np.ndarray, rows: np.ndarray) -> Finding:
    def correlation(delay: int) -> float:
        later = np.roll(state, -delay)
        both = np.isfinite(command + later) & sample.reaches(delay)
        # Long delays leave few steps of short episodes, and those are no fair sample.
        enough = both.sum() >= max(FEWEST_STEPS, len(rows) / 3)
        return float(np.nan_to_num(np.corrcoef(command[both], later[both])[0, 1])) if enough else 0.0

    best = max(map(correlation, range(-2, max(4, steps_in(sample.spec, _SLOWEST_SECONDS)) + 1)), key=abs)
    message = f"The commanded and the measured opening have a correlation of {best:.2f}."
    where = sample.locate(rows[np.abs(command[rows] - state[rows + 1]).argmax()])
    if best > CORRELATION:
        return Finding("passed", "gripper", subject, message)
    if best < -CORRELATION:
        starts_open = np.nanmean(state[sample.before == 0]) > 0.5
        culprit = "action, since the state starts open" if starts_open else "state, since it starts closed"
        return Finding(
            "error", "gripper", subject, f"{message} See {where}. In the spec, {_SWAP}: likely of the {culprit}."
        )
    switches = np.count_nonzero(np.abs(sample.change(command[:, None])) > np.ptp(command[rows]) / 4)
    if switches < FEWEST_STEPS or not np.ptp(state[rows + 1]):
        return Finding("unchecked", "gripper", subject, f"{message} One of them changes too seldom to tell more.")
    return Finding("warning", "gripper", subject, f"{message} See {where}. Check that both columns are this gripper's.")


def _compare_levels(
    sample: Episodes, subject: str, command: np.ndarray, state: np.ndarray, rows: np.ndarray
) -> Finding:
    """For a command that never changes."""
    apart = np.abs(command[rows] - state[rows + 1]) > 0.6
    message = (
        f"The command never changes, and the gripper is at the other end of its travel in {apart.mean():.0%} of steps."
    )
    if apart.mean() < 0.2:
        return Finding("passed", "gripper", subject, message)
    remedy = (
        f"In the spec, {_SWAP} of one of them." if apart.mean() > 0.8 else "The recorded command seems to be stuck."
    )
    return Finding("warning", "gripper", subject, f"{message} See {sample.locate(rows[apart.argmax()])}. {remedy}")


def _habits(sample: Episodes, subject: str, command: np.ndarray, state: np.ndarray | None) -> Iterator[Finding]:
    """Signs that command and state are both inverted. Grippers tend to start open, and stop partway only in closing."""
    opening = command if state is None else state
    known = np.flatnonzero(np.isfinite(opening))
    firsts = known[np.diff(known - sample.before[known], prepend=-1) > 0]
    closed = opening[firsts] < 0.5
    if len(firsts) < 5 or closed.mean() < STARTS_CLOSED:
        return
    place = sample.locate(firsts[closed.argmax()])
    message = f"The gripper is closed at the start of {closed.mean():.0%} of episodes, as at {place}"
    if state is not None:
        travel = (state - np.nanmin(state)) / (np.nanmax(state) - np.nanmin(state))
        partway = (np.abs(travel - 0.5) < 0.35) & (np.abs(sample.change(travel[:, None])[:, 0]) < 0.01)
        opened, shut = np.count_nonzero(partway & (command > 0.9)), np.count_nonzero(partway & (command < 0.1))
        if opened >= 5 + 3 * shut:
            message += f", and rests partway in {opened} steps when told to open against {shut} when told to close."
            yield Finding("warning", "gripper", subject, f"{message} In the spec, {_SWAP} of both action and state.")
            return
    yield Finding("note", "gripper", subject, f"{message}. If the frames show it open, {_SWAP} in the spec.")
