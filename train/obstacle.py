"""Two ways round an obstacle: how each head copes with demonstrations that go left and right equally often."""

import argparse
from collections import defaultdict
from pathlib import Path

import gymnasium
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import octojax
from octojax.checkpoint.store import Checkpoint
from octojax.evaluate.rates import Rate
from octojax.policy import Policy
from octojax.sim import obstacle

HEADS = {
    "mse": {"kind": "mse"},
    "mixture": {"kind": "mixture"},
    "bins": {"kind": "bins"},
    "cvae": {"kind": "cvae"},
    "cvae-0.01": {"kind": "cvae", "kl_weight": 0.01},
    "diffusion": {"kind": "diffusion"},
    "flow": {"kind": "flow"},
}
ALSO_SAMPLED, HORIZON = ("bins", "cvae", "cvae-0.01"), 8

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--starts", type=int, default=100, help="each is demonstrated once on each side")
parser.add_argument("--steps", type=int, default=3000)
parser.add_argument("--episodes", type=int, default=100, help="for each seed")
parser.add_argument("--seeds", type=int, default=1)
parser.add_argument("--heads", nargs="+", choices=HEADS, default=HEADS)
arguments = parser.parse_args()

data = obstacle.record_obstacle(arguments.out / "demonstrations", arguments.starts)
settings = {"data.cameras": {}, "data.horizon": HORIZON, "data.validation_share": 0, "model.depth": 1}
settings |= {"steps": arguments.steps, "save_every": arguments.steps, "log_every": 500, "batch_size": 128}
latest, paths, successes = {}, defaultdict(list), defaultdict(list)
gymnasium.register("Obstacle-v0", lambda: obstacle.Obstacle(latest))


def sampling(run: Path) -> Policy:
    """The run's policy with its head at temperature 1."""
    checkpoint = Checkpoint.find(run)
    values = checkpoint.description.model_dump()
    values["model"]["head"]["temperature"] = 1
    return Policy(checkpoint.description.model_validate(values), checkpoint.weights())


for seed in range(arguments.seeds):
    for head in arguments.heads:
        overrides = settings | {f"model.head.{key}": value for key, value in HEADS[head].items()}
        run = octojax.train("octo-tiny", [data], out=arguments.out / f"{head}-{seed}", seed=seed, overrides=overrides)
        policies = {head: octojax.load(run)} | ({f"{head}, sampled": sampling(run)} if head in ALSO_SAMPLED else {})
        for name, policy in policies.items():
            how = {"seed": seed * arguments.episodes, "execution_horizon": HORIZON}
            trials = octojax.roll_out(policy, "Obstacle-v0", arguments.episodes, **how).trials
            paths[name] += [np.array(latest[trial.seed]) for trial in trials]
            successes[name].append([trial.success for trial in trials])


def share(outcomes: list[bool]) -> str:
    rate = Rate.of(outcomes)
    return "{:.0f}% ({:.0f} to {:.0f})".format(*100 * np.array([rate.value, *rate.interval]))


print("| Head | Success | By seed | Left | Right | Keeps to one route | Switches |\n" + "|---" * 7 + "|")
figure = Figure(figsize=(9, 5.2), layout="constrained")
for number, (name, found) in enumerate(paths.items()):
    won, routes = np.ravel(successes[name]), np.array(list(map(obstacle.route, found)))
    chunks = np.array([obstacle.commitment(path[: HORIZON + 1]) for path in found])
    by_seed = ", ".join(f"{np.mean(seed):.0%}" for seed in successes[name])
    shares = map(share, (routes == "left", routes == "right", chunks == "keeps", chunks == "switches"))
    print(f"| {' | '.join([name, share(won), by_seed, *shares])} |")

    axes = figure.add_subplot(2, 5, number + 1, title=name, aspect=1, xlim=(-0.9, 0.9), ylim=(-1.2, 1.3))
    axes.set_axis_off()
    axes.add_patch(Circle((0, 0), obstacle.RADIUS, color="0.75"))
    axes.add_patch(Circle(obstacle.GOAL, obstacle.REACHED, fill=False, zorder=3))
    for path, success in zip(found[::5], won[::5], strict=True):
        axes.plot(*path.T, color="C0" if success else "C3", linewidth=0.6, alpha=0.5)
figure.savefig(arguments.out / "obstacle.png", dpi=90)
