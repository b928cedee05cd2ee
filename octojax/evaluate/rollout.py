"""Runs a policy in Gymnasium environments, many episodes at a time."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from octojax.policy import Policy

_PARALLEL = 50


@dataclass
class Episode:
    seed: int
    instruction: str
    success: bool = False
    steps: int = 0
    frames: list[Any] = field(default_factory=list)


def rollouts(
    policy: Policy,
    make_env: Callable[[], gymnasium.Env[Any, Any]],
    seeds: Sequence[int],
    *,
    robot: str | None = None,
    instructions: Sequence[str] | None = None,
    filmed: int = 0,
) -> list[Episode]:
    """One episode for each seed, replanning at every step.

    The environment's `info` must hold `instruction` after a reset and `success` at the end. `instructions` tells the
    policy something else instead. The first `filmed` episodes keep their rendered frames.
    """
    envs = [make_env() for _ in seeds[:_PARALLEL]]
    episodes: list[Episode] = []
    histories: list[deque[Any]] = [deque(maxlen=policy.description.layout.history) for _ in envs]
    told = [""] * len(envs)
    running: dict[int, int] = {}  # the episode in each environment

    def observe(slot: int, observation: Any) -> None:
        histories[slot].append(observation)
        if running[slot] < filmed:
            episodes[running[slot]].frames.append(envs[slot].render())

    def begin(slot: int) -> None:
        number = running[slot] = len(episodes)
        observation, info = envs[slot].reset(seed=seeds[number])
        told[slot] = info["instruction"] if instructions is None else instructions[number]
        episodes.append(Episode(seeds[number], told[slot]))
        histories[slot].clear()
        observe(slot, observation)

    for slot in range(len(envs)):
        begin(slot)
    tick = 0
    while running:
        # Finished environments stay in the batch, so that its shape compiles once.
        actions = np.asarray(policy.predict_batch(histories, told, robot=robot, seed=(tick := tick + 1)))[:, 0]
        for slot, number in list(running.items()):
            observation, _, terminated, truncated, info = envs[slot].step(actions[slot])
            episodes[number].steps += 1
            observe(slot, observation)
            if terminated or truncated:
                episodes[number].success = bool(info["success"])
                del running[slot]
                if len(episodes) < len(seeds):
                    begin(slot)
    for env in envs:
        env.close()
    return episodes
