"""Blank, frozen and lagging cameras."""

from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np

from octojax.data.audit.footage import Footage
from octojax.data.audit.lag import Lag, find_lag, judge_lag
from octojax.data.audit.report import Finding
from octojax.data.audit.sample import Episodes, exceeds

BLANK = 1.0
"""The standard deviation, in grey levels, below which a frame shows nothing."""
SAME = 1.0
"""Two frames are the same if no pixel of their small copies differs by more grey levels than this."""
MOVING = 0.25
"""The share of its large movements by which a robot must move for the picture to have to change."""
FROZEN_SHARE, FROZEN_STEPS = 0.2, 5
SEEN = 0.15
"""The share of some column's variance that the pictures must explain for their lag to be judged."""
FEWEST_CLIPS = 12
_LOCATED = 0.5
_FEWEST_STEPS, _FOLDS, _RIDGE = 10, 5, 0.3
_LAG_MARGIN, _LAG_MARGIN_EACH = 0.3, 0.03


def check_camera(sample: Episodes, subject: str, footage: Footage, optional: bool) -> Iterator[Finding]:
    blank = footage.grey.std(axis=(1, 2)) < BLANK
    yield _blank(sample, subject, footage, blank, optional)
    # Each pair is a frame and the next one.
    pairs = np.flatnonzero((np.diff(footage.clip) == 0) & ~blank[:-1] & ~blank[1:])
    difference = np.abs(footage.grey[pairs + 1] - footage.grey[pairs])
    same = difference.max(axis=(1, 2), initial=0) <= SAME
    lag = _find_lag(sample, footage, pairs[~same], difference[~same])
    yield _frozen(sample, subject, footage, pairs, same, lag.steps if isinstance(lag, Lag) else 0)
    where = sample.locate(footage.rows[pairs[difference.sum(axis=(1, 2)).argmax()] if len(pairs) else 0])
    yield judge_lag(sample.spec, lag, "camera-lag", subject, "The pictures move {} the state does.", where)


def _blank(sample: Episodes, subject: str, footage: Footage, blank: np.ndarray, optional: bool) -> Finding:
    if not blank.any():
        return Finding("passed", "camera-blank", subject, f"None of {len(blank)} frames is blank.")
    unmasked = blank & ~(optional & footage.black)
    shown = unmasked if unmasked.any() else blank
    message = (
        f"{shown.sum()} of {len(blank)} frames are blank, first at {sample.locate(footage.rows[shown.argmax()])}. "
    )
    if not unmasked.any():
        return Finding("note", "camera-blank", subject, message + "The camera is optional, so training masks them.")
    remedy = "Remove the camera from the spec." if blank.all() else "Repair or remove those episodes."
    if not blank.all() and footage.black[unmasked].all() and subject.startswith("camera"):
        remedy = "If some episodes lack this camera, declare it optional so that they are masked."
    return Finding("error" if unmasked.all() else "warning", "camera-blank", subject, message + remedy)


def _frozen(sample: Episodes, subject: str, footage: Footage, pairs: np.ndarray, same: np.ndarray, lag: int) -> Finding:
    # A late camera has nothing new to show at an episode's start, nor an early one at its end.
    movers = sample.moves(MOVING) or [exceeds(sample.activity, MOVING)]
    movers = [(np.roll(moving, lag) & sample.reaches(-lag))[footage.rows[pairs]] for moving in movers]
    if not (movers := [moving for moving in movers if moving.sum() >= _FEWEST_STEPS]):
        message = f"It takes {_FEWEST_STEPS} pictured steps in which the robot moves."
        return Finding("unchecked", "camera-frozen", subject, message)
    # A camera may see only one arm, so it is judged by the part that it follows best.
    chosen = min(movers, key=lambda moving: (same[moving].mean(), -moving.sum()))
    pairs, same = pairs[chosen], same[chosen]
    # Runs of unchanged pictures, each within one clip.
    run = np.cumsum(~same) + footage.clip[pairs]
    lengths = np.bincount(run, same)
    message = f"The picture stays the same in {same.sum()} of {len(same)} steps in which the robot moves"
    if same.mean() <= FROZEN_SHARE and lengths.max() < FROZEN_STEPS:
        return Finding("passed", "camera-frozen", subject, f"{message}.")
    where = sample.locate(footage.rows[pairs[(same & (run == lengths.argmax())).argmax()]])
    message += (
        f", at worst for {lengths.max():.0f} in a row from {where}. Repair or remove the episodes with repeated frames."
    )
    return Finding("error" if same.all() else "warning", "camera-frozen", subject, message)


def _find_lag(sample: Episodes, footage: Footage, pairs: np.ndarray, difference: np.ndarray) -> Lag | str:
    """Sets the pictures against the state at each lag, in two ways.

    Where a picture changes tells a fixed camera where the robot is. How it flows tells any camera how the robot moves.
    """
    if not sample.poses:
        return "The spec declares no position, rotation or joint state to compare it with."
    if (changing := len(np.unique(footage.clip[pairs]))) < FEWEST_CLIPS:
        return f"It takes {FEWEST_CLIPS} clips in which the picture changes, and the sample has {changing}."
    rows, folds, pose = footage.rows[pairs], footage.clip[pairs] % _FOLDS, np.hstack(sample.poses)
    change = sample.change(pose)
    known = ~np.isnan(change).any(axis=1)
    views = (
        (np.stack([_place(image) for image in difference]), pose + change / 2),
        (np.stack([_flow(*footage.grey[pair : pair + 2]) for pair in pairs]), change),
    )

    def usable(lag: int) -> np.ndarray:
        chosen = (sample.reaches(-lag) & np.roll(known, lag))[rows]
        return chosen & (len(np.unique(footage.clip[pairs[chosen]])) >= FEWEST_CLIPS)

    @cache
    def squares(lag: int) -> np.ndarray:
        chosen, table = usable(lag), np.zeros((2, len(rows), 2 * change.shape[1]))
        table[:, chosen] = np.dstack([_squares(x[chosen], y[rows[chosen] - lag], folds[chosen]) for x, y in views])
        return table

    def unexplained(lag: int, chosen: np.ndarray) -> np.ndarray:
        return np.fmin(np.divide(*squares(lag)[:, chosen].sum(axis=1)), 1).clip(1e-3)

    def misfit(lag: int, chosen: np.ndarray) -> float:
        places, flows = np.split(unexplained(lag, chosen), 2)
        # A picture hints at where the robot was long before, as tasks run alike. So only a close fit counts there.
        return float(np.log(np.minimum(places, 1 - _LOCATED)).sum() + np.log(flows).sum())

    margin = max(_LAG_MARGIN, _LAG_MARGIN_EACH * np.count_nonzero(change[known].any(axis=0)))
    if isinstance(lag := find_lag(sample.spec, usable, misfit, margin, may_lead=True), str):
        return lag
    if (seen := 1 - unexplained(lag.steps, np.flatnonzero(usable(lag.steps))).min()) < SEEN:
        return f"The pictures explain at most {seen:.0%} of the robot's motion, which is too little to time them."
    return lag


def _shrink(image: np.ndarray, size: int) -> np.ndarray:
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)


def _place(difference: np.ndarray) -> np.ndarray:
    """`[81]`: a coarse map of where two frames differ."""
    energy = difference**2
    return np.sqrt(_shrink(cv2.GaussianBlur(energy / energy.sum(), (0, 0), 2), 9)).ravel()


def _flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`[18]`: the optical flow in each ninth of the picture, weighted by how much changes there."""
    first, second = _shrink(first, 32), _shrink(second, 32)
    flow = cv2.calcOpticalFlowFarneback(first, second, np.zeros((32, 32, 2), np.float32), 0.5, 0, 15, 3, 7, 1.5, 0)
    energy = (second - first) ** 2 + 1e-6
    return _shrink(flow * (energy / energy.sum())[..., None], 3).ravel()


def _squares(features: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """`[2, m, c]`: the squared errors in `targets` `[m, c]` of ridge regression on `[m, f]`, and of their mean.

    Each fold is predicted from the others alone. Even a mean taken over all would give away a few clips' targets.
    """
    features, errors = features.astype(np.float64), targets - targets.mean(axis=0)
    squares = np.stack([errors, errors]) ** 2
    for held in (folds == fold for fold in np.unique(folds) if (folds != fold).any()):
        x, y = features - features[~held].mean(axis=0), targets - targets[~held].mean(axis=0)
        gram = x[~held].T @ x[~held]
        gram += np.eye(len(gram)) * (_RIDGE * np.trace(gram) / len(gram) + 1e-30)
        squares[0, held] = (y[held] - x[held] @ np.linalg.solve(gram, x[~held].T @ y[~held])) ** 2
    return squares
