"""Checks a robot's raw observations, and turns them into the tensors that the model was trained on."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from octojax.checkpoint.description import Description
from octojax.codecs import images
from octojax.codecs.embodiment import Embodiment
from octojax.codecs.foreign import RESIZES
from octojax.codecs.script import Turn
from octojax.codecs.text import TextCodec
from octojax.data.dataset import flatten
from octojax.errors import OctojaxError, nearest
from octojax.policy.past import ACTION, Executed, past_actions
from octojax.robot import relative
from octojax.robot.component import Component
from octojax.robot.spec import observation_key, select
from octojax.types import Batch, Task

RawObservation = Mapping[str, Any]
"""Values by the name of their field in the robot's dataset, less any `observation/` in front."""
Steps = Sequence[RawObservation]


def _value(observation: RawObservation, field: str) -> np.ndarray | None:
    key, observation = observation_key(field), dict(flatten(observation))
    if key not in observation:
        given = [str(name) for name in observation]
        near = nearest(key, given)
        hint = f" If '{near}' is meant, rename it." if near else ""
        raise OctojaxError(f"The observation has no '{key}', only: {', '.join(given) or 'nothing'}.{hint}")
    return None if observation[key] is None else np.asarray(observation[key])


def _refuse(field: str, wanted: str, value: np.ndarray | None) -> OctojaxError:
    found = "None" if value is None else f"{value.dtype} {list(value.shape)}"
    return OctojaxError(f"'{observation_key(field)}' must be {wanted}, not {found}.")


def warn_of_unknown_words(text: TextCodec, words: str) -> None:
    if unknown := text.unknown_words(words):
        warnings.warn(f"This policy does not know these words: {', '.join(unknown)}.", stacklevel=3)


def write_words(task: Task, row: int, text: TextCodec, words: str | Turn, what: str = "instruction") -> None:
    (task.tokens[row],), (count,) = text.encode([words], length := task.tokens.shape[1])
    if count > length:
        raise OctojaxError(f"The {what} has {count} tokens, and this policy reads {length}. Shorten it.")
    warn_of_unknown_words(
        text, words if isinstance(words, str) else f"{words.instruction} {words.question} {words.subtask}"
    )
    task.token_mask[row, :count] = True


class InputWriter:
    """Fills rows of a blank batch for one robot."""

    def __init__(self, description: Description, body: Embodiment, text: TextCodec) -> None:
        self._layout, self._body, self._text = description.layout, body, text
        self._boxes = {name: augmentation.centre_box() for name, augmentation in description.augmentation.items()}
        resize = description.resize
        self._prepare: dict[str, Callable[..., None]] = {
            name: RESIZES[resize] if resize else partial(images.prepare, letterbox=framing.letterbox)
            for name, framing in description.augmentation.items()
        }

    def write_history(self, batch: Batch, row: int, history: Steps, demonstration: Steps | None = None) -> None:
        """`history` runs from oldest to newest. If it is shorter than the model's, the steps before it are masked.

        The last steps of a `demonstration` take the place of the oldest.
        """
        if not history:
            raise OctojaxError("The history is empty: give at least the current observation.")
        shown = 0 if demonstration is None else self._write_demonstration(batch, row, demonstration)
        self._write_steps(batch, row, list(history), shown, self._layout.history)

    def _write_demonstration(self, batch: Batch, row: int, steps: Steps) -> int:
        """Returns how many steps of the window it takes."""
        if not (room := self._layout.trajectory.demonstration if self._layout.trajectory else 0):
            raise OctojaxError("This policy was not trained with demonstrations, and would ignore one.")
        if not (isinstance(steps, Sequence) and steps and all(isinstance(step, Mapping) for step in steps)):
            raise OctojaxError(f"A demonstration is a list of one or more observations, each with its '{ACTION}'.")
        self._write_steps(batch, row, list(steps), 0, room)
        return room

    def checked_demonstration(self, steps: Steps) -> Steps:
        """A copy of what the policy reads of it."""
        kept = steps[-self._write_demonstration(self._layout.blank(1), 0, steps) :]
        actions = past_actions(self._body.spec, list(steps), len(kept))
        return [{**self.checked(step), ACTION: Executed(x)} for step, x in zip(kept, actions, strict=True)]

    def _write_steps(self, batch: Batch, row: int, steps: Steps, start: int, stop: int) -> None:
        """As many of the last `steps` as fit from `start` to `stop`."""
        out, spec, recent = batch.observation, self._body.spec, steps[start - stop :]
        if self._layout.trajectory:
            now = stop == self._layout.history  # whose action is yet to come
            actions = past_actions(spec, steps[: len(steps) - now], len(recent) - now)
            for t, (observation, action) in enumerate(zip(recent, actions, strict=False), stop - len(recent)):
                learned = relative.subtract(spec, action.astype("f")[None], self._state(observation, spec.anchors))
                out.past_actions[row, t] = self._body.action.encode(learned[0])
                out.past_action_mask[row, t] = self._body.action.mask
        for t, observation in enumerate(recent, stop - len(recent)):
            out.step_mask[row, t] = True
            for slot in self._body.cameras:
                out.image_masks[slot][row, t] = self._write_image(observation, slot, out.images[slot][row, t])
            for slot in self._body.depths:
                self._write_depth(observation, slot, out.depths[slot][row, t])
                out.depth_masks[slot][row, t] = True
            if self._body.state.columns:
                state = np.concatenate(list(self._state(observation, self._body.spec.state).values()))
                out.state[row, t] = self._body.encode_state(state.astype(np.float32))
                out.state_mask[row, t] = self._body.state.mask

    def checked(self, observation: RawObservation, state: bool = True) -> RawObservation:
        """A copy of the fields that the policy reads, since a driver may write its next frame over this one."""
        body, spec = self._body, self._body.spec
        values = {spec.cameras[name].field: self._pixels(observation, slot) for slot, name in body.cameras.items()}
        if state:
            values |= {spec.depths[name].field: self._depth(observation, slot) for slot, name in body.depths.items()}
            self._state(observation, spec.state if body.state.columns else spec.anchors)
            values |= {field: _value(observation, field) for field in body.state_fields}
        return {observation_key(field): None if x is None else x.copy() for field, x in values.items()}

    def anchors(self, observations: Sequence[RawObservation]) -> dict[str, np.ndarray]:
        """The model-space state `[B, n]` that actions are relative to, whether or not the model sees it."""
        states = [self._state(observation, self._body.spec.anchors) for observation in observations]
        return {name: np.stack([state[name] for state in states]) for name in self._body.spec.anchors}

    def write_task(
        self, batch: Batch, row: int, instruction: str | None, goal: RawObservation | None, subtask: str | None = None
    ) -> None:
        """A policy that learned no subtasks is told one as its instruction."""
        body, task, instruction = self._body, batch.task, (instruction or "").strip()
        if subtask and body.subtasks and goal is None:
            write_words(task, row, self._text, Turn(instruction, subtask=subtask), "subtask")
            return
        instruction = (subtask or instruction).strip()
        options = [name for name, known in (("an instruction", body.language), ("a goal", body.goals)) if known]
        if (instruction and not body.language) or (goal is not None and not body.goals):
            given = "instructions" if instruction and not body.language else "goal images"
            raise OctojaxError(f"This policy was not trained with {given} for {body.spec.name}, and would ignore them.")
        if options and not instruction and goal is None:
            raise OctojaxError(f"Say what to do: this policy takes {' or '.join(options)}.")
        if instruction:
            write_words(task, row, self._text, instruction)
        if goal is not None:
            for slot in body.cameras:
                task.goal_masks[slot][row] = self._write_image(goal, slot, task.goals[slot][row])

    def _pixels(self, observation: RawObservation, slot: str) -> np.ndarray | None:
        """None for an optional camera that is absent."""
        camera = self._body.spec.cameras[self._body.cameras[slot]]
        pixels = _value(observation, camera.field)
        if pixels is None and camera.optional:
            return None
        if pixels is None or not images.is_picture(pixels):
            raise _refuse(camera.field, "uint8 [height, width, 3]", pixels)
        return None if camera.optional and images.is_blank(pixels) else pixels

    def _write_image(self, observation: RawObservation, slot: str, out: np.ndarray) -> bool:
        """Returns whether the camera is present."""
        camera = self._body.spec.cameras[self._body.cameras[slot]]
        if (pixels := self._pixels(observation, slot)) is None:
            return False
        self._prepare[slot](camera.upright(pixels), out, self._boxes[slot], camera.colour == "bgr")
        return True

    def _depth(self, observation: RawObservation, slot: str) -> np.ndarray:
        camera = self._body.spec.depths[self._body.depths[slot]]
        depth = _value(observation, camera.field)
        if depth is None or depth.ndim < 2 or depth.shape[2:] not in ((), (1,)) or not depth.size:
            raise _refuse(camera.field, f"[height, width] in {camera.unit}", depth)
        return depth.reshape(depth.shape[:2])

    def _write_depth(self, observation: RawObservation, slot: str, out: np.ndarray) -> None:
        camera = self._body.spec.depths[self._body.depths[slot]]
        images.prepare_depth(camera.upright(self._depth(observation, slot)), out, self._boxes[slot], camera.unit_size)

    def _state(self, observation: RawObservation, parts: Mapping[str, Component]) -> dict[str, np.ndarray]:
        fields = {}
        for field in dict.fromkeys(part.field for part in parts.values()):
            values, width = _value(observation, field), self._body.state_fields[field]
            if values is None or values.size != width or values.dtype.kind not in "biuf":
                raise _refuse(field, f"{width} numbers", values)
            fields[field] = values.ravel()
        state = {name: parts[name].to_model(values) for name, values in select(parts, fields).items()}
        if not all(np.isfinite(values).all() for values in state.values()):
            raise OctojaxError(f"The state holds a NaN, an infinity or an impossible rotation: {fields}.")
        return state
