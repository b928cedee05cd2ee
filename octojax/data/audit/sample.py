"""Reads the low-dimensional fields of whole episodes: all of them in chunks, or a bounded sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from octojax.data import idle
from octojax.data.audit.report import listed
from octojax.data.dataset import Dataset
from octojax.data.steps import episode_runs, field_rows
from octojax.robot import RobotSpec, relabel
from octojax.robot.component import LENGTHS, Component
from octojax.robot.spec import select, to_model

TURN = 2 * np.pi
SAMPLE_STEPS = 50_000
SAMPLE_EPISODES = 32
"""A sample has at least this many episodes, however long they are."""


@dataclass
class Episodes:
    """The n steps of some whole episodes. Components are `[n, columns]`, in the robot's units."""

    dataset: Dataset
    spec: RobotSpec
    stored: np.ndarray  # [n] each step's number in the dataset
    before: np.ndarray  # [n] how many steps of its episode come before it
    after: np.ndarray  # [n]
    state: dict[str, np.ndarray]
    action: dict[str, np.ndarray]
    """As recorded."""
    relabelled: relabel.Steps
    """As trained on."""

    def locate(self, row: int | np.integer) -> str:
        return self.dataset.locate(int(self.stored[row]))

    def reaches(self, shift: int) -> np.ndarray:
        """`[n]`: whether the step `shift` steps later is in the same episode."""
        return (self.after >= shift) & (self.before >= -shift)

    def change(self, values: np.ndarray) -> np.ndarray:
        """From each step of `[n, c]` to the next. It is NaN at an episode's last step."""
        return np.where(self.after[:, None] > 0, np.roll(values, -1, axis=0) - values, np.nan)

    @cached_property
    def poses(self) -> list[np.ndarray]:
        """The state's positions, orientations and joints in model space, each `[n, c]`. There may be none."""
        parts = self.spec.state.items()
        return [part.to_model(self.state[name]) for name, part in parts if part.motion and part.absolute]

    def moves(self, share: float) -> list[np.ndarray]:
        """For each of the poses, `[n]`: whether it goes on to move by more than this share of its large movements."""
        return [exceeds(np.abs(self.change(pose)), share) for pose in self.poses]

    @cached_property
    def activity(self) -> np.ndarray:
        """`[n, c]`: the movements by which training judges whether a step is idle. Steps that it leaves out are NaN."""
        spec, rows = self.spec, np.flatnonzero(self.relabelled.keep)
        actions = to_model(spec.action, self.relabelled.action)
        states = to_model(spec.state, self.relabelled.state) if spec.state else actions[:, :0]
        found = idle.activity(spec, actions[rows], states[rows], np.diff(rows - self.before[rows], prepend=-1) > 0)
        moves = np.full((len(actions), found.shape[1]), np.nan)
        moves[rows] = found
        return moves


def exceeds(moves: np.ndarray, share: float) -> np.ndarray:
    """`[n]`: whether some column of the movements `[n, c]` is above this share of its large movements."""
    return np.asarray((moves > share * idle.large_movement(moves)).any(axis=1))


def is_angle(part: Component) -> bool:
    """Whether the columns may be angles. Those in an unknown unit are read as radians."""
    if part.kind == "rotation":
        return len(part.columns) <= 3
    return part.kind == "joints" and part.unit not in LENGTHS


def has_unit(part: Component) -> bool:
    return is_angle(part) if part.kind == "rotation" else part.motion


def lacks_unit(part: Component) -> bool:
    return has_unit(part) and part.unit == "unknown"


def near_a_turn(radians: np.ndarray) -> np.ndarray:
    return np.abs(np.abs(radians) / TURN - 1) < 0.25


def columns_of(part: Component, chosen: np.ndarray) -> str:
    """In words, the stored columns that are true in `[len(part.columns)]`."""
    columns = np.array(part.columns)[chosen]
    return f"column{'s' * (len(columns) > 1)} {listed(columns)} of '{part.field}'"


def partner(spec: RobotSpec, name: str) -> str | None:
    """The state component that an action component drives: the one of its name, or else the only one of its kind."""
    kind = spec.action[name].kind
    states = [other for other, part in spec.state.items() if part.kind == kind and part.absolute]
    if name in states:
        return name
    alone = len(states) == sum(part.kind == kind for part in spec.action.values()) == 1
    return states[0] if alone else None


def _read(dataset: Dataset, spec: RobotSpec, numbers: np.ndarray) -> Episodes:
    starts = dataset.starts[numbers]
    lengths = dataset.starts[numbers + 1] - starts
    before = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    stored, after = np.repeat(starts, lengths) + before, np.repeat(lengths, lengths) - before - 1
    consecutive = stored[-1] - stored[0] + 1 == len(stored)
    fields = field_rows(dataset, spec, slice(stored[0], stored[-1] + 1) if consecutive else stored)
    state, action = select(spec.state, fields), select(spec.action, fields)
    for values in (*state.values(), *action.values()):
        np.copyto(values, np.nan, where=np.isinf(values))
    copies = ({name: x.copy("K") if spec.relabel else x for name, x in parts.items()} for parts in (state, action))
    steps = relabel.Steps(next(copies), next(copies), before == 0, after == 0, np.ones(len(stored), bool))
    relabel.apply(spec, steps)
    return Episodes(dataset, spec, stored, before, after, state, action, steps)


def chunks(dataset: Dataset, spec: RobotSpec) -> Iterator[Episodes]:
    """Every step, in order. Infinities are read as NaN."""
    for run in episode_runs(dataset.starts):
        if dataset.starts[run.stop] > dataset.starts[run.start]:
            yield _read(dataset, spec, np.arange(run.start, run.stop))


def sample(dataset: Dataset, spec: RobotSpec) -> Episodes:
    """Distinct episodes that have steps, drawn alike on every run."""
    lengths = np.diff(dataset.starts)
    numbers = np.random.default_rng(0).permutation(np.flatnonzero(lengths))[:SAMPLE_STEPS]
    numbers = numbers[: max(SAMPLE_EPISODES, int(np.searchsorted(np.cumsum(lengths[numbers]), SAMPLE_STEPS)))]
    numbers = np.sort(numbers)
    return _read(dataset, spec, numbers[np.sort(np.unique(dataset.episode_keys[numbers], return_index=True)[1])])
