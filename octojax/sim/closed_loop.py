"""Closed-loop evaluation from an environment's name to its results and videos."""

import inspect
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from octojax.console import say, track
from octojax.errors import OctojaxError, suggest
from octojax.evaluate.figures import save_video
from octojax.evaluate.results import RESULTS_FILE, Results, Trial
from octojax.evaluate.rollout import rollouts
from octojax.policy import Policy
from octojax.policy.execution import Execution, Kind
from octojax.robot.spec import RobotSpec
from octojax.sim import adapters
from octojax.sim.adapters import registered
from octojax.sim.record import EVALUATION_SEEDS

_LIGHT = ("tabletop", "pusht")
"""Quicker to step than to reach in another process."""
_REGISTERED_SEEDS = 1 << 30
"""Far from the seeds that people record with, and within the 32 bits that some environments take."""


def find_tasks(env: str, spec: RobotSpec, arguments: Mapping[str, Any], filmed: bool) -> adapters.Tasks:
    name, _, selection = env.partition("/")
    if name not in adapters.ADAPTERS:
        return registered.tasks(env, filmed, **arguments)
    tasks = adapters.adapter(name).tasks
    known = list(inspect.signature(tasks).parameters)[2:]
    for key in arguments.keys() - known:
        raise OctojaxError(f"{name} takes no argument '{key}'. {suggest(key, known)}")
    return tasks(selection, spec, **arguments)


def roll_out(
    policy: Policy,
    env: str,
    episodes: int = 50,
    *,
    executor: Kind = "receding",
    robot: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    instruction: str | None = None,
    seed: int = 0,
    max_steps: int | None = None,
    out: str | Path | None = None,
    videos: int = 2,
    parallel: int | None = None,
    workers: int | None = None,
    name: str = "policy",
    **execution: Any,
) -> Results:
    """Runs `episodes` of each task, numbered from `seed`. `execution` holds the other fields of `Execution`.

    `out` is a new folder for results.json, and for the first `videos` episodes of each task.
    """
    robot, arguments, folder = policy.choose(robot), dict(env_args or {}), Path(out) if out else None
    settings = Execution.parse({"kind": executor, **execution}, "the executor")
    if episodes < 1 or seed < 0:
        raise OctojaxError("Evaluation needs at least one episode, and a seed of 0 or more.")
    if folder and (folder / RESULTS_FILE).exists():
        raise OctojaxError(f"{folder} already holds results. Choose another folder.")
    tasks = find_tasks(env, policy.robots[robot].spec, arguments, filmed=bool(folder and videos))
    if folder:
        folder.mkdir(parents=True, exist_ok=True)  # fails now, and not after the episodes

    kind = env.partition("/")[0]
    first = seed + (EVALUATION_SEEDS if kind in adapters.ADAPTERS else _REGISTERED_SEEDS)
    if workers is None:
        workers = min(os.cpu_count() or 1, 16) if kind in adapters.ADAPTERS and kind not in _LIGHT else 0
    horizon = policy.description.layout.horizon
    say(
        f"{episodes} episodes of each of {len(tasks)} task(s). Executor: {settings.kind}, with a prediction horizon of "
        f"{horizon}, an execution horizon of {settings.stride} and a delay of {settings.delay}"
    )
    running = rollouts(
        policy,
        tasks,
        range(first, first + episodes),
        settings,
        robot=robot,
        instruct=(lambda _: instruction) if instruction else None,
        filmed=videos if folder else 0,
        parallel=parallel or (4 * workers if workers else 50),
        workers=workers,
        max_steps=max_steps,
    )
    trials = []
    for episode in track(running, "Episodes", len(tasks) * episodes):
        if folder and episode.frames:
            stem = re.sub(r"[^\w-]+", "_", episode.task)[:150]
            file = f"{stem}-{episode.seed - first + seed}-{'success' if episode.success else 'failure'}.mp4"
            save_video(episode.frames, episode.rate_hz or policy.rate_hz(robot) or 30, folder / "videos" / file)
        fields = {key: value for key, value in vars(episode).items() if key in Trial.model_fields}
        trials.append(Trial(**fields, seen=policy.description.saw(robot, episode.instruction)))

    order = {task: number for number, task in enumerate(tasks)}
    world = {"env": kind if kind in adapters.ADAPTERS else env, **arguments, "max_steps": max_steps}
    world["robot"] = (arguments.get("robot") or policy.robots[robot].spec.name) if kind == "tabletop" else None
    results = Results(
        policy=name,
        world={key: value for key, value in world.items() if value is not None},
        execution=settings.model_dump() | {"execution_horizon": settings.stride},
        trials=tuple(sorted(trials, key=lambda trial: (order[trial.task], trial.seed))),
    )
    if folder:
        results.save(folder)
    return results
