"""Environments in numbered slots, stepped together in this process or in several others."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium
import loky
import numpy as np

from octojax.errors import OctojaxError

Maker = Callable[[], gymnasium.Env[Any, Any]]


class Begin(NamedTuple):
    task: str
    seed: int
    filmed: bool


class Seen(NamedTuple):
    observation: Any
    done: bool
    info: dict[str, Any]
    """Whichever of `instruction`, `goal`, `success` and `score` the environment gave."""
    rate_hz: float | None
    frame: Any
    starts: int | None
    """How many different starts the task has, if they are few."""


Orders = Mapping[int, Begin | np.ndarray | dict[str, np.ndarray]]
"""For each slot, an episode to begin or an action to take."""


class _Slots:
    def __init__(self, tasks: Mapping[str, Maker]) -> None:
        self._tasks, self._open = tasks, dict[int, tuple[Begin, gymnasium.Env[Any, Any]]]()

    def run(self, orders: Orders) -> dict[int, Seen]:
        return {slot: self._follow(slot, order) for slot, order in orders.items()}

    def _follow(self, slot: int, order: Any) -> Seen:
        if isinstance(order, Begin):
            if slot in self._open and self._open[slot][0].task != order.task:
                self._open.pop(slot)[1].close()
            env = self._open[slot][1] if slot in self._open else self._tasks[order.task]()
            self._open[slot] = (episode := order), env
            (observation, info), done = env.reset(seed=order.seed), False
        else:
            episode, env = self._open[slot]
            if isinstance(order, np.ndarray) and order.shape != (shape := env.action_space.shape):
                raise OctojaxError(f"This policy's actions are {list(order.shape)}, and {episode.task} takes {shape}.")
            observation, _, terminated, truncated, info = env.step(order)
            done = bool(terminated or truncated)
        told: dict[str, Any] = {key: info[key] for key in ("instruction", "goal", "success", "score") if key in info}
        frame = np.array(env.render()) if episode.filmed and env.render_mode == "rgb_array" else None
        return Seen(observation, done, told, env.metadata.get("render_fps"), frame, env.metadata.get("starts"))

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][1].close()


_HERE: list[_Slots] = []
_WORKERS_ENVIRONMENT = {
    "LP_NUM_THREADS": "0",  # Mesa's software renderer would start a thread for each core
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # loky would replace a worker that has grown, and its episodes with it
}


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _start(tasks: Mapping[str, Maker], parent: int) -> None:
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    os.dup2(2, 1)  # simulators print, and standard output is for results
    _HERE.append(_Slots(tasks))


def _run_here(orders: Orders) -> dict[int, Seen]:
    return _HERE[0].run(orders)


class Environments:
    """A slot keeps its environment until it is given another task. With no `workers`, all are in this process."""

    def __init__(self, tasks: Mapping[str, Maker], workers: int) -> None:
        self._own = _Slots(tasks)
        options = {"initializer": _start, "initargs": (tasks, os.getpid()), "env": _WORKERS_ENVIRONMENT}
        self._workers = [loky.ProcessPoolExecutor(1, **options) for _ in range(workers)]

    def run(self, orders: Orders) -> dict[int, Seen]:
        if not (count := len(self._workers)):
            return self._own.run(orders)
        shares = [{slot: order for slot, order in orders.items() if slot % count == n} for n in range(count)]
        calls = [pool.submit(_run_here, share) for pool, share in zip(self._workers, shares, strict=True) if share]
        try:
            return {slot: seen for call in calls for slot, seen in call.result().items()}
        except loky.BrokenProcessPool as error:
            raise OctojaxError(f"A simulator's process died. If memory ran out, lower --parallel.\n{error}") from None

    def close(self) -> None:
        self._own.close()
        for pool in self._workers:
            pool.shutdown(kill_workers=True)
