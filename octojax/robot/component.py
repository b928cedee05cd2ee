"""One named part of a state or action, with its transform into model space and the inverse.

Model space is metres and radians. A gripper runs from 0 (closed) to 1 (open). A change of orientation is extrinsic
xyz Euler angles; an absolute orientation is the first two columns of its matrix, which never wrap.
"""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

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
    """Required for a position, rotation or joint action. State and grippers are absolute."""
    unit: Literal["m", "cm", "mm", "rad", "deg", "unknown"] = "unknown"
    frame: Literal["base", "world", "tool", "camera", "unknown"] = "unknown"
    form: rotations.Form | Literal["unknown"] | None = None
    open: float | None = None
    closed: float | None = None
    limits: tuple[tuple[float, float], ...] | None = None
    """Lowest and highest command in the robot's units: one pair for all columns, or one for each."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.unit != "unknown" and self.unit not in _UNITS[self.kind]:
            raise ValueError(f"unit '{self.unit}' does not suit kind '{self.kind}'.")
        if (self.kind == "rotation") != (self.form is not None):
            raise ValueError("a rotation needs a form, and no other kind takes one.")
        if self.form in rotations.SIZES and len(self.columns) != rotations.SIZES[self.form]:
            raise ValueError(f"form '{self.form}' has {rotations.SIZES[self.form]} columns.")
        if self.kind != "gripper" and (self.open, self.closed) != (None, None):
            raise ValueError("only a gripper takes 'open' and 'closed'.")
        if self.kind == "gripper" and (None in (self.open, self.closed) or self.open == self.closed):
            raise ValueError("a gripper needs the two different values that mean 'open' and 'closed'.")
        if self.kind == "gripper" and not self.absolute:
            raise ValueError("a gripper's mode must be absolute.")
        if self.limits is not None and (
            len(self.limits) not in (1, len(self.columns)) or any(low >= high for low, high in self.limits)
        ):
            raise ValueError("limits takes one [low, high] pair, or one for each column.")
        return self

    @property
    def absolute(self) -> bool:
        return self.mode in (None, "absolute")

    @property
    def unit_size(self) -> float:
        """Metres or radians in one of the robot's units."""
        return (LENGTHS | ANGLES).get(self.unit, 1.0)

    @property
    def _forms(self) -> tuple[rotations.Form, rotations.Form] | None:
        """The robot's and the model's rotation form, where a conversion is both possible and needed."""
        if self.form is None or self.form == "unknown" or self.mode in ("velocity", "unknown"):
            return None
        target: rotations.Form = "six_d" if self.absolute else "euler_xyz"
        return None if self.form == target else (self.form, target)

    @property
    def model_size(self) -> int:
        return rotations.SIZES[self._forms[1]] if self._forms else len(self.columns)

    def to_model(self, values: np.ndarray) -> np.ndarray:
        """`[..., len(columns)]` in the robot's units to `[..., model_size]`."""
        if self.open is not None and self.closed is not None:
            return (values - self.closed) / (self.open - self.closed)
        values = values * self.unit_size
        return rotations.convert(values, *self._forms) if self._forms else values

    def to_robot(self, values: np.ndarray) -> np.ndarray:
        """`[..., model_size]` to `[..., len(columns)]` in the robot's units, within its limits."""
        if self.open is not None and self.closed is not None:
            values = self.closed + np.clip(values, 0, 1) * (self.open - self.closed)
        else:
            values = rotations.convert(values, *self._forms[::-1]) if self._forms else values
            values = values / self.unit_size
        return values if self.limits is None else np.clip(values, *np.transpose(self.limits))
