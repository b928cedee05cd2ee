"""Measures success on phrasings that training never showed, with and without instruction augmentation.

Two policies read their instructions through the same frozen sentence encoder, and learn from the same demonstrations.
One hears only the recorded phrasing, and the other hears a paraphrase half of the time.
"""

import argparse
import itertools
import json
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import octojax
from octojax.evaluate.rates import Rate
from octojax.evaluate.rollout import rollouts
from octojax.policy import Policy
from octojax.sim import Tabletop
from octojax.sim.record import EVALUATION_SEEDS, record
from octojax.sim.scene import OBJECTS, TARGETS
from octojax.sim.tasks import STANDARD_SKILL

RECORDED = "put the {thing} on the {target}"
AUGMENTATION = (
    "place the {thing} on the {target}",
    "move the {thing} to the {target}",
    "pick up the {thing} and set it on the {target}",
    "the {thing} goes on the {target}",
    "please bring the {thing} over to the {target}",
    "grab the {thing} and leave it on the {target}",
    "{thing} onto {target}",
    "I want the {thing} on top of the {target}",
)
UNSEEN = (
    "lay the {thing} on the {target}",
    "transfer the {thing} to the {target}",
    "take the {thing} and drop it onto the {target}",
    "could you carry that {thing} to the {target}?",
    "the {target} is where the {thing} belongs",
    "make sure the {thing} ends up on the {target}",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, help="run again, it reuses the data and the policies")
parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--demonstrations", type=int, default=3000)
parser.add_argument("--steps", type=int, default=4000)
parser.add_argument("--scenes", type=int, default=100, help="for each phrasing")
arguments = parser.parse_args()

data, table = arguments.out / "data", arguments.out / "paraphrases.json"
if not any(data.glob("[!.]*")):
    record(data, "gantry", arguments.demonstrations, [STANDARD_SKILL])
pairs = [{"thing": thing, "target": target} for thing, target in itertools.product(OBJECTS, TARGETS)]
table.write_text(json.dumps({RECORDED.format(**p): [text.format(**p) for text in AUGMENTATION] for p in pairs}))


def outcomes(policy: Policy, number: int, phrasing: str) -> list[bool]:
    """Each phrasing has its own scenes of the standard suite, so that pooled trials are independent."""
    make_env, first = partial(Tabletop, "gantry", STANDARD_SKILL), EVALUATION_SEEDS + number * arguments.scenes
    env = make_env()

    def instruct(seed: int) -> str:
        env.reset(seed=seed)
        return phrasing.format(thing=env.goal.thing.name, target=env.goal.target.name)

    episodes = rollouts(policy, {phrasing: make_env}, range(first, first + arguments.scenes), instruct=instruct)
    return [episode.success for episode in episodes]


rates = {}
for name, paraphrases in {"without": None, "with": str(table)}.items():
    language = {"encoder": arguments.encoder, "min_tokens": 16, "paraphrases": paraphrases}
    settings = {"data.language": language, "steps": arguments.steps}
    policy = octojax.load(octojax.train("rt1-tiny", [data], out=arguments.out / name, overrides=settings))
    found = [outcomes(policy, *item) for item in enumerate((RECORDED, *UNSEEN))]
    rates[f"{name.capitalize()} augmentation"] = [*map(Rate.of, found), Rate.of(itertools.chain(*found[1:]))]

labels = [text.format(thing="X", target="Y") for text in (f"{RECORDED} (recorded)", *UNSEEN, "All unseen phrasings")]
print(f"| Phrasing | {' | '.join(rates)} |\n|---|---|---|")
for label, *row in zip(labels, *rates.values(), strict=True):
    print(f"| {label} | {' | '.join(map(str, row))} |")

figure = Figure(figsize=(7, 3.6), layout="constrained")
axes = figure.subplots()
for shift, (name, column) in zip((-0.15, 0.15), rates.items(), strict=True):
    values, bounds = np.array([rate.value for rate in column]), np.array([rate.interval for rate in column])
    axes.errorbar(100 * values, np.arange(len(labels)) + shift, xerr=100 * abs(bounds.T - values), fmt="o", label=name)
axes.set_yticks(range(len(labels)), labels)
axes.set(xlabel="success, %, with 95% intervals", xlim=(-2, 102), ylim=(len(labels) - 0.5, -0.5))
axes.grid(axis="x", alpha=0.3)
figure.legend(loc="outside upper right", ncols=2, frameon=False)
figure.savefig(arguments.out / "paraphrases.png", dpi=100)
