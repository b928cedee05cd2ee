"""Measures whether pretraining pays, for a built-in robot that was left out of it.

With each seed, it pretrains on the other robots and records a few demonstrations by the new one. It then fine-tunes on
them with the default settings, and trains on them from scratch for as many steps. The standard suite scores both.
"""

import argparse
import json
import statistics
from pathlib import Path

from scipy import stats

import octojax
from octojax.evaluate.rates import Rate
from octojax.sim import ROBOTS, SKILLS
from octojax.sim.record import record
from octojax.sim.suite import run_suite
from octojax.sim.tasks import STANDARD_SKILL

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, help="run again, it carries on where it stopped")
parser.add_argument("--robot", choices=ROBOTS, default="picker")
parser.add_argument("--demonstrations", type=int, default=50)
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--pretraining-episodes", type=int, default=3000)
parser.add_argument("--pretraining-steps", type=int, default=7000)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--scenes", type=int, default=100)
arguments = parser.parse_args()
out, new = arguments.out, arguments.robot


def recorded(robot: str, episodes: int, skills: tuple, seed: int) -> Path:
    folder = out / "data" / f"{robot}-{episodes}-{len(skills)}-{seed}"
    return folder if any(folder.glob("[!.]*")) else record(folder, robot, episodes, skills, seed)


others = [f"{recorded(robot, arguments.pretraining_episodes, SKILLS, 0)}=1" for robot in ROBOTS if robot != new]
rates: dict[str, list[Rate]] = {"fine-tuned": [], "from scratch": []}
for seed in range(arguments.seeds):
    folder, data = out / f"seed-{seed}", [recorded(new, arguments.demonstrations, (STANDARD_SKILL,), seed + 1)]
    base = octojax.train("octo-tiny", others, out=folder / "pretrained", steps=arguments.pretraining_steps, seed=seed)
    runs = (
        octojax.finetune(base, data, out=folder / "fine-tuned", steps=arguments.steps, seed=seed),
        octojax.train("octo-tiny", data, out=folder / "from-scratch", steps=arguments.steps, seed=seed),
    )
    for found, run in zip(rates.values(), runs, strict=True):
        found.append(Rate.of(episode.success for episode in run_suite(octojax.load(run), new, scenes=arguments.scenes)))

for name, found in rates.items():
    print(f"{name}: {', '.join(map(str, found))}")
gains = [100 * (ours.value - theirs.value) for ours, theirs in zip(*rates.values(), strict=True)]
# Seeds are the independent trials, since the scenes of one seed share a policy.
margin = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains) if len(gains) > 1 else float("inf")
print(f"gain: {statistics.mean(gains):.1f} points, give or take {margin:.1f} (95%, over seeds)")
(out / "success.json").write_text(json.dumps({name: [r.to_json() for r in found] for name, found in rates.items()}))
