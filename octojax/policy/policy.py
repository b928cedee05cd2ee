"""A trained model with its preprocessing, codecs and statistics."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import jax
import numpy as np

from octojax.checkpoint.description import Description
from octojax.codecs.embodiment import Embodiment
from octojax.codecs.text import TextCodec
from octojax.errors import OctojaxError, suggest
from octojax.models.base import Model
from octojax.nn.t5 import FrozenT5
from octojax.nn.weights import Blueprint, Weights
from octojax.policy.inputs import InputWriter, RawObservation
from octojax.robot import relative
from octojax.robot.spec import GrippersOpen
from octojax.schema import Precision
from octojax.types import Array, Batch, Observation, Task

History = RawObservation | Sequence[RawObservation]
Chunk = np.ndarray | dict[str, np.ndarray]


def sampler(blueprint: Blueprint[Model], weights: Weights) -> Callable[[Observation, Task, Array, int], jax.Array]:
    """`Model.sample` as one compiled call that takes a seed."""
    blueprint.bind(weights)  # a missing or misshapen weight fails now, and not at the first prediction

    def sample(weights: Weights, observation: Observation, task: Task, mask: jax.Array, seed: int) -> jax.Array:
        keys = jax.random.split(jax.random.key(seed), len(mask))
        return blueprint.bind(weights).sample(observation, task, mask, keys)

    return partial(jax.jit(sample), blueprint.for_inference(weights))


def _listed(history: History) -> Sequence[RawObservation]:
    return [history] if isinstance(history, Mapping) else history


class Policy:
    def __init__(
        self,
        description: Description,
        weights: Weights,
        text_encoder: FrozenT5 | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.description, self._text_encoder = description, text_encoder
        text = TextCodec(description.tokenizer)
        self._writers = {name: InputWriter(description, body, text) for name, body in description.robots.items()}
        self._calls = 0
        self._sample = sampler(description.blueprint(precision), weights)

    @property
    def robots(self) -> dict[str, Embodiment]:
        return self.description.robots

    def rate_hz(self, robot: str | None = None) -> float | None:
        """The rate at which to take the actions and to space a history, or None if the data never said."""
        return self.robots[self._choose(robot)].spec.control_hz

    def predict(
        self,
        observation: History,
        instruction: str | None = None,
        *,
        goal: RawObservation | None = None,
        robot: str | None = None,
        seed: int | None = None,
        grippers_open: GrippersOpen | None = None,
    ) -> Chunk:
        """The next H actions `[H, width]`, in the robot's own units and within its limits.

        Args:
            observation: the current observation, or the episode's latest ones from oldest to newest. A lone
                observation is read as the start of an episode.
            instruction: what to do, in words.
            goal: the cameras' view of the finished task.
            robot: needed when the policy was trained on several.
            seed: fixes a diffusion or flow head's noise. By default, the count of earlier calls.
            grippers_open: for grippers that take relative commands, whether each was last told to open. Without
                it, the chunk's first step always carries a command.

        Returns:
            An array, or a dict of them by field for a robot whose action has several fields.
        """
        chunks = self.predict_batch(
            [observation], [instruction], goals=[goal], robot=robot, seed=seed, grippers_open=grippers_open
        )
        return {field: chunk[0] for field, chunk in chunks.items()} if isinstance(chunks, dict) else chunks[0]

    def predict_batch(
        self,
        observations: Sequence[History],
        instructions: Sequence[str | None] | None = None,
        *,
        goals: Sequence[RawObservation | None] | None = None,
        robot: str | None = None,
        seed: int | None = None,
        grippers_open: GrippersOpen | None = None,
    ) -> Chunk:
        """`predict` for B episodes of one robot at once, giving `[B, H, width]`."""
        body = self.robots[robot := self._choose(robot)]
        batch = self.prepare(observations, instructions, goals, robot)
        anchors = self._writers[robot].anchors([_listed(history)[-1] for history in observations])
        task = self._text_encoder(batch.task) if self._text_encoder else batch.task
        seed, self._calls = self._calls if seed is None else seed, self._calls + 1
        mask = np.tile(body.action.mask, (len(observations), 1))
        actions = body.action.decode(np.asarray(self._sample(batch.observation, task, mask, seed)))
        fields = body.spec.actions_to_robot(relative.add(body.spec, actions, anchors), grippers_open)
        if not all(np.isfinite(values).all() for values in (actions, *fields.values())):
            raise OctojaxError("The model's output is not a valid action, so there is none to take.")
        if len(fields) == 1:
            return fields.popitem()[1]
        return {field.removeprefix("action/"): values for field, values in fields.items()}

    def sample(self, observation: Observation, task: Task, mask: Array, seed: int) -> np.ndarray:
        """Normalized chunks `[B, H, A]` from prepared tensors. `mask` `[B, A]` is true at the robot's columns."""
        task = self._text_encoder(task) if self._text_encoder else task
        return np.asarray(self._sample(observation, task, mask, seed))

    def prepare(
        self,
        observations: Sequence[History],
        instructions: Sequence[str | None] | None = None,
        goals: Sequence[RawObservation | None] | None = None,
        robot: str | None = None,
    ) -> Batch:
        """Exactly what the model is shown for these inputs."""
        size, writer = len(observations), self._writers[self._choose(robot)]
        instructions = [None] * size if instructions is None else instructions
        goals = [None] * size if goals is None else goals
        if isinstance(instructions, str) or not size == len(instructions) == len(goals) > 0:
            raise OctojaxError("Give one or more observations, and a list with an instruction or goal for each.")
        batch = self.description.layout.blank(size)
        for row, history in enumerate(observations):
            writer.write_history(batch, row, _listed(history))
            writer.write_task(batch, row, instructions[row], goals[row])
        return batch

    def _choose(self, robot: str | None) -> str:
        first, *others = self.robots.values()
        if robot is None and any(body != first for body in others):
            raise OctojaxError(f"This policy drives several robots. Pass robot=, one of: {', '.join(self.robots)}.")
        if robot is not None and robot not in self.robots:
            raise OctojaxError(f"This policy has no robot '{robot}'. {suggest(robot, self.robots)}")
        return robot or next(iter(self.robots))
