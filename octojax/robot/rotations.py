"""Conversions between the forms in which datasets store a rotation."""

from functools import reduce
from typing import Literal

import numpy as np

Form = Literal["euler_xyz", "euler_zyx", "euler_zxy", "axis_angle", "quaternion_xyzw", "quaternion_wxyz", "six_d"]
"""`euler_xyz` is roll, pitch, yaw about fixed axes; `euler_zyx` is the same three angles stored yaw first.

`euler_zxy` turns about the fixed z, x and y axes, and is stored in that order.
"""

SIZES: dict[str, int] = {
    "euler_xyz": 3,
    "euler_zyx": 3,
    "euler_zxy": 3,
    "axis_angle": 3,
    "quaternion_xyzw": 4,
    "quaternion_wxyz": 4,
    "six_d": 6,
}
_SCIPY_ORDER = {"euler_xyz": "xyz", "euler_zyx": "ZYX", "euler_zxy": "zxy"}
EULER = tuple(_SCIPY_ORDER)


def convert(values: np.ndarray, source: Form, target: Form) -> np.ndarray:
    """`[..., SIZES[source]]` to `[..., SIZES[target]]`. Angles are radians. What is no rotation becomes NaN."""
    from scipy.spatial.transform import Rotation  # slow to import, and most robots never get here

    flat = values.reshape(-1, SIZES[source]).astype(np.float64)
    if source == "six_d":
        flat = matrix(flat).reshape(-1, 9)
    valid: np.ndarray = np.all(np.isfinite(flat), axis=1)
    if source.startswith("quaternion"):
        valid &= flat.any(axis=1)
    flat = flat[valid]

    if source in _SCIPY_ORDER:
        rotation = Rotation.from_euler(_SCIPY_ORDER[source], flat)
    elif source == "axis_angle":
        rotation = Rotation.from_rotvec(flat)
    elif source == "six_d":
        rotation = Rotation.from_matrix(flat.reshape(-1, 3, 3))
    else:
        rotation = Rotation.from_quat(flat, scalar_first=source == "quaternion_wxyz")

    result = np.full((len(valid), SIZES[target]), np.nan)
    if target in _SCIPY_ORDER:
        result[valid] = rotation.as_euler(_SCIPY_ORDER[target])
    elif target == "axis_angle":
        result[valid] = rotation.as_rotvec()
    elif target == "six_d":
        result[valid] = six_d(rotation.as_matrix())
    else:
        result[valid] = rotation.as_quat(canonical=True, scalar_first=target == "quaternion_wxyz")
    return result.reshape(*values.shape[:-1], SIZES[target])


def wrap(angles: np.ndarray) -> np.ndarray:
    """Radians of any shape, brought within half a turn of zero."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


def matrix(values: np.ndarray) -> np.ndarray:
    """Gram-Schmidt on two predicted columns `[..., 6]`, giving `[..., 3, 3]`."""
    x, y = values[..., :3], values[..., 3:]
    with np.errstate(invalid="ignore", divide="ignore"):
        x = x / np.linalg.norm(x, axis=-1, keepdims=True)
        z = np.cross(x, y)
        z = z / np.linalg.norm(z, axis=-1, keepdims=True)
    return np.stack([x, np.cross(z, x), z], axis=-1)


def six_d(matrices: np.ndarray) -> np.ndarray:
    """`[..., 3, 3]` to `[..., 6]`."""
    return np.concatenate([matrices[..., 0], matrices[..., 1]], axis=-1)


def mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rotation `[6]` nearest to the weighted mean of the matrices of `six_d` rotations `[N, 6]`."""
    quaternions = convert(values, "six_d", "quaternion_xyzw")
    if not np.isfinite(quaternions).all():
        return np.full(6, np.nan)
    return convert(np.linalg.eigh(quaternions.T * weights @ quaternions)[1][:, -1], "quaternion_xyzw", "six_d")


def compose(turns: np.ndarray, shares: np.ndarray, moving_axes: bool) -> np.ndarray:
    """What `shares` `[W, K, 1]` of W `euler_xyz` turns `[W, K, 3]` come to, one after another: `[K, 3]`."""
    parts = matrix(convert(convert(turns, "euler_xyz", "axis_angle") * shares, "axis_angle", "six_d"))
    return convert(six_d(reduce(np.matmul, parts if moving_axes else parts[::-1])), "six_d", "euler_xyz")
