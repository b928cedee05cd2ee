"""The command that scores a policy, on recorded data or in a simulator."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from octojax.cli.options import AsJson, Assignments, Bits, DataDir, Planner, assigned
from octojax.errors import OctojaxError

app = typer.Typer()


def _looped(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="With --env", **settings)


@app.command("eval")
def evaluate(
    checkpoint: Annotated[str, typer.Argument(metavar="CHECKPOINT", help="A run folder, one step, or an export.")],
    data: Annotated[list[str] | None, typer.Option(help="Compare with this dataset's held-out episodes.")] = None,
    env: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Roll out in an adapter, such as metaworld/MT10, or a Gymnasium id."),
    ] = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="For each dataset or task.")] = None,
    out: Annotated[Path | None, typer.Option(help="For results, plots and videos. By default, in runs/eval.")] = None,
    robot: Annotated[str | None, typer.Option(metavar="NAME", help="Which of the policy's robots.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The first episode's number, or with --data the noise's seed.")] = 0,
    data_dir: DataDir = None,
    assignments: Assignments = None,
    bits: Bits = None,
    executor: Annotated[str | None, _looped("By default, the recipe's.", metavar="receding|ensemble|async|rtc")] = None,
    execution_horizon: Annotated[int | None, _looped("Actions taken from one prediction to the next.", min=1)] = None,
    delay: Annotated[int | None, _looped("Control steps that a prediction takes.", min=0)] = None,
    decay: Annotated[float | None, _looped("The m of an ensemble's weights exp(-m * i).")] = None,
    planner: Planner = None,
    plan_every: Annotated[int | None, _looped("Control steps from one subtask to the next.", min=1)] = None,
    instruction: Annotated[str | None, _looped("Takes the place of the environment's own.")] = None,
    env_arg: Annotated[list[str] | None, _looped("An argument for the environment.", metavar="KEY=VALUE")] = None,
    max_steps: Annotated[int | None, _looped("Ends episodes sooner than the environment does.", min=1)] = None,
    videos: Annotated[int | None, _looped("Episodes to film for each task. By default, 2.", min=0)] = None,
    parallel: Annotated[int | None, _looped("Episodes that run at once, and so the batch size.", min=1)] = None,
    workers: Annotated[int | None, _looped("Processes that step environments. 0 uses this one.", min=0)] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a policy's error on held-out episodes, or its success in a simulator."""
    looped: dict[str, Any] = {"executor": executor, "execution_horizon": execution_horizon, "delay": delay}
    looped |= {"instruction": instruction, "env_args": assigned(env_arg, "--env-arg") or None, "max_steps": max_steps}
    looped |= {"decay": decay, "videos": videos, "parallel": parallel, "workers": workers}
    looped |= {"planner": planner, "plan_every": plan_every}
    looped = {key: value for key, value in looped.items() if value is not None}
    if bool(data) == bool(env):
        raise OctojaxError("Pass either --data, for errors on recorded episodes, or --env, for success in a simulator.")
    if (data and looped) or (env and (data_dir or assignments)):
        stray = f"--{next(iter(looped)).replace('_', '-').replace('args', 'arg')}" if data else "--data-dir or --set"
        raise OctojaxError(f"{stray} has no meaning with {'--data' if data else '--env'}.")

    import octojax
    from octojax.console import say, stdout

    policy = octojax.load(checkpoint, planner=looped.pop("planner", None), bits=bits)
    name = checkpoint.rstrip("/") + f" in {bits} bits" * bool(bits)
    out = out or Path("runs/eval", time.strftime(f"%Y%m%d-%H%M%S-{os.getpid()}"))
    shared: dict[str, Any] = {"out": out, "robot": robot, "seed": seed} | ({"episodes": episodes} if episodes else {})
    if env:
        with contextlib.redirect_stdout(sys.stderr):  # environments print
            results = octojax.roll_out(policy, env, name=name, **shared, **looped)
        document, tables = results.summary(), [results.table()]
    else:
        settings = assigned(assignments) | ({"data.data_dir": data_dir} if data_dir else {})
        report = octojax.score_offline(policy, data or (), overrides=settings, **shared)
        document, tables = report.to_json(), report.tables()
    if as_json:
        print(json.dumps({**document, "out": str(out)}))
    else:
        stdout.print(*tables)
    say(f"Wrote {out}")
