"""Chunks of actions in model space: the recorded ones, the policy's and the baselines'."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from octojax.console import track
from octojax.data import order
from octojax.errors import OctojaxError
from octojax.evaluate.offline.frames import BATCH, Frames
from octojax.policy import Policy
from octojax.robot import RobotSpec, relative
from octojax.robot.checks import why_not_relative
from octojax.robot.component import spans
from octojax.types import Batch, Observation, Task


class Still(NamedTuple):
    """What holding still means for one component."""

    words: str
    zero: bool = False
    state: str | None = None
    """With neither of these, it is the previous command."""


def stillness(spec: RobotSpec, name: str) -> Still | None:
    """None if the spec does not say enough."""
    part = spec.action[name]
    if part.differential:
        # Zero is no turn in any three angles, but a quaternion of unknown order has its 1 at either end.
        return None if part.form == "unknown" and part.model_size > 3 else Still("no motion", zero=True)
    if part.kind == "gripper":
        return Still("the gripper as it was")
    if part.mode != "absolute":
        return None
    fits = [key for key in spec.state if not why_not_relative(part.model_copy(update={"relative_to": key}), spec.state)]
    fits = [name] if name in fits else [key for key in fits if key not in spec.action]
    if state := part.relative_to or (fits[0] if len(fits) == 1 else None):
        return Still(f"the state '{state}'", state=state)
    return Still("the previous target, since no state matches it")


def recorded(frames: Frames, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chunks `[N, H, a]` from these steps `[N]`, and their mask `[N, H]`, which is false past the episode's end."""
    rows, ends = steps[:, None] + np.arange(frames.layout.horizon), frames.edges[frames.episode_of(steps) + 1, None]
    # Not the batch's, which normalization has robbed of any column that was constant in training.
    return frames.source.steps["action"][np.minimum(rows, ends - 1)].astype(float), rows < ends


def baselines(frames: Frames, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chunks `[N, H, a]` that hold still, and those that repeat the last action.

    At an episode's start there is none to repeat, so both hold still. Where that takes a previous command, the
    first stands in, which can only favour the baselines.
    """
    spec, columns, first = frames.body.spec, frames.source.steps, frames.edges[frames.episode_of(steps)]
    last = columns["action"][np.maximum(steps - 1, first)].astype(float)
    still = last.copy()
    for name, span in spans(spec.action).items():
        if (meaning := stillness(spec, name)) and meaning.zero:
            still[:, span] = 0
        elif meaning and meaning.state:  # a state that the policy does not read may have gaps
            pose = columns["state"][steps][:, spans(spec.state)[meaning.state]]
            still[:, span] = np.where(np.isfinite(pose).all(1, keepdims=True), pose, last[:, span])
    last = np.where((steps == first)[:, None], still, last)
    return np.repeat(still[:, None], frames.layout.horizon, 1), np.repeat(last[:, None], frames.layout.horizon, 1)


def anchors(frames: Frames, steps: np.ndarray) -> dict[str, np.ndarray]:
    return relative.anchors(frames.body.spec, frames.source.steps["state"][steps])


class Query(NamedTuple):
    """One batch of frames to put to a policy."""

    policy: Policy
    frames: Frames
    steps: np.ndarray  # [n]
    batch: Batch
    seed: int

    @property
    def intact(self) -> np.ndarray:
        """`[n]`: false where a corrupt frame was skipped."""
        return np.asarray(self.batch.observation.step_mask[: len(self.steps), -1])

    def commands(self, observation: Observation, task: Task, reseed: bool = False) -> np.ndarray:
        """The chunks `[n, H, a]` as the robot would get them: as targets and not offsets, and within its limits."""
        body, spec = self.frames.body, self.frames.body.spec
        sampled = self.policy.sample(observation, task, np.tile(body.action.mask, (BATCH, 1)), self.seed + reseed)
        actions = body.action.decode(np.asarray(sampled)[: len(self.steps)])
        if not np.isfinite(actions[self.intact]).all():
            raise OctojaxError(f"The model's output on {self.frames.source.name} is not finite. Try an earlier step.")
        actions = relative.add(spec, actions, anchors(self.frames, self.steps))
        for part, span in zip(spec.action.values(), spans(spec.action).values(), strict=True):
            values = actions[..., span]
            values[...] = values >= 0.5 if part.relative_gripper else part.to_model(part.to_robot(values, spec.stride))
        return actions


def queries(policy: Policy, frames: Frames, steps: np.ndarray, seed: int, title: str) -> Iterator[Query]:
    for start in track(range(0, len(steps), BATCH), f"{title} on {frames.source.name}"):
        some = steps[start : start + BATCH]
        yield Query(policy, frames, some, frames.batch(some), order.stream_key(seed, title, start) % 2**30)
