"""Finds the steps at which a robot is told to do nothing, and does so."""

import numpy as np

from octojax.robot import RobotSpec

IDLE = 0.01
"""A step is idle when every column moves by no more than this share of its large movements."""


def movement(spec: RobotSpec, actions: np.ndarray, first: np.ndarray) -> np.ndarray:
    """How far model-space `actions` `[N, a]` ask each column to move. `first` `[N]` marks episodes' starts.

    An absolute command moves by its change from the one before. A first one has none, and so moves by NaN.
    """
    relative = [part.differential for part in spec.action.values()]
    change = np.where(first[:, None], np.nan, np.diff(actions, axis=0, prepend=actions[:1]))
    return np.abs(np.where(np.repeat(relative, [part.model_size for part in spec.action.values()]), actions, change))


def activity(spec: RobotSpec, actions: np.ndarray, states: np.ndarray, first: np.ndarray) -> np.ndarray:
    """`movement`, and for a robot that is given goals also how far its pose in `states` `[N, s]` then moves.

    A goal that stays the same is no pause while the robot is on its way there.
    """
    moves = movement(spec, actions, first)
    if not any(part.absolute and part.motion for part in spec.action.values()):
        return moves
    pose = [part.absolute and part.motion for part in spec.state.values() for _ in range(part.model_size)]
    poses = states[:, np.array(pose, bool)]
    arriving = np.where(first[:, None], np.nan, np.diff(poses, axis=0, prepend=poses[:1]))
    leaving = np.roll(arriving, -1, axis=0)
    travel = np.where(np.roll(first, -1)[:, None], arriving, leaving)
    return np.column_stack([moves, np.abs(travel)])


def large_movement(moves: np.ndarray) -> np.ndarray:
    """The 99th percentile `[a]` of each column's movements `[N, a]`."""
    return np.quantile(np.nan_to_num(moves), 0.99, axis=0)


def is_idle(moves: np.ndarray, large: np.ndarray) -> np.ndarray:
    """`[N]`, from movements `[N, a]` and the dataset's large movement `[a]`."""
    return ~(moves > IDLE * large).any(axis=1) & ~np.isnan(moves).all(axis=1)
