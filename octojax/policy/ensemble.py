"""Temporal ensembling (Zhao et al., 2023): several predictions for one instant become one action."""

import numpy as np

from octojax.robot import rotations
from octojax.robot.component import Component, spans
from octojax.robot.spec import RobotSpec


def ensemble_weights(count: int, decay: float) -> np.ndarray:
    """`[count]`, in proportion to exp(-decay * i), where i = 0 is the oldest prediction."""
    logits = -decay * np.arange(count)
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def blend(spec: RobotSpec, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Model-space actions `[N, a]`, no longer relative to any state, and weights `[N]` that sum to 1, to `[a]`."""
    parts = zip(spec.action.values(), spans(spec.action).values(), strict=True)
    return np.concatenate([_mean(part, predictions[:, span], weights) for part, span in parts])


def _mean(part: Component, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if part.binary or part.relative_gripper:  # a vote
        return (weights @ (values >= 0.5) >= 0.5).astype(float)
    if part.wraps:
        return np.angle(weights @ np.exp(1j * values))
    if part.orientation:
        return rotations.mean(values, weights)
    if part.kind == "rotation" and not part.differential:  # of an unknown form, so a mean may be far from them all
        return values[(np.linalg.norm(values - values[:, None], axis=-1) @ weights).argmin()]
    return weights @ values
