"""Between BridgeData's numbers and those of ManiSkill's WidowX."""

import numpy as np
from scipy.spatial.transform import Rotation

_DOWN = Rotation.from_euler("y", np.pi / 2)
"""BridgeData measures the hand's rotation from pointing down, and the robot's model from pointing ahead."""
_CLOSED, _OPEN = 0.015, 0.037


def state(pose: np.ndarray, fingers: np.ndarray) -> np.ndarray:
    """BridgeData's `[7]`, from the hand's position and `wxyz` quaternion `[7]` at the base, and the fingers `[2]`."""
    rotation = Rotation.from_quat(pose[3:], scalar_first=True) * _DOWN.inv()
    return np.r_[pose[:3], rotation.as_euler("xyz"), (fingers.mean() - _CLOSED) / (_OPEN - _CLOSED)]


def command(action: np.ndarray) -> np.ndarray:
    """ManiSkill's `[7]`, from BridgeData's. Its turn is about moving axes, and its gripper closes at -1."""
    turn = Rotation.from_euler("xyz", action[3:6]).as_euler("XYZ")
    return np.r_[action[:3], turn, 1 if action[6] > 0.5 else -1].astype(np.float32)
