"""The pass over every step: NaNs, constant columns, commands beyond their limits and angle wraps."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from octojax.data.audit.report import Finding, counted
from octojax.data.audit.sample import TURN, Episodes, chunks, columns_of, is_angle, near_a_turn, partner
from octojax.data.dataset import Dataset
from octojax.robot import RobotSpec
from octojax.robot.component import Component

LIMIT_MARGIN = 0.01
"""How far a command may pass its limits, as a share of their span."""
CONSTANT = 1e-6
"""The largest span of a constant column, as a share of its size."""


@dataclass
class _Tally:
    count: int = 0
    first: int = -1

    def add(self, steps: np.ndarray) -> None:
        if len(steps) and not self.count:
            self.first = int(steps[0])
        self.count += len(steps)


def _broken(part: Component, values: np.ndarray) -> np.ndarray:
    """`[n]`: where `[n, columns]` has no value in model space."""
    broken = np.isnan(values).any(axis=1)
    if part.kind == "rotation" and len(part.columns) > 3:
        # Converting is slow, and a quaternion fails only by being zero.
        rows = np.flatnonzero(~values.any(axis=1)) if len(part.columns) == 4 else np.arange(len(values))
        if len(rows):
            broken[rows] |= np.isnan(part.to_model(values[rows])).any(axis=1)
    return np.asarray(broken)


class _Scan:
    """Running totals for one component. But for NaNs, they describe the values that training sees."""

    def __init__(self, dataset: Dataset, role: str, name: str, part: Component) -> None:
        self.dataset, self.role, self.name, self.part, self.subject = dataset, role, name, part, f"{role} {name}"
        self.low, self.high = np.full((2, len(part.columns)), np.nan)
        self.tallies: dict[str, _Tally] = defaultdict(_Tally)

    def add(self, chunk: Episodes) -> None:
        part, tallies, keep = self.part, self.tallies, chunk.relabelled.keep
        values = getattr(chunk.relabelled, self.role)[self.name]
        broken = _broken(part, getattr(chunk, self.role)[self.name])
        tallies["recorded"].add(chunk.stored[broken])
        tallies["trained"].add(chunk.stored[keep & (_broken(part, values) if chunk.spec.relabel else broken)])
        if not keep.all():
            values = np.where(keep[:, None], values, np.nan)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        self.low, self.high = np.fmin(self.low, low), np.fmax(self.high, high)
        if part.limits and self.role == "action":
            lowest, highest = np.transpose(part.limits)
            margin = LIMIT_MARGIN * (highest - lowest)
            tallies["limits"].add(chunk.stored[((values < lowest - margin) | (values > highest + margin)).any(axis=1)])
        if self._can_wrap and (np.fmax(high, 0) - np.fmin(low, 0) > TURN / 2 / part.unit_size).any():
            self._add_jumps(chunk, values)

    @property
    def _can_wrap(self) -> bool:
        """Not so for an absolute orientation of known form, which model space holds as part of its matrix."""
        return is_angle(self.part) and self.part.mode != "velocity" and self.part.model_size == len(self.part.columns)

    def _add_jumps(self, chunk: Episodes, values: np.ndarray) -> None:
        radians = self.part.to_model(values)
        jumps = radians if self.part.mode == "delta" else chunk.change(radians)
        if self.part.absolute:  # a switch between two values is no wrap, however far apart they are
            jumps[:, ~((radians > np.fmin.reduce(radians)) & (radians < np.fmax.reduce(radians))).any(axis=0)] = 0
        wraps = near_a_turn(jumps).any(axis=1)
        self.tallies["wraps"].add(chunk.stored[wraps])
        self.tallies["leaps"].add(chunk.stored[(np.abs(jumps) > TURN / 2).any(axis=1) & ~wraps])

    def _where(self, tally: str) -> str:
        found = self.tallies[tally]
        place = self.dataset.locate(found.first)
        return f"{counted(found.count, 'step')} of {self.dataset.starts[-1]:,}, first at {place}"

    @property
    def constant(self) -> np.ndarray:
        """`[columns]`"""
        return self.high - self.low <= CONSTANT * np.abs(self.high)

    def nans(self, tally: str, stops_training: bool) -> Iterator[Finding]:
        if self.tallies[tally].count:
            message = f"A NaN, an infinity or an impossible rotation is in {self._where(tally)}. "
            if stops_training:
                yield Finding("error", "nan", self.subject, message + "Repair or remove those episodes.")
            else:
                yield Finding("note", "nan", self.subject, message + "The spec's relabelling leaves those values out.")

    def constants(self, unused_gripper: bool) -> Iterator[Finding]:
        if not self.constant.any():
            return
        values = ", ".join(f"{value:.4g}" for value in self.low[self.constant][:6])
        message = f"Every step has {values} in {columns_of(self.part, self.constant)}. "
        if unused_gripper:
            yield Finding("note", "constant", self.subject, message + "No task here seems to work the gripper.")
        else:
            remedy = "list it under unused_action_columns" if self.role == "action" else "leave it out of the spec"
            message += f"If that is a placeholder, {remedy}; if not, repair the recording."
            yield Finding("warning", "constant", self.subject, message)

    def limits(self) -> Iterator[Finding]:
        if self.tallies["limits"].count:
            message = (
                f"Commands run from {np.nanmin(self.low):.4g} to {np.nanmax(self.high):.4g} and pass the declared "
                f"limits in {self._where('limits')}. A policy is held to the limits, so correct them or the unit."
            )
            yield Finding("warning", "limits", self.subject, message)

    def wraps(self) -> Iterator[Finding]:
        # Values that are not radians at all leap by every amount, and a wrap by one turn alone.
        if self.tallies["wraps"].count > 2 * self.tallies["leaps"].count:
            message = f"An angle jumps by about a whole turn in {self._where('wraps')}. "
            if self.part.mode == "delta":
                yield Finding("error", "wrap", self.subject, message + "Wrap the differences to half a turn each way.")
            else:
                remedy = "Declare its rotation form" if self.part.kind == "rotation" else "Unwrap it along each episode"
                yield Finding("warning", "wrap", self.subject, f"{message}{remedy}, so that a model sees no jump.")
        elif self._can_wrap and self.part.unit == "unknown":
            yield Finding("unchecked", "wrap", self.subject, "Its unit is unknown. Read as radians, it never wraps.")
        elif is_angle(self.part):
            yield Finding("passed", "wrap", self.subject, "No jump of a whole turn reaches model space.")


def check_every_step(dataset: Dataset, spec: RobotSpec) -> Iterator[Finding]:
    states = {name: _Scan(dataset, "state", name, part) for name, part in spec.state.items()}
    actions = {name: _Scan(dataset, "action", name, part) for name, part in spec.action.items()}
    scans = [*states.values(), *actions.values()]
    for chunk in chunks(dataset, spec):
        for scan in scans:
            scan.add(chunk)

    # A gripper that is never worked is no fault. Where its state says otherwise, the gripper check reports it.
    unused = [
        scan
        for name, action in actions.items()
        if action.part.kind == "gripper" and action.constant.all() and (state := partner(spec, name))
        for scan in (action, states[state])
    ]
    # Relabelling spreads a NaN, which is reported where it was recorded.
    origin = "recorded" if any(scan.tallies["recorded"].count for scan in scans) else "trained"
    stops_training = any(scan.tallies["trained"].count for scan in scans)
    findings = [
        finding
        for scan in scans
        for found in (scan.nans(origin, stops_training), scan.constants(scan in unused), scan.limits(), scan.wraps())
        for finding in found
    ]
    yield from findings
    limited = any(part.limits for part in spec.action.values())
    for check, subject, message in (
        ("nan", "state and action", "Every value is finite."),
        ("constant", "state and action", "Every column varies."),
        ("limits", "action", "No command passes a declared limit." if limited else ""),
    ):
        if not any(finding.check == check for finding in findings):
            yield Finding("passed" if message else "unchecked", check, subject, message or "The spec declares none.")
