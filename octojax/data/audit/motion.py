"""Whether the state moves as the actions say it should: their mode, sign, scale and lag.

Each column's change of state is regressed on its command and on the state itself. A delta needs the command alone.
An absolute command pulls the state towards itself, so the two weigh equally and oppositely.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from octojax.data.audit.lag import find_lag, judge_lag
from octojax.data.audit.report import Finding, Severity, listed
from octojax.data.audit.sample import Episodes, columns_of, is_motion, partner
from octojax.data.audit.scan import is_angle, near_a_turn
from octojax.robot import RobotSpec, rotations
from octojax.robot.component import Component

FEWEST_STEPS = 40
FOLLOWS, CLEAR = 0.1, 0.25
"""The shares of a column's variance that its command must explain to be followed at all, and to be judged further."""
DELTA_GAINS, ABSOLUTE_GAINS = (0.125, 3.0), (0.4, 2.5)
_LAG_MARGIN, _LAG_MARGIN_EACH = 0.25, 0.12
_GLITCH = 5.0
"""A change of state this many times its 99th percentile is left out."""


class Fit(NamedTuple):
    """Each is `[c]`, and NaN for a column that does not vary."""

    explained: np.ndarray  # the share of variance that the command explains, beyond the state
    anchored: np.ndarray  # the share that the state explains, beyond the command
    gain: np.ndarray  # change of state for each unit of command
    stiffness: np.ndarray  # the same for each unit of state, negated
    pull: np.ndarray  # the state's part in the change over the command's: 0 for a delta, 1 for a goal

    @property
    def agreement(self) -> float:
        return float(self.explained[self.gain > 0].sum())

    @property
    def misfit(self) -> float:
        # A goal from long ago lies behind the state, which then seems to flee from it.
        return float(np.log1p(-np.minimum(self.explained[self.pull > -0.5], 0.999)).sum())


@dataclass
class Response:
    """A command, the state that it drives and that state's next change, each `[n, c]` in metres or radians."""

    sample: Episodes
    command: np.ndarray
    state: np.ndarray
    change: np.ndarray
    angles: bool = False
    axes: str = ""
    """What the columns are, if not the stored ones."""

    def __post_init__(self) -> None:
        size = np.nan_to_num(np.abs(self.change))
        large = np.quantile(size, 0.99, axis=0)
        unfit = np.isnan(self.change) | ((size > _GLITCH * large) & (large > 0)) | (self.angles & near_a_turn(size))
        self._changes = ~unfit.any(axis=1)
        self._commands = self.sample.relabelled.keep & ~np.isnan(self.command).any(axis=1)
        if self.angles:
            deltas = np.median(np.nan_to_num(np.abs(self.command)), axis=0) < 0.5
            self._commands &= ~(near_a_turn(self.command) & deltas).any(axis=1)

    def usable(self, lag: int) -> np.ndarray:
        """`[n]`: the changes that can be set against the command of `lag` steps before. Wraps are left out."""
        usable = self._changes & self.sample.reaches(-lag) & np.roll(self._commands, lag)
        if self.angles:
            usable &= ~near_a_turn(np.roll(self.command, lag, axis=0) - self.state).any(axis=1)
        return usable

    def fit(self, lag: int, rows: np.ndarray) -> Fit:
        signals = np.stack([self.change[rows].T, self.command[rows - lag].T, self.state[rows].T], axis=1)
        signals -= signals[..., :1]
        signals -= signals.mean(axis=2, keepdims=True)
        (dd, da, ds), (_, aa, sa), (_, _, ss) = (signals @ signals.swapaxes(1, 2)).transpose(1, 2, 0)
        # The nudge keeps a command that is a copy of the state from dividing by zero.
        aa, ss = aa * (1 + 1e-9), ss * (1 + 1e-9)
        shared = aa * ss - sa**2
        gain, stiffness = (da * ss - ds * sa) / shared, (da * sa - ds * aa) / shared
        explained = gain**2 * shared / (dd * ss - ds**2)
        anchored = stiffness**2 * shared / (dd * aa - da**2)
        return Fit(explained, anchored, gain, stiffness, stiffness * np.sqrt(ss / aa) / np.abs(gain))

    def crossed(self, lag: int, rows: np.ndarray) -> np.ndarray:
        """`[c]`: the most of each column's change that some column of the command explains."""
        commands = (np.roll(self.command, shift, axis=1) for shift in range(self.command.shape[1]))
        return np.fmax.reduce([replace(self, command=command).fit(lag, rows).explained for command in commands])

    def at(self, lag: int) -> Fit:
        return self.fit(lag, np.flatnonzero(self.usable(lag)))


def _replaced(spec: RobotSpec, name: str) -> bool:
    """Whether training takes the state's change for this action. That always agrees, so the recorded one is judged."""
    return any(step.op == "actions_from_states" and name in step.components for step in spec.relabel)


def response(sample: Episodes, name: str) -> Response | str:
    """How the state answers a position, rotation or joint action, or else why that cannot be told."""
    spec, action = sample.spec, sample.spec.action[name]
    if not is_motion(action):
        return "Its kind is unknown."
    if (driven := partner(spec, name)) is None:
        return f"The spec declares no absolute state of kind {action.kind} for it."
    state, values = spec.state[driven], sample.state[driven]
    if (action.field, action.columns) == (state.field, state.columns):
        return "It is read from the state itself."
    commands = (sample.action if _replaced(spec, name) else sample.relabelled.action)[name]
    period = 1 / spec.rate_hz if action.mode == "velocity" and spec.rate_hz != "unknown" else 1.0
    command, pose = commands * action.unit_size * period, values * state.unit_size
    forms_known = action.form in rotations.SIZES and state.form in rotations.SIZES
    frames = {action.frame, state.frame} - {"unknown"}
    apart = len(frames) > 1 and bool(frames & {"tool", "camera"})

    readings = []
    if not apart and forms_known and action.absolute:
        goal, pose = action.to_model(commands), state.to_model(values)
        return Response(sample, goal, pose, sample.change(pose), axes="matrix entries")
    if not apart and command.shape == pose.shape and (action.form == state.form or not forms_known):
        readings.append(Response(sample, command, pose, sample.change(pose), is_angle(action)))
    if forms_known and not action.absolute and not (apart and "camera" in frames):
        readings += _turns(sample, action, command, state, pose)
    if not readings:
        return f"It and the state '{driven}' differ in {'frame' if apart else 'size'}."
    usable = [reading for reading in readings if reading.usable(0).sum() >= FEWEST_STEPS]
    if not usable:
        return f"It takes {FEWEST_STEPS} steps with a next state, and there are {readings[0].usable(0).sum()}."
    return max(usable, key=lambda reading: max(reading.at(lag).agreement for lag in (0, 1)))


def _turns(
    sample: Episodes, action: Component, command: np.ndarray, state: Component, pose: np.ndarray
) -> list[Response]:
    """A change of orientation read as a turn about fixed axes, the tool's, or each if its frame is unknown."""
    from scipy.spatial.transform import Rotation

    # Three angles are converted as a small turn, so that those in a wrong unit stay in proportion.
    small = 1e-4 if is_angle(action) else 1.0
    command = rotations.convert(command * small, cast(rotations.Form, action.form), "axis_angle") / small
    pose = rotations.convert(pose, cast(rotations.Form, state.form), "axis_angle")
    now, then = (Rotation.from_rotvec(np.nan_to_num(np.roll(pose, shift, axis=0))) for shift in (0, -1))
    gaps, readings = 0 * sample.change(pose), []
    for axes in {"tool": ["tool"], "unknown": ["fixed", "tool"]}.get(action.frame, ["fixed"]):
        turn = now.inv() * then if axes == "tool" else then * now.inv()
        readings.append(Response(sample, command, pose, turn.as_rotvec() + gaps, True, f"{axes} axes"))
    return readings


def check_motion(sample: Episodes, name: str, answer: Response | str) -> Iterator[Finding]:
    subject = f"action {name}"
    if isinstance(answer, str):
        yield Finding("unchecked", "action-state", subject, answer)
        return
    margin = max(_LAG_MARGIN, _LAG_MARGIN_EACH * np.isfinite(answer.at(0).explained).sum())
    lag = find_lag(sample.spec, answer.usable, lambda lag, rows: answer.fit(lag, rows).misfit, margin, may_lead=False)
    steps = 0 if isinstance(lag, str) else lag.steps
    rows = np.flatnonzero(answer.usable(steps))
    fit, where = answer.fit(steps, rows), sample.locate(rows[np.abs(answer.change[rows]).sum(axis=1).argmax()])
    findings = list(_judge(answer, name, fit, steps, rows, where))
    if any(found.check in ("action-mode", "action-order") and found.severity != "note" for found in findings):
        lag = "The action's mode or order must be put right first."
    elif not (fit.explained > FOLLOWS).any():
        lag = "The command explains too little at any lag."
    yield from findings
    yield judge_lag(sample.spec, lag, "action-lag", subject, "The state moves {} the command that explains it.", where)


def _judge(answer: Response, name: str, fit: Fit, lag: int, rows: np.ndarray, where: str) -> Iterator[Finding]:
    """Only the first fault is reported, since it would bring the later ones with it."""
    spec = answer.sample.spec
    action, state = spec.action[name], spec.state[partner(spec, name) or ""]

    def found(severity: Severity, check: str, message: str, remedy: str = "") -> Finding:
        if severity == "error" and _replaced(spec, name):
            severity, message = (
                "warning",
                f"{message} Training replaces these commands, but the robot still takes them.",
            )
        return Finding(severity, check, f"action {name}", message + (remedy and f" See {where}. {remedy}"))

    def figures(values: np.ndarray, chosen: np.ndarray, style: str) -> str:
        place = f"{answer.axes} {listed(np.flatnonzero(chosen))}" if answer.axes else columns_of(action, chosen)
        return f"{listed(format(value, style) for value in values[chosen])} in {place}"

    clear = fit.explained > CLEAR
    pull = np.median(fit.pull[clear]) if clear.any() else np.nan
    is_goal, is_delta = pull > 0.5 and np.median(fit.anchored[clear]) > CLEAR, abs(pull) < 0.2
    behaviour = "absolute" if is_goal else "delta or velocity"
    evidence = (
        f"the state weighs {pull:.2f} against the command in its own next change, where a goal gives 1 and a delta 0"
    )
    if action.mode == "unknown":
        if is_goal or is_delta:
            yield found(
                "note", "action-mode", f"Its mode is unknown, and it acts as {behaviour}: {evidence}. Declare it."
            )
        yield found("unchecked", "action-state", "Its mode is unknown.")
        return
    if is_delta if action.absolute else is_goal:
        message = f"It is declared {action.mode} and acts as {behaviour}: {evidence}."
        yield found("error", "action-mode", message, "Correct its mode in the spec.")
        return

    spread = np.nanstd(answer.command[rows] - action.absolute * answer.state[rows], axis=0)
    opposed = (fit.explained > FOLLOWS) & (fit.gain < 0)
    ignored = (fit.explained < FOLLOWS) & (spread >= 0.25 * spread.max())
    if (opposed | ignored).any() and (
        crossed := (opposed | ignored) & ((other := answer.crossed(lag, rows)) > fit.explained + CLEAR)
    ).sum() > 1:
        message = f"Other columns of the command explain more of the state's change: {figures(other, crossed, '.0%')}."
        yield found("warning", "action-order", message, "Correct the order of the columns, or the declared frame.")
        return
    if opposed.any():
        one_frame = action.kind == "joints" or action.frame == state.frame != "unknown"
        certain = one_frame and "unknown" not in (action.form, state.form) and (opposed & clear).any()
        correlations = figures(-np.sqrt(fit.explained), opposed, ".2f")
        message = f"The state moves against the command, with a correlation of {correlations}."
        yield found(
            "error" if certain else "warning", "action-sign", message, "Correct the sign, or the declared frame."
        )
        return
    if ignored.any():
        message = f"The command explains little of the state's change: {figures(fit.explained, ignored, '.0%')}."
        yield found("warning", "action-state", message, "Check that the spec names the right columns and frame.")
        return
    if not clear.any():
        yield found("unchecked", "action-state", "It varies too little, or the state is too noisy, to tell more.")
        return

    gains, (low, high) = fit.gain, DELTA_GAINS
    if action.absolute:
        # A speed limit skews the fit. A wrong unit also shows in the sizes, so the estimate nearer to 1 is taken.
        sizes = np.linalg.norm(answer.state[rows], axis=0) / np.linalg.norm(answer.command[rows - lag], axis=0)
        gains, (low, high) = np.median([fit.gain / fit.stiffness, sizes, np.ones_like(sizes)], axis=0), ABSOLUTE_GAINS
    agrees = f"Mode and sign agree. It explains {figures(fit.explained, clear, '.0%')}"
    measured = all(
        part.unit != "unknown" or not (part.kind != "rotation" or is_angle(part)) for part in (action, state)
    )
    if not measured or (action.mode == "velocity" and spec.rate_hz == "unknown"):
        yield found("passed", "action-state", f"{agrees}.")
        yield found(
            "unchecked", "action-scale", f"A unit or the rate is unknown. The gain is {np.median(gains[clear]):.3g}."
        )
    elif (off := clear & ((gains < low) | (gains > high))).any():
        message = f"The state moves by a factor of {figures(gains, off, '.3g')} of what is commanded."
        yield found("warning", "action-scale", message, "Check the units of both.")
    else:
        yield found("passed", "action-state", f"{agrees}, with a gain of {np.median(gains[clear]):.2f}.")
