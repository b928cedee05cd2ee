"""The robot spec: plain data that declares cameras, state and actions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from octojax.errors import OctojaxError, suggest
from octojax.robot import checks, grippers
from octojax.robot.client import Client
from octojax.robot.component import LENGTHS, Component, spans
from octojax.schema import Invalid, Record

GrippersOpen = Mapping[str, bool | Sequence[bool] | np.ndarray]
"""Whether each relative gripper was last told to open: one value, or one for each chunk of a batch."""


class Published(Record):
    size: tuple[PositiveInt, PositiveInt]  # height and width
    encoding: Literal["png", "jpeg", ""]
    """As features.json declares it, which may be not at all."""


class _View(Record):
    field: str
    upside_down: bool = False
    """Frames come bottom row first, as OpenGL renders them, in the dataset and from the robot alike."""

    def upright(self, frame: np.ndarray) -> np.ndarray:
        return frame[::-1] if self.upside_down else frame


class Camera(_View):
    colour: Literal["rgb", "bgr"] = "rgb"
    published: Published | None = None
    """For a camera published as BGR that some copies have repaired: the form by which a raw copy is known."""
    optional: bool = False
    """Some episodes lack this camera and store black frames, which are then masked."""


class DepthCamera(_View):
    unit: Literal["m", "cm", "mm", "unknown"]
    scale: PositiveFloat = 1.0
    """How many of `unit` a stored 1 stands for."""

    @property
    def unit_size(self) -> float:
        """Metres in one stored unit. Depths in an unknown unit pass through as they are."""
        return LENGTHS.get(self.unit, 1.0) * self.scale


class Relabel(Record):
    """One step of the lossy, training-only stage."""

    op: str
    components: tuple[str, ...] = ()


class RobotSpec(Record):
    """Fields are paths within a dataset's step, such as `observation/image_0`."""

    name: str
    rate_hz: PositiveFloat | Literal["unknown"] = "unknown"
    resample_hz: PositiveFloat | None = None
    """A lower rate to train and run at."""
    instruction: str | tuple[str, ...] | None = None
    """With several fields, each sample takes one of those that are not empty."""
    subtask: str | None = None
    """A text field that says which part of the instruction is under way at each step."""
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
    future_steps: dict[str, PositiveInt] = {}
    """Action fields that hold this many commands end to end. The first is the one that is learned and returned."""
    relabel: tuple[Relabel, ...] = ()
    client: Client = Client()
    """For the server alone. It says nothing about the data, so it is no part of what identifies them."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for field, columns in self._action_columns().items():
            if sorted(columns) != list(range(len(columns))):
                raise Invalid(
                    f"the action components use columns {sorted(columns)} of '{field}'. Each column must appear "
                    "exactly once; list those that are not learned under unused_action_columns.",
                    "action",
                )
        for name, part in self.action.items():
            if part.mode is None and part.kind not in ("gripper", "unknown"):
                raise Invalid(f"action '{name}' needs a mode: delta, absolute, velocity or unknown.", "action", name)
            if part.observed and name in self.action_fields:
                raise Invalid(f"the observed action '{name}' needs a name that no action field has.", "action", name)
            if reason := checks.why_not_relative(part, self.state):
                raise Invalid(f"action '{name}': {reason}", "action", name, "relative_to")
            if self.resample_hz and (reason := checks.why_not_resampled(name, self.action, self.is_subtracted(name))):
                raise Invalid(f"action '{name}' can't be resampled: {reason}", "action", name)
        if self.stride < 1:
            reason = "nothing was seen or commanded between the recorded steps, so the rate can only be lowered"
            raise Invalid(f"resample_hz is above the recorded {self.rate_hz:g} Hz: {reason}.", "resample_hz")
        for name, part in self.state.items():
            if part.relative_gripper or part.observed or part.relative_to:
                message = f"state '{name}' can be neither a delta gripper, 'observed' nor relative; those suit actions."
                raise Invalid(message, "state", name)
        for field in self.future_steps:
            if field not in self.action_fields:
                hint = suggest(field, self.action_fields)
                raise Invalid(f"future_steps names no action field '{field}'. {hint}", "future_steps", field)
        if self.drop_failures and not self.success:
            raise Invalid("drop_failures needs a success field.", "drop_failures")
        for i, step in enumerate(self.relabel):
            for name in step.components:
                if name not in self.action:
                    raise Invalid(f"'{step.op}' names no action '{name}'. {suggest(name, self.action)}", "relabel", i)
        return self

    def _action_columns(self) -> dict[str, list[int]]:
        columns = {field: list(unused) for field, unused in self.unused_action_columns.items()}
        for part in self.action.values():
            if not part.observed:
                columns.setdefault(part.field, []).extend(part.columns)
        return columns

    @property
    def control_hz(self) -> float | None:
        """The rate that a policy's actions and history are meant for, if it is known."""
        return self.resample_hz or (None if self.rate_hz == "unknown" else self.rate_hz)

    @property
    def stride(self) -> float:
        """Recorded steps in each step of a policy."""
        return self.rate_hz / self.resample_hz if self.resample_hz and self.rate_hz != "unknown" else 1.0

    @property
    def anchors(self) -> dict[str, Component]:
        """The state components that actions are relative to."""
        return {part.relative_to: self.state[part.relative_to] for part in self.action.values() if part.relative_to}

    def is_subtracted(self, action: str) -> bool:
        """Whether a delta is a difference of two readings. Those add up, even as angles, where turns compose."""
        return any(s.op in ("actions_from_states", "wrap_angles") and action in s.components for s in self.relabel)

    @property
    def instruction_fields(self) -> tuple[str, ...]:
        return (self.instruction,) if isinstance(self.instruction, str) else self.instruction or ()

    @property
    def action_fields(self) -> dict[str, int]:
        """The width at which a dataset stores each field of the robot's command."""
        stored = self._action_columns().items()
        return {field: len(columns) * self.future_steps.get(field, 1) for field, columns in stored}

    @property
    def command_fields(self) -> dict[str, int]:
        """The width of each field that a policy returns."""
        observed = {name: len(part.columns) for name, part in self.action.items() if part.observed}
        return {field: len(columns) for field, columns in self._action_columns().items()} | observed

    def actions_to_model(
        self, fields: Mapping[str, np.ndarray], grippers_open: GrippersOpen | None = None
    ) -> np.ndarray:
        """Consecutive commands `[..., H, width]`, stored or returned, as one vector `[..., H, a]` in model space."""
        parts = {name: _as_command(name, part) if name in fields else part for name, part in self.action.items()}
        values = {name: parts[name].to_model(columns) for name, columns in select(parts, fields).items()}
        return np.concatenate(list(self._over_chunks(grippers.hold, values, grippers_open).values()), axis=-1)

    def actions_to_robot(self, actions: np.ndarray, grippers_open: GrippersOpen | None = None) -> dict[str, np.ndarray]:
        """The inverse of `actions_to_model`, held to the declared limits.

        A relative gripper is commanded where its opening changes, and at the first step unless `grippers_open` says
        that it is already there.
        """
        fields = {name: np.zeros((*actions.shape[:-1], size), np.float32) for name, size in self.command_fields.items()}
        parts = {name: actions[..., span] for name, span in spans(self.action).items()}
        for name, values in self._over_chunks(grippers.changes, parts, grippers_open).items():
            part = _as_command(name, self.action[name])
            fields[part.field][..., part.columns] = part.to_robot(values, self.stride)
        return fields

    def _over_chunks(
        self, convert: Callable[..., np.ndarray], values: dict[str, np.ndarray], known: GrippersOpen | None
    ) -> dict[str, np.ndarray]:
        """Components `[..., H, n]`, with `convert` applied to the relative grippers, each chunk as an episode."""
        relative, known = [name for name, part in self.action.items() if part.relative_gripper], known or {}
        for name in known.keys() - relative:
            raise OctojaxError(f"{self.name} has no gripper '{name}' in delta mode. {suggest(name, relative)}")
        values = dict(values)
        for name in relative:
            *batch, horizon, size = np.atleast_2d(values[name]).shape
            flat, before = values[name].reshape(-1, size), None
            if name in known:
                if (given := np.asarray(known[name])).dtype != bool or given.shape not in ((), tuple(batch)):
                    raise OctojaxError(f"grippers_open['{name}'] must be True or False, once or for each chunk.")
                before = np.repeat(np.broadcast_to(given, batch), horizon)[:, None]
            values[name] = convert(flat, np.arange(len(flat)) % horizon == 0, before).reshape(values[name].shape)
        return values


def _as_command(name: str, part: Component) -> Component:
    """The component at its place in what a policy returns."""
    columns = tuple(range(len(part.columns)))
    return part.model_copy(update={"field": name, "columns": columns}) if part.observed else part


def observation_key(field: str) -> str:
    """What a robot calls one of its dataset's fields."""
    return field.removeprefix("observation/")


def select(parts: Mapping[str, Component], fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each component's columns `[..., n]` of its field `[..., width]`, as float64 in the robot's units."""
    for name, part in parts.items():
        if (width := fields[part.field].shape[-1]) <= max(part.columns):
            raise OctojaxError(f"'{name}' reads column {max(part.columns)} of '{part.field}', which has {width}.")
    return {name: fields[part.field][..., part.columns].astype(np.float64) for name, part in parts.items()}


def to_model(parts: Mapping[str, Component], values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Selected components `[..., n]`, converted and joined in their declared order."""
    return np.concatenate([part.to_model(values[name]) for name, part in parts.items()], axis=-1)
