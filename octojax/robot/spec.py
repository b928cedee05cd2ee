"""The robot spec: plain data that declares cameras, state and actions."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from octojax.errors import OctojaxError, suggest
from octojax.robot.component import LENGTHS, Component
from octojax.schema import Record


class Published(Record):
    size: tuple[PositiveInt, PositiveInt]  # height and width
    encoding: Literal["png", "jpeg", ""]
    """As features.json declares it, which may be not at all."""


class Camera(Record):
    field: str
    colour: Literal["rgb", "bgr"] = "rgb"
    published: Published | None = None
    """For a camera published as BGR that some copies have repaired: the form by which a raw copy is known."""
    optional: bool = False
    """Some episodes lack this camera and store black frames, which are then masked."""


class DepthCamera(Record):
    field: str
    unit: Literal["m", "cm", "mm", "unknown"]

    @property
    def unit_size(self) -> float:
        """Metres in one stored unit. Depths in an unknown unit pass through as they are."""
        return LENGTHS.get(self.unit, 1.0)


class Relabel(Record):
    """One step of the lossy, training-only stage."""

    op: str
    components: tuple[str, ...] = ()


class RobotSpec(Record):
    """Fields are paths within a dataset's step, such as `observation/image_0`."""

    name: str
    rate_hz: PositiveFloat | Literal["unknown"] = "unknown"
    instruction: str | tuple[str, ...] | None = None
    """With several fields, each sample takes one of those that are not empty."""
    success: str | None = None
    """A field that is above 0 in a successful episode: at any step, or once under `episode/`."""
    drop_failures: bool = False
    """Whether episodes without success are left out unless the user asks for them."""
    cameras: dict[str, Camera] = {}
    depths: dict[str, DepthCamera] = {}
    state: dict[str, Component] = {}
    action: Annotated[dict[str, Component], Field(min_length=1)]
    unused_action_columns: dict[str, tuple[NonNegativeInt, ...]] = {}
    """Columns of an action field that are not learned. A policy writes 0 there."""
    relabel: tuple[Relabel, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        for field, columns in self._action_columns().items():
            if sorted(columns) != list(range(len(columns))):
                raise ValueError(
                    f"the action components use columns {sorted(columns)} of '{field}'. Each column must appear "
                    "exactly once; list those that are not learned under unused_action_columns."
                )
        for name, part in self.action.items():
            if part.mode is None and part.kind not in ("gripper", "unknown"):
                raise ValueError(f"action '{name}' needs a mode: delta, absolute, velocity or unknown.")
        if self.drop_failures and not self.success:
            raise ValueError("drop_failures needs a success field.")
        for step in self.relabel:
            for name in step.components:
                if name not in self.action:
                    raise ValueError(f"'{step.op}' names no action '{name}'. {suggest(name, self.action)}")
        return self

    def _action_columns(self) -> dict[str, list[int]]:
        columns = {field: list(unused) for field, unused in self.unused_action_columns.items()}
        for part in self.action.values():
            columns.setdefault(part.field, []).extend(part.columns)
        return columns

    @property
    def instruction_fields(self) -> tuple[str, ...]:
        return (self.instruction,) if isinstance(self.instruction, str) else self.instruction or ()

    @property
    def action_fields(self) -> dict[str, int]:
        """The width of each field that the robot takes as its command."""
        return {field: len(columns) for field, columns in self._action_columns().items()}

    def actions_to_model(self, fields: Mapping[str, np.ndarray]) -> np.ndarray:
        """The robot's action fields `[..., width]` as one vector `[..., a]` in model space."""
        return to_model(self.action, select(self.action, fields))

    def actions_to_robot(self, actions: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `actions_to_model`, held to the declared limits."""
        fields = {name: np.zeros((*actions.shape[:-1], size), np.float32) for name, size in self.action_fields.items()}
        edges = np.cumsum([part.model_size for part in self.action.values()])[:-1]
        for part, values in zip(self.action.values(), np.split(actions, edges, axis=-1), strict=True):
            fields[part.field][..., part.columns] = part.to_robot(values)
        return fields


def select(parts: Mapping[str, Component], fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each component's columns `[..., n]` of its field `[..., width]`, as float64 in the robot's units."""
    for name, part in parts.items():
        if (width := fields[part.field].shape[-1]) <= max(part.columns):
            raise OctojaxError(f"'{name}' reads column {max(part.columns)} of '{part.field}', which has {width}.")
    return {name: fields[part.field][..., part.columns].astype(np.float64) for name, part in parts.items()}


def to_model(parts: Mapping[str, Component], values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Selected components `[..., n]`, converted and joined in their declared order."""
    return np.concatenate([part.to_model(values[name]) for name, part in parts.items()], axis=-1)
