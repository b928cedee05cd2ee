"""One robot's place in a model: its units, its normalization and its slots. Training and serving both use it."""

from collections.abc import Iterable, Mapping

import numpy as np

from octojax.codecs import aloha
from octojax.codecs.normalizer import Normalizer, Statistics
from octojax.robot.component import Component
from octojax.robot.spec import RobotSpec
from octojax.schema import Record
from octojax.types import Slot

STATE_RANGE = 10.0
"""Normalized state is clipped here, so that a joint that barely moved in training can't swamp the input."""

_KIND_ORDER = ("position", "rotation", "joints", "gripper", "unknown")


def slot_name(robot: str, name: str, part: Component) -> str:
    """Robots share a slot when their components agree in name, kind and mode. Unknown meanings are not shared.

    A velocity counts as a delta: the two differ by the control rate, which normalization removes. So does a delta of
    three angles in an unknown form, since Euler angles and axis-angle agree for small turns. An offset from
    the chunk's start grows along the chunk, so it is no delta.
    """
    label = name if part.kind in name else f"{name} {part.kind}"
    small_turn = part.differential and part.model_size == 3
    if "unknown" in (part.kind, part.mode) or (part.form == "unknown" and not small_turn):
        return f"{name} of {robot}"
    if part.relative_to:
        return f"{label} relative"
    return label if part.absolute else f"{label} delta"


def shared_slots(robots: Iterable[tuple[str, Mapping[str, Component]]]) -> tuple[Slot, ...]:
    """The slots that hold all of these components, in an order that doesn't depend on the order of the robots."""
    sizes: dict[tuple[int, str], int] = {}
    for robot, parts in robots:
        for name, part in parts.items():
            key = _KIND_ORDER.index(part.kind), slot_name(robot, name, part)
            sizes[key] = max(sizes.get(key, 0), part.places[-1] + 1)
    return tuple(Slot(name=name, size=size) for (_, name), size in sorted(sizes.items()))


class VectorCodec(Record):
    """Maps one robot's state or action, in model space, to its columns of the shared vector."""

    statistics: Statistics
    normalizer: Normalizer
    columns: tuple[int, ...]
    width: int
    choices: tuple[int, ...] = ()
    """For a model that has discrete tokens: how many values each column takes, or 0 if it is continuous."""

    @staticmethod
    def place(robot: str, parts: Mapping[str, Component], slots: tuple[Slot, ...]) -> tuple[int, ...]:
        """The column of each of the robot's values. A narrow component fills its axes, or else the start."""
        starts = dict(zip((slot.name for slot in slots), np.cumsum([0, *(slot.size for slot in slots)]), strict=False))
        return tuple(int(starts[slot_name(robot, name, part)]) + i for name, part in parts.items() for i in part.places)

    @property
    def mask(self) -> np.ndarray:
        """`[width]`: true at this robot's columns."""
        mask = np.zeros(self.width, bool)
        mask[list(self.columns)] = True
        return mask

    def encode(self, values: np.ndarray) -> np.ndarray:
        """`[..., len(columns)]` to normalized `[..., width]`, with 0 in other robots' columns."""
        out = np.zeros((*values.shape[:-1], self.width), np.float32)
        out[..., list(self.columns)] = self.normalizer.encode(values)
        return out

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Normalized `[..., width]` to `[..., len(columns)]`, with whole numbers in the discrete columns."""
        decoded = self.normalizer.decode(values[..., list(self.columns)])
        return np.where(self.choices, decoded.round(), decoded) if self.choices else decoded


class Embodiment(Record):
    spec: RobotSpec
    cameras: dict[str, str]
    """Which of the spec's cameras feeds each of the model's."""
    depths: dict[str, str]
    state_fields: dict[str, int]
    """The width of each field that the state, or what actions are relative to, is read from."""
    state: VectorCodec
    action: VectorCodec
    language: bool
    """Whether training showed this robot any instructions."""
    goals: bool
    subtasks: bool = False
    """Whether the model learned to write this robot's subtasks."""
    adapt_to_pi: bool = False
    """For an ALOHA imported from openpi: whether the model reads its state in pi0's conventions."""

    def encode_state(self, values: np.ndarray) -> np.ndarray:
        """Model-space state `[..., s]` to the model's input `[..., S]`."""
        values = aloha.pi_state(values) if self.adapt_to_pi else values
        return np.clip(self.state.encode(values), -STATE_RANGE, STATE_RANGE)
