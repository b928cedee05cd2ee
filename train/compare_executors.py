"""Compares the executors in the built-in world, when a prediction takes several control steps.

It trains one flow policy with long chunks, and runs each executor on the same scenes of the standard suite.
"""

import argparse
from pathlib import Path

import octojax
from octojax.evaluate.rates import Mean, Rate
from octojax.sim import ROBOTS
from octojax.sim.record import record
from octojax.sim.tasks import STANDARD_SKILL

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, help="run again, it reuses the data and the policy")
parser.add_argument("--robot", choices=ROBOTS, default="gantry")
parser.add_argument("--demonstrations", type=int, default=3000)
parser.add_argument("--steps", type=int, default=6000)
parser.add_argument("--delays", type=int, nargs="+", default=[2, 4])
parser.add_argument("--scenes", type=int, default=300)
arguments = parser.parse_args()

data = arguments.out / "data"
if not any(data.glob("[!.]*")):
    record(data, arguments.robot, arguments.demonstrations, [STANDARD_SKILL])
settings = {"model.head.kind": "flow", "data.horizon": 12, "steps": arguments.steps}
policy = octojax.load(octojax.train("octo-tiny", [data], out=arguments.out / "run", overrides=settings))

stride = max(arguments.delays)
cases = [("receding", 0), *((kind, d) for d in arguments.delays for kind in ("receding", "async", "ensemble", "rtc"))]
print("| Delay | Executor | Success | Steps to succeed | Roughness, mm |\n|---|---|---|---|---|")
for kind, delay in cases:
    how = {"executor": kind, "delay": delay, "execution_horizon": stride}
    trials = octojax.roll_out(policy, "tabletop", arguments.scenes, **how).trials
    steps = [trial.steps for trial in trials if trial.success]
    roughness = [1000 * trial.roughness for trial in trials if trial.roughness is not None]
    figures = [Rate.of(trial.success for trial in trials), *(Mean.of(x) if x else "" for x in (steps, roughness))]
    print(f"| {delay} | {kind} | {' | '.join(map(str, figures))} |", flush=True)
