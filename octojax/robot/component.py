"""One named part of a state or action, with its transform into model space and the inverse.

Model space is metres and radians. A gripper runs from 0 (closed) to 1 (open). A change of orientation is extrinsic
xyz Euler angles; an absolute orientation is the first two columns of its matrix, which never wrap.
"""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from octojax.robot import rotations
from octojax.schema import Record

LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
ANGLES = {"rad": 1.0, "deg": math.pi / 180}
_UNITS = {"position": LENGTHS, "rotation": ANGLES, "joints": ANGLES | LENGTHS, "gripper": {}, "unknown": {}}


class Component(Record):
    field: str
    columns: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)]
    kind: Literal["position", "rotation", "joints", "gripper", "unknown"]
    mode: Literal["delta", "absolute", "velocity", "unknown"] | None = None
    """Required for a position, rotation or joint action. State and grippers are absolute unless they say otherwise.

    A gripper in `delta` mode is told to open, to close or, midway between those two values, to stay as it is.
    """
    unit: Literal["m", "cm", "mm", "rad", "deg", "unknown"] = "unknown"
    scale: PositiveFloat = 1.0
    """How many of `unit` a stored 1 stands for, where commands are normalized."""
    frame: Literal["base", "world", "tool", "camera", "unknown"] = "unknown"
    form: rotations.Form | Literal["unknown"] | None = None
    axes: Literal["x", "y", "z", "xy", "xz", "yz"] | None = None
    """For a position that lacks an axis, or a change of rotation about a single one. The others are masked."""
    open: float | None = None
    closed: float | None = None
    binary: bool = False
    """The gripper takes only `open` and `closed`, so every value goes to the nearer."""
    observed: bool = False
    """An action that was never recorded, for which an observation stands in. A policy returns it under its name."""
    limits: tuple[tuple[float, float], ...] | None = None
    """Lowest and highest command in the robot's units: one pair for all columns, or one for each."""
    relative_to: str | None = None
    """For an absolute action: the state component whose value at a chunk's start all of its steps are offsets from."""
    wraps: bool = False
    """Joints that turn without end, whose angles are recorded within the one turn that `limits` spans."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.unit != "unknown" and self.unit not in _UNITS[self.kind]:
            raise ValueError(f"unit '{self.unit}' does not suit kind '{self.kind}'.")
        if self.scale != 1 and self.unit == "unknown":
            raise ValueError("a scale needs a unit.")
        self._check_geometry()
        if self.kind != "gripper" and ((self.open, self.closed) != (None, None) or self.binary):
            raise ValueError("only a gripper takes 'open', 'closed' and 'binary'.")
        if self.kind == "gripper" and (None in (self.open, self.closed) or self.open == self.closed):
            raise ValueError("a gripper needs the two different values that mean 'open' and 'closed'.")
        if self.kind == "gripper" and self.mode in ("velocity", "unknown"):
            raise ValueError("a gripper's mode must be absolute or delta.")
        if self.limits is not None and (
            len(self.limits) not in (1, len(self.columns)) or any(low >= high for low, high in self.limits)
        ):
            raise ValueError("limits takes one [low, high] pair, or one for each column.")
        turns = self.limits and np.allclose(np.diff(self.limits) * self.unit_size, 2 * math.pi, rtol=1e-3)
        if self.wraps and not (self.kind == "joints" and self.absolute and self.unit in ANGLES and turns):
            raise ValueError("wraps suits absolute joints in rad or deg whose limits span a turn, as [[0, 360]] does.")
        return self

    def _check_geometry(self) -> None:
        if self.axes is not None:
            turn = self.kind == "rotation" and len(self.axes) == 1 and self.differential and self.form is None
            if self.kind != "position" and not turn:
                raise ValueError("axes suits a position, or a delta or velocity about one axis, which takes no form.")
            if len(self.axes) != len(self.columns):
                raise ValueError(f"axes '{self.axes}' needs one column for each axis.")
        elif (self.kind == "rotation") != (self.form is not None):
            raise ValueError("a rotation needs a form, and no other kind takes one.")
        if self.form in rotations.SIZES and len(self.columns) != rotations.SIZES[self.form]:
            raise ValueError(f"form '{self.form}' has {rotations.SIZES[self.form]} columns.")
        if self.mode == "velocity" and self.form not in (None, "axis_angle", "euler_xyz", "unknown"):
            raise ValueError("an angular velocity's form must be axis_angle, euler_xyz or unknown.")

    @property
    def absolute(self) -> bool:
        """In model space, where every gripper is."""
        return self.mode in (None, "absolute") or self.kind == "gripper"

    @property
    def differential(self) -> bool:
        """Whether model space holds a change or a rate of change."""
        return self.mode in ("delta", "velocity") and not self.absolute

    @property
    def motion(self) -> bool:
        """Whether it is part of the robot's pose, which a gripper and an unknown kind are not."""
        return self.kind in ("position", "rotation", "joints")

    @property
    def orientation(self) -> bool:
        """Whether model space holds the first two columns of a rotation matrix."""
        return self.kind == "rotation" and self.form != "unknown" and self.model_size == rotations.SIZES["six_d"]

    @property
    def can_hold_still(self) -> bool:
        """Whether repeating an absolute command, or zeros for a differential one, is known to stop the motion."""
        if self.differential:  # zero is no turn in any three angles, but a quaternion has its 1 at either end
            return self.form != "unknown" or self.model_size <= 3
        return self.absolute and (self.mode is not None or self.kind != "unknown")

    @property
    def relative_gripper(self) -> bool:
        return self.kind == "gripper" and self.mode == "delta"

    @property
    def unit_size(self) -> float:
        """Metres or radians in one of the robot's units."""
        return (LENGTHS | ANGLES).get(self.unit, 1.0) * self.scale

    @property
    def _forms(self) -> tuple[rotations.Form, rotations.Form] | None:
        """The robot's and the model's rotation form, where a conversion is both possible and needed."""
        if self.form is None or self.form == "unknown" or self.mode in ("velocity", "unknown"):
            return None
        if self.form == "axis_angle" and self.differential and self.unit == "unknown":
            return None  # the angle's size is needed to convert it, and a small turn is the same in both forms
        target: rotations.Form = "six_d" if self.absolute else "euler_xyz"
        return None if self.form == target else (self.form, target)

    @property
    def model_size(self) -> int:
        return rotations.SIZES[self._forms[1]] if self._forms else len(self.columns)

    @property
    def places(self) -> tuple[int, ...]:
        """Where each of the `model_size` values lies within its slot."""
        return tuple(map("xyz".index, self.axes) if self.axes else range(self.model_size))

    def _snap(self, opening: np.ndarray) -> np.ndarray:
        return np.floor(np.clip(opening, 0, 1) + 0.5) if self.binary and not self.relative_gripper else opening

    def to_model(self, values: np.ndarray) -> np.ndarray:
        """`[..., len(columns)]` in the robot's units to `[..., model_size]`, each step on its own.

        A relative gripper's "stay" becomes 0.5, which `grippers.hold` resolves from the steps before.
        """
        if self.open is not None and self.closed is not None:
            return self._snap((values - self.closed) / (self.open - self.closed))
        values = values * self.unit_size
        return rotations.convert(values, *self._forms) if self._forms else values

    def to_robot(self, values: np.ndarray, stride: float = 1.0) -> np.ndarray:
        """`[..., model_size]` to `[..., len(columns)]` in the robot's units, within its limits.

        A delta that stands for `stride` recorded steps may go that many times as far.
        """
        if self.open is not None and self.closed is not None:
            values = self.closed + self._snap(np.clip(values, 0, 1)) * (self.open - self.closed)
        else:
            values = rotations.convert(values, *self._forms[::-1]) if self._forms else values
            values = values / self.unit_size
        if self.limits is None:
            return values
        low, high = np.transpose(self.limits) * (stride if self.differential and self.mode == "delta" else 1)
        return np.clip(low + (values - low) % (2 * math.pi / self.unit_size) if self.wraps else values, low, high)


def gripper_columns(parts: Mapping[str, Component]) -> np.ndarray:
    """A mask over the model-space vector that joins them."""
    return np.array([part.kind == "gripper" for part in parts.values() for _ in range(part.model_size)], bool)


def spans(parts: Mapping[str, Component]) -> dict[str, slice]:
    """Where each component lies in the model-space vector that joins them."""
    ends = accumulate(part.model_size for part in parts.values())
    return {name: slice(end - part.model_size, end) for (name, part), end in zip(parts.items(), ends, strict=True)}
