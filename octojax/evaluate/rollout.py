"""Runs a policy in Gymnasium environments, many episodes at a time."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from octojax.errors import OctojaxError
from octojax.evaluate.environments import Begin, Environments, Maker, Seen
from octojax.evaluate.roughness import roughness
from octojax.execution import Execution
from octojax.policy import Policy
from octojax.policy.executor import Executor
from octojax.policy.request import Request

_ENDLESS = 20_000
_WITHOUT_GOALS = "It learned from goal images alone. Train with --set data.goal_share=0 --set data.goal_fallback=false."


@dataclass
class Episode:
    task: str
    seed: int
    instruction: str = ""
    success: bool = False
    steps: int = 0
    score: float | None = None
    roughness: float | None = None
    rate_hz: float | None = None
    frames: list[Any] = field(default_factory=list)


class _Requests:
    """Gathers the executors' requests, and answers them in batches of one size so that one program is compiled."""

    def __init__(self, policy: Policy, robot: str, size: int) -> None:
        self._policy, self._robot, self._size = policy, robot, size
        self.waiting: dict[int, tuple[Request, Future[np.ndarray]]] = {}

    def submit(self, slot: int, request: Request) -> Future[np.ndarray]:
        self.waiting[slot] = request, Future()
        return self.waiting[slot][1]

    def answer(self) -> None:
        requests, futures = zip(*self.waiting.values(), strict=True)
        for future, chunk in zip(futures, self._policy.plan(requests, self._robot, self._size), strict=True):
            future.set_result(chunk)
        self.waiting.clear()


def rollouts(
    policy: Policy,
    tasks: Mapping[str, Maker],
    seeds: Sequence[int],
    execution: Execution | None = None,
    *,
    robot: str | None = None,
    instruct: Callable[[int], str] | None = None,
    filmed: int = 0,
    parallel: int = 50,
    workers: int = 0,
    max_steps: int | None = None,
) -> Iterator[Episode]:
    """An episode of each task for each seed, as they end. None depends on `parallel`, `workers` or the others.

    The environments follow the convention of `octojax.sim.adapters`. `instruct` gives a seed's instruction in place of
    theirs. The first `filmed` episodes of each task keep their rendered frames.
    """
    robot, size = policy.choose(robot), min(parallel, len(tasks) * len(seeds))
    body, requests = policy.robots[robot], _Requests(policy, robot, size)
    settings = (execution or policy.description.execution).model_dump()
    executors = [Executor(policy, robot=robot, submit=partial(requests.submit, n), **settings) for n in range(size)]
    left = {task: deque(Begin(task, seed, n < filmed) for n, seed in enumerate(seeds)) for task in tasks}
    running: dict[int, tuple[Episode, list[np.ndarray]]] = {}

    def begin(slot: int, task: str = "") -> Begin:
        """A slot stays with its task while it can, because environments are slow to make."""
        if not left.get(task):
            busy = Counter(episode.task for episode, _ in running.values())
            task = max(left, key=lambda name: len(left[name]) / (1 + busy[name]))
        order = left[task].popleft()
        running[slot] = Episode(task, order.seed), []
        return order

    def start(episode: Episode, executor: Executor, seen: Seen) -> None:
        episode.rate_hz, rate = seen.rate_hz, body.spec.control_hz
        if rate and seen.rate_hz and not np.isclose(rate, seen.rate_hz, rtol=0.01):
            raise OctojaxError(f"This policy acts at {rate:g} Hz, and {episode.task} runs at {seen.rate_hz:g} Hz.")
        if seen.starts and len(seeds) > seen.starts:
            reason = f"{episode.task} has {seen.starts} starts, so more episodes would not be independent trials"
            raise OctojaxError(f"{reason}. Pass --episodes {seen.starts}.")
        episode.instruction = instruct(episode.seed) if instruct else seen.info.get("instruction", "")
        told = episode.instruction if body.language or instruct else None
        goal = seen.info.get("goal") if body.goals and not told else None
        if not told and goal is None and (body.language or body.goals):
            remedy = "Pass --instruction." if body.language else _WITHOUT_GOALS
            raise OctojaxError(f"{episode.task} gives no instruction or goal that this policy takes. {remedy}")
        executor.reset(told, goal=goal, seed=episode.seed)

    with closing(Environments(tasks, min(workers, size))) as environments:
        orders: dict[int, Any] = {slot: begin(slot) for slot in range(size)}
        while running:
            answers, orders = environments.run(orders), {}
            for slot, seen in answers.items():
                (episode, actions), executor = running[slot], executors[slot]
                if not actions:
                    start(episode, executor, seen)
                with _naming(episode, len(actions)):
                    _note(episode, seen)
                    if not (seen.done or len(actions) == max_steps):
                        executor.observe(seen.observation)
                        continue
                episode.steps, episode.roughness = len(actions), roughness(body.spec, np.array(actions))
                yield running.pop(slot)[0]
                if any(left.values()):
                    orders[slot] = begin(slot, episode.task)
            # Those that can go on do so first, so that a batch has a request from every episode.
            if running and len(requests.waiting) == len(running):
                requests.answer()
            for slot in running.keys() - requests.waiting.keys() - orders.keys():
                orders[slot] = executors[slot].take()
                running[slot][1].append(executors[slot].taken)
                if len(running[slot][1]) > (max_steps or _ENDLESS):
                    raise OctojaxError(f"An episode has not ended in {_ENDLESS:,} steps. Set a limit with --max-steps.")


@contextmanager
def _naming(episode: Episode, step: int) -> Iterator[None]:
    try:
        yield
    except OctojaxError as error:
        raise OctojaxError(f"{episode.task}, seed {episode.seed}, step {step}: {error}") from None


def _note(episode: Episode, seen: Seen) -> None:
    episode.success |= bool(seen.info.get("success"))
    if (score := seen.info.get("score")) is not None:
        if not math.isfinite(score):
            raise OctojaxError(f"The environment's score is {score}.")
        episode.score = float(score if episode.score is None else max(score, episode.score))
    if seen.frame is not None:
        episode.frames.append(seen.frame)
