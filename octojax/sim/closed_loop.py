"""Closed-loop evaluation from an environment's name to its results and videos."""

import inspect
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import loky

from octojax.console import say, track
from octojax.errors import OctojaxError, suggest
from octojax.evaluate.results import RESULTS_FILE, Results, Trial
from octojax.evaluate.rollout import Episode, rollouts
from octojax.evaluate.video import save_video
from octojax.execution import Kind
from octojax.policy import Policy
from octojax.robot.spec import RobotSpec
from octojax.sim import adapters
from octojax.sim.adapters import registered
from octojax.sim.record import EVALUATION_SEEDS

_EPISODES = 50
_LIGHT = ("tabletop", "pusht")
"""Quicker to step than to reach in another process."""
_REGISTERED_SEEDS = 1 << 30
"""Far from the seeds that people record with, and within the 32 bits that some environments take."""
_CUT_SHORT = "This evaluation was cut short. It holds the episodes that ended first, so its rates are biased."


def find_tasks(
    env: str, spec: RobotSpec, arguments: Mapping[str, Any], filmed: bool, limit: int | None = None
) -> adapters.Tasks:
    name, _, selection = env.partition("/")
    if name not in adapters.ADAPTERS:
        return registered.tasks(env, filmed, limit, **arguments)
    tasks = adapters.adapter(name).tasks
    known = list(inspect.signature(tasks).parameters)[2:]
    for key in arguments.keys() - known:
        raise OctojaxError(f"{name} takes no argument '{key}'. {suggest(key, known)}")
    return tasks(selection, spec, **arguments)


def roll_out(
    policy: Policy,
    env: str,
    episodes: int | None = None,
    *,
    executor: Kind | None = None,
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
    settings = policy.description.execution.changed(executor, **execution)
    if folder and (folder / RESULTS_FILE).exists():
        raise OctojaxError(f"{folder} already holds results. Choose another folder.")
    kind, spec = env.partition("/")[0], policy.robots[robot].spec
    adapter = adapters.adapter(kind) if kind in adapters.ADAPTERS else None
    episodes = getattr(adapter, "EPISODES", _EPISODES) if episodes is None else episodes
    if episodes < 1 or seed < 0:
        raise OctojaxError("Evaluation needs at least one episode, and a seed of 0 or more.")
    if max_steps and getattr(adapter, "JUDGES_LAST_STEP", False):
        raise OctojaxError(f"{kind} judges an episode at its own last step, so it takes no --max-steps.")
    tasks = find_tasks(env, spec, arguments, bool(folder and videos), max_steps)
    first = seed + (EVALUATION_SEEDS if adapter else _REGISTERED_SEEDS)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)  # fails now, and not after the episodes
    if workers is None:
        workers = min(loky.cpu_count(), 16) if adapter and kind not in _LIGHT else 0
    world = {"env": kind if adapter else env, **arguments} | ({"max_steps": max_steps} if max_steps else {})
    if kind == "tabletop":
        world.setdefault("robot", spec.name.removeprefix("tabletop_"))
    world = json.loads(json.dumps(world, default=repr))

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
    trials, order = list[Trial](), {task: number for number, task in enumerate(tasks)}

    def results(*notes: str) -> Results:
        ordered = sorted(trials, key=lambda trial: (order[trial.task], trial.seed))
        how = settings.model_dump() | {"execution_horizon": settings.stride}
        return Results(policy=name, world=world, execution=how, trials=tuple(ordered), notes=notes)

    try:
        for episode in track(running, "Episodes", len(tasks) * episodes):
            fields = {key: value for key, value in vars(episode).items() if key in Trial.model_fields}
            trials.append(Trial(**fields, seen=policy.description.saw(robot, episode.instruction)))
            if folder and episode.frames:
                rate = episode.rate_hz or policy.rate_hz(robot) or 30
                save_video(episode.frames, rate, folder / "videos" / _video_name(episode, episode.seed - first + seed))
    except BaseException:
        if folder and trials:
            say(f"The {len(trials)} episodes that ended are in {results(_CUT_SHORT).save(folder, 'partial.json')}.")
        raise
    whole = results()
    if folder:
        whole.save(folder)
    return whole


def _video_name(episode: Episode, number: int) -> str:
    task = re.sub(r"[^\w-]+", "_", episode.task)[:150]
    return f"{task}-{number}-{'success' if episode.success else 'failure'}.mp4"
