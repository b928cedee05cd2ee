"""A trained model with its preprocessing, codecs and statistics."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from octojax.checkpoint.description import Description
from octojax.codecs.embodiment import Embodiment
from octojax.codecs.normalizer import ACTION_RANGE
from octojax.errors import OctojaxError, suggest
from octojax.execution import UNGUIDABLE
from octojax.models.base import Model
from octojax.nn.text_encoder import FrozenEncoder
from octojax.nn.weights import Blueprint, Weights
from octojax.policy.inputs import InputWriter, RawObservation, Steps
from octojax.policy.planning import Planner
from octojax.policy.request import Request
from octojax.policy.writing import Author
from octojax.robot import relative
from octojax.robot.spec import GrippersOpen
from octojax.schema import Precision
from octojax.types import Array, Batch, Guide, Observation, Task

History = RawObservation | Sequence[RawObservation]
Chunk = np.ndarray | dict[str, np.ndarray]
_NO_SUBTASKS = "This policy learned no subtasks for this robot, and has no planner. Give it an instruction."


def sampler(blueprint: Blueprint[Model], weights: Weights) -> Callable[..., jax.Array]:
    """`Model.sample` as one compiled call that takes a seed, or one for each row."""
    blueprint.bind(weights)  # a missing or misshapen weight fails now, and not at the first prediction

    def sample(
        weights: Weights, observation: Observation, task: Task, mask: Array, seed: Array, guide: Guide | None = None
    ) -> jax.Array:
        keys = jax.vmap(jax.random.key)(seed) if seed.ndim else jax.random.split(jax.random.key(seed), len(mask))
        return blueprint.bind(weights).sample(observation, task, mask, keys, guide)

    return partial(jax.jit(sample), weights)


def _listed(history: History) -> Sequence[RawObservation]:
    return [history] if isinstance(history, Mapping) else history


def _columns(observations: Sequence[History], *others: Sequence[Any] | None) -> list[Sequence[Any]]:
    """Lists of one length. One that is None stands for a None in each row."""
    lists = [[None] * len(observations) if values is None else values for values in others]
    if not len(observations) or any(isinstance(values, str) or len(values) != len(observations) for values in lists):
        raise OctojaxError("Give one or more observations, and a list with an instruction or goal for each.")
    return [observations, *lists]


def _require_finite(*arrays: np.ndarray) -> None:
    if not all(np.isfinite(values).all() for values in arrays):
        raise OctojaxError("The model's output is not a valid action, so there is none to take.")


class Policy:
    def __init__(
        self,
        description: Description,
        weights: Weights,
        text_encoder: FrozenEncoder | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.description, self._text_encoder = description, text_encoder
        text = description.text()
        self._writers = {name: InputWriter(description, body, text) for name, body in description.robots.items()}
        bodies, blueprint = list(description.robots.values()), description.blueprint(precision)
        self._calls, self._several, self._needs_planner = 0, any(body != bodies[0] for body in bodies), False
        weights = blueprint.for_inference(weights)
        self._sample = sampler(blueprint, weights)
        self.author = Author(description, text, blueprint, weights) if description.layout.answer_length else None
        self._planners = {
            name: Planner(self.author, name, self._writers[name])
            for name, body in description.robots.items()
            if self.author and body.subtasks
        }

    def with_planner(self, planner: Policy) -> Policy:
        """This policy, told what to do one subtask at a time by another. The two match robots by their specs' names."""
        known = {planner.robots[name].spec.name: one for name, one in planner._planners.items()}
        led = copy.copy(self)
        led._planners = {
            name: known[body.spec.name]
            for name, body in self.robots.items()
            if body.language and body.spec.name in known
        }
        if not led._planners:
            told = {body.spec.name for body in self.robots.values() if body.language}
            raise OctojaxError(
                f"The planner writes subtasks for {', '.join(known) or 'no robot'}, and the policy takes instructions "
                f"for {', '.join(sorted(told)) or 'none'}."
            )
        led._needs_planner = True
        return led

    def planner(self, robot: str | None = None) -> Planner | None:
        """What writes this robot's subtasks, if anything does."""
        if (robot := self.choose(robot)) not in self._planners and self._needs_planner:
            raise OctojaxError(f"The planner has no subtasks for {robot}, only for {', '.join(self._planners)}.")
        return self._planners.get(robot)

    def subtask(
        self, observation: History, instruction: str, earlier: Sequence[str] = (), *, robot: str | None = None
    ) -> str:
        """The next step toward the instruction, in words. `earlier` holds the episode's subtasks so far."""
        if not (planner := self.planner(robot)):
            raise OctojaxError(_NO_SUBTASKS)
        given = [earlier] if isinstance(earlier, str) else earlier
        return planner.write(planner.prepare([_listed(observation)], [instruction], [given]))[0]

    def subtasks(self, requests: Sequence[Request], robot: str | None = None, rows: int = 0) -> list[str | None]:
        """The one that each request is to act on. The planner is asked for those that are due and not given."""
        if planner := self.planner(robot):
            return planner.subtasks(requests, rows)
        if any((request.subtask or "").strip() for request in requests):
            raise OctojaxError(_NO_SUBTASKS)
        return [None] * len(requests)

    @property
    def robots(self) -> dict[str, Embodiment]:
        return self.description.robots

    def rate_hz(self, robot: str | None = None) -> float | None:
        """The rate at which to take the actions and to space a history, or None if the data never said."""
        return self.robots[self.choose(robot)].spec.control_hz

    def predict(
        self,
        observation: History,
        instruction: str | None = None,
        *,
        goal: RawObservation | None = None,
        demonstration: Steps | None = None,
        subtask: str | None = None,
        robot: str | None = None,
        seed: int | None = None,
        grippers_open: GrippersOpen | None = None,
    ) -> Chunk:
        """The next H actions `[H, width]`, in the robot's own units and within its limits.

        Args:
            observation: the current observation, or the episode's latest ones from oldest to newest. A lone
                observation is read as the start of an episode. For a policy that reads past actions, each earlier one
                also holds under `action` the command that followed it.
            instruction: what to do, in words.
            goal: the cameras' view of the finished task.
            demonstration: steps of the same task, each with its `action`, for a policy that was trained with them.
            subtask: for a policy that plans, the step to carry out. By default it writes one for this call alone.
            robot: needed when the policy was trained on several.
            seed: fixes the noise of a head that samples. By default, the count of earlier calls.
            grippers_open: for grippers that take relative commands, whether each was last told to open. Without
                it, the chunk's first step always carries a command.

        Returns:
            An array, or a dict of them by field for a robot whose action has several fields.
        """
        chunks = self.predict_batch(
            [observation],
            [instruction],
            goals=[goal],
            demonstrations=[demonstration],
            subtasks=[subtask],
            robot=robot,
            seed=seed,
            grippers_open=grippers_open,
        )
        return {field: chunk[0] for field, chunk in chunks.items()} if isinstance(chunks, dict) else chunks[0]

    def predict_batch(
        self,
        observations: Sequence[History],
        instructions: Sequence[str | None] | None = None,
        *,
        goals: Sequence[RawObservation | None] | None = None,
        demonstrations: Sequence[Steps | None] | None = None,
        subtasks: Sequence[str | None] | None = None,
        robot: str | None = None,
        seed: int | None = None,
        grippers_open: GrippersOpen | None = None,
    ) -> Chunk:
        """`predict` for B episodes of one robot at once, giving `[B, H, width]`."""
        robot, told = self.choose(robot), zip(*_columns(observations, instructions, subtasks), strict=True)
        subtasks = self.subtasks([Request(_listed(x), words, None, 0, subtask=step) for x, words, step in told], robot)
        batch = self.prepare(observations, instructions, goals, robot, demonstrations, subtasks)
        seed, self._calls = self._calls if seed is None else seed, self._calls + 1
        return self.commands(self._plan(batch, observations, robot, seed), robot, grippers_open)

    def generate(self, image: np.ndarray | None = None, question: str = "", *, start: str = "") -> str:
        """A caption of an RGB `image` `[height, width, 3]`, an answer to a `question`, or text, from `start` on."""
        return self.generate_batch([image], [question], starts=[start])[0]

    def generate_batch(
        self,
        images: Sequence[np.ndarray | None],
        questions: Sequence[str] | None = None,
        *,
        starts: Sequence[str] | None = None,
    ) -> list[str]:
        """`generate` for B examples at once."""
        if self.author is None or not self.description.texts:
            raise OctojaxError("This policy was not trained on any text, so it writes none.")
        return self.author.write(self.author.prepare(images, questions, starts))

    def plan(self, requests: Sequence[Request], robot: str | None = None, rows: int = 0) -> np.ndarray:
        """Model-space chunks `[B, H, a]` that are relative to no state. Each depends on its own request alone.

        The model is given at least `rows` rows, so that batches of several sizes can share one compiled program.
        """
        histories, instructions, goals, seeds, guides, demonstrations, *_ = zip(*requests, strict=True)
        subtasks = self.subtasks(requests, robot := self.choose(robot), rows)
        batch = self.prepare(histories, instructions, goals, robot, demonstrations, subtasks)
        guide = Guide(*map(np.stack, zip(*guides, strict=True))) if any(guides) else None
        return self._plan(batch, histories, robot, np.array(seeds, np.uint32), guide, rows)

    def commands(self, actions: np.ndarray, robot: str | None, grippers_open: GrippersOpen | None = None) -> Chunk:
        """Model-space chunks `[B, H, a]` in the robot's own units and within its limits."""
        fields = self.robots[self.choose(robot)].spec.actions_to_robot(actions, grippers_open)
        _require_finite(*fields.values())
        if len(fields) == 1:
            return fields.popitem()[1]
        return {field.removeprefix("action/"): values for field, values in fields.items()}

    def sample(
        self, observation: Observation, task: Task, mask: np.ndarray, seed: Array, guide: Guide | None = None
    ) -> np.ndarray:
        """Normalized chunks `[B, H, A]` from prepared tensors. `mask` `[B, A]` marks each row's robot's columns."""
        self.require_actions()
        if guide and not self.description.model.guidable:
            raise OctojaxError(UNGUIDABLE)
        task = self._text_encoder(task) if self._text_encoder else task
        return np.asarray(self._sample(observation, task, mask, seed, guide))

    def _plan(
        self,
        batch: Batch,
        histories: Sequence[History],
        robot: str,
        seed: Array,
        guide: Guide | None = None,
        rows: int = 0,
    ) -> np.ndarray:
        spec, codec = self.robots[robot].spec, self.robots[robot].action
        anchors = self._writers[robot].anchors([_listed(history)[-1] for history in histories])
        if guide:
            weights = (guide.weights[..., None] * codec.mask).astype(np.float32)
            wanted = codec.encode(relative.subtract(spec, guide.chunk, anchors))
            guide = Guide(np.clip(wanted, -ACTION_RANGE, ACTION_RANGE), weights)
        inputs = batch.observation, batch.task, np.tile(codec.mask, (size := len(histories), 1)), seed, guide
        if rows > size:
            inputs = jax.tree.map(lambda x: x[np.arange(rows) % size], inputs)
        _require_finite(actions := codec.decode(self.sample(*inputs)[:size]))
        return relative.add(spec, actions, anchors)

    def checked(self, observation: RawObservation, robot: str | None = None) -> RawObservation:
        """A copy of the fields that the policy reads. It raises what `predict` would."""
        theirs = planner.writer.checked(observation) if (planner := self.planner(robot)) else {}
        return {**theirs, **self._writers[self.choose(robot)].checked(observation)}

    def require_actions(self) -> None:
        if not self.description.model.acts:
            raise OctojaxError(
                "This is a planner, which gives subtasks and no actions. Name it with --planner, or planner=, beside "
                "a policy that takes instructions."
            )

    def checked_task(
        self, instruction: str | None, goal: RawObservation | None, robot: str | None = None
    ) -> RawObservation | None:
        """A copy of the goal, if there is one. It raises what `predict` would."""
        writer = self._writers[self.choose(robot)]
        if planner := self.planner(robot):
            planner.check(instruction)
        else:
            writer.write_task(self.description.layout.blank(1), 0, instruction, goal)
        return None if goal is None else writer.checked(goal, state=False)

    def check_subtask(self, instruction: str | None, subtask: str, robot: str | None = None) -> None:
        """Raises what `predict` would."""
        if not self.planner(robot):
            raise OctojaxError(_NO_SUBTASKS)
        self._writers[self.choose(robot)].write_task(self.description.layout.blank(1), 0, instruction, None, subtask)

    def checked_demonstration(self, steps: Steps | None, robot: str | None = None) -> Steps | None:
        """A copy of what the policy reads of it. It raises what `predict` would."""
        return None if steps is None else self._writers[self.choose(robot)].checked_demonstration(steps)

    def prepare(
        self,
        observations: Sequence[History],
        instructions: Sequence[str | None] | None = None,
        goals: Sequence[RawObservation | None] | None = None,
        robot: str | None = None,
        demonstrations: Sequence[Steps | None] | None = None,
        subtasks: Sequence[str | None] | None = None,
    ) -> Batch:
        """Exactly what the model is shown for these inputs."""
        rows = zip(*_columns(observations, demonstrations, instructions, goals, subtasks), strict=True)
        batch, writer = self.description.layout.blank(len(observations)), self._writers[self.choose(robot)]
        for row, (history, shown, *task) in enumerate(rows):
            writer.write_history(batch, row, _listed(history), shown)
            writer.write_task(batch, row, *task)
        return batch

    def choose(self, robot: str | None) -> str:
        """The name in `robots` that is meant. None will do if there is only one robot."""
        if not self.robots:
            raise OctojaxError("This policy was trained on text alone, and drives no robot. It has `generate`.")
        if robot is None and self._several:
            raise OctojaxError(f"This policy drives several robots. Pass robot=, one of: {', '.join(self.robots)}.")
        if robot is not None and robot not in self.robots:
            raise OctojaxError(f"This policy has no robot '{robot}'. {suggest(robot, self.robots)}")
        if (robot := robot or next(iter(self.robots))) in self.description.untrained:
            warnings.warn(f"This policy was never trained on {robot}, whose share was 0.", stacklevel=2)
        return robot
