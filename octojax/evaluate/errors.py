"""How far predicted actions are from recorded ones, in the robot's own units."""

import numpy as np

from octojax.codecs.embodiment import Embodiment
from octojax.robot import RobotSpec, rotations
from octojax.robot.component import ANGLES, Component, spans


def unit(part: Component) -> str:
    """That of the component's errors."""
    if _rotation_form(part):
        return "deg" if part.unit == "deg" else "rad"
    return "as stored" if part.unit == "unknown" else part.unit + "/s" * (part.mode == "velocity")


def _rotation_form(part: Component) -> rotations.Form | None:
    """In model space, for an orientation or a turn whose angle can be worked out."""
    if part.form in (None, "unknown") or part.mode in ("velocity", "unknown"):
        return None
    if part.absolute:
        return "six_d"
    return "euler_xyz" if part.unit in ANGLES or len(part.columns) > 3 else None


def _distance(part: Component, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if form := _rotation_form(part):
        a, b = (rotations.convert(values, form, "quaternion_xyzw") for values in (a, b))
        chord = np.minimum(np.linalg.norm(a - b, axis=-1), np.linalg.norm(a + b, axis=-1))
        # A prediction that is no rotation counts as the worst one.
        return np.nan_to_num(4 * np.arcsin(chord / 2), nan=np.pi) / ANGLES[unit(part)]
    if part.kind == "gripper":
        return np.abs(part.to_robot(a) - part.to_robot(b)).mean(-1)
    return np.abs(rotations.wrap(a - b) if part.wraps else a - b).mean(-1) * part.scale / part.unit_size


def distances(spec: RobotSpec, a: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
    """Each component's distance `[...]` between actions `[..., a]` in model space.

    It is the mean absolute difference over the component's columns, or for a rotation the angle between the two.
    """
    return {name: _distance(spec.action[name], a[..., at], b[..., at]) for name, at in spans(spec.action).items()}


def component_errors(body: Embodiment, predicted: np.ndarray, recorded: np.ndarray) -> dict[str, np.ndarray]:
    """Each component's error `[N]` between normalized actions `[N, A]`."""
    return distances(body.spec, body.action.decode(predicted), body.action.decode(recorded))
