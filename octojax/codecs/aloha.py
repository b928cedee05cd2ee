"""ALOHA's fourteen numbers in the conventions of pi0's pretraining, for policies imported from openpi."""

import numpy as np

_GRIPPERS = np.arange(14) % 7 == 6
_SIGNS = np.where(np.isin(np.arange(14) % 7, (1, 2)), -1, 1)
"""Shoulders and elbows turn the other way."""
_TRAVEL, _LINK, _HORN = (0.01844, 0.058), 0.036, 0.022
"""Metres: a finger's place when closed and open, and the linkage that moves it."""
_READ, _COMMANDED = (0.5476, 1.6296), (-0.6213, 1.491)
"""The servo's angles that pi0's readings of 0 and 1 stand for, and those that ALOHA's commands do."""

GAIN = np.where(_GRIPPERS, 1 / (_COMMANDED[1] - _COMMANDED[0]), _SIGNS)
SHIFT = _GRIPPERS * GAIN * (_READ[0] - _COMMANDED[0])
"""ALOHA's command is `GAIN` times pi0's, plus this."""


def pi_state(state: np.ndarray) -> np.ndarray:
    """`[..., 14]`, in which ALOHA gives a finger's travel and pi0 reads the angle of the servo that drives it."""
    state = state * _SIGNS.astype(float)
    travel = _TRAVEL[0] + state[..., _GRIPPERS] * (_TRAVEL[1] - _TRAVEL[0])
    angle = np.arcsin(np.clip((travel + (_HORN**2 - _LINK**2) / travel) / (2 * _HORN), -1, 1))
    state[..., _GRIPPERS] = (angle - _READ[0]) / (_READ[1] - _READ[0])
    return state
