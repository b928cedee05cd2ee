"""How a state answers the action that drives it.

Each column's change of state is regressed on its command and on the state itself. A delta needs the command alone.
An absolute command pulls the state towards itself, so the two weigh equally and oppositely.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from octojax.data.audit.sample import Episodes, is_angle, near_a_turn, partner
from octojax.robot import RobotSpec, rotations
from octojax.robot.component import Component

FEWEST_STEPS = 40
_GLITCH = 5.0
"""A change of state this many times its 99th percentile is left out."""


class Fit(NamedTuple):
    """Each is `[c]`, and NaN for a column that does not vary."""

    explained: np.ndarray  # the share of variance that the command explains, beyond the state
    anchored: np.ndarray  # the share that the state explains, beyond the command
    gain: np.ndarray  # change of state for each unit of command
    stiffness: np.ndarray  # the same for each unit of state, negated
    pull: np.ndarray  # the state's part in the change over the command's: 0 for a delta, 1 for a goal
    spread: np.ndarray  # the size of the part of the command that does not follow from the state

    @property
    def agreement(self) -> float:
        return float(self.explained[self.gain > 0].sum())

    @property
    def misfit(self) -> float:
        return float(np.nansum(np.log1p(-np.minimum(self.explained, 0.999))))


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
        pull = stiffness * np.sqrt(ss / aa) / np.abs(gain)
        # A goal from long ago lies behind the state, which then seems to flee from it. That explains nothing.
        return Fit(np.where(pull < -0.5, 0, explained), anchored, gain, stiffness, pull, np.sqrt(shared / ss))

    def crossed(self, lag: int, rows: np.ndarray) -> np.ndarray:
        """`[c]`: the most of each column's change that some column of the command explains."""
        commands = (np.roll(self.command, shift, axis=1) for shift in range(self.command.shape[1]))
        return np.fmax.reduce([replace(self, command=command).fit(lag, rows).explained for command in commands])

    def at(self, lag: int) -> Fit:
        return self.fit(lag, np.flatnonzero(self.usable(lag)))


def is_replaced(spec: RobotSpec, name: str) -> bool:
    """Whether training takes the state's change for this action. That always agrees, so the recorded one is judged."""
    return any(step.op == "actions_from_states" and name in step.components for step in spec.relabel)


def find_response(sample: Episodes, name: str) -> Response | str:
    """How the state answers a position, rotation or joint action, or else why that cannot be told."""
    spec, action = sample.spec, sample.spec.action[name]
    if not action.motion:
        return "Its kind is unknown."
    if (driven := partner(spec, name)) is None:
        return f"The spec declares no absolute state of kind {action.kind} for it."
    state, values = spec.state[driven], sample.state[driven]
    if action.observed:
        return "No command was recorded, and an observation stands in for it."
    commands = (sample.action if is_replaced(spec, name) else sample.relabelled.action)[name]
    period = 1 / spec.rate_hz if action.mode == "velocity" and spec.rate_hz != "unknown" else 1.0
    command, pose = commands * action.unit_size * period, values * state.unit_size
    forms_known = action.form in rotations.SIZES and state.form in rotations.SIZES
    alike = (command.shape, action.axes) == (pose.shape, state.axes)
    frames = {action.frame, state.frame} - {"unknown"}
    apart = len(frames) > 1 and bool(frames & {"tool", "camera"})

    readings = []
    if not apart and forms_known and action.absolute:
        goal, pose = action.to_model(commands), state.to_model(values)
        readings.append(Response(sample, goal, pose, sample.change(pose), axes="matrix entries"))
    elif not apart and alike and (action.form == state.form or not forms_known):
        readings.append(Response(sample, command, pose, sample.change(pose), is_angle(action)))
    if forms_known and not action.absolute and not (apart and "camera" in frames):
        readings += _turns(sample, action, command, state, pose)
    if not readings:
        return f"It and the state '{driven}' differ in {'frame' if apart else 'their axes'}."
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
