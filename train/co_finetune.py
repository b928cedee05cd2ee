"""RT-2's question: what does a model that answers questions keep, when it is fine-tuned with and without them?

Only the questions name the objects in Spanish. Run again, it resumes.
"""

import argparse
from functools import partial
from pathlib import Path

import octojax
from octojax.evaluate.rates import Rate
from octojax.evaluate.rollout import rollouts
from octojax.policy import Policy
from octojax.sim import Tabletop, captions
from octojax.sim.record import EVALUATION_SEEDS, record

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--questions", type=int, default=30_000)
parser.add_argument("--demonstrations", type=int, default=3000)
parser.add_argument("--pretraining-steps", type=int, default=3000)
parser.add_argument("--steps", type=int, default=5000, help="of each fine-tuning run")
parser.add_argument("--scenes", type=int, default=200)
arguments = parser.parse_args()

out, seeds = arguments.out, range(EVALUATION_SEEDS, EVALUATION_SEEDS + arguments.scenes)
questions, robot = out / "questions.parquet", out / "gantry"
if not questions.exists():
    captions.write_questions(out, arguments.questions)
if not any(robot.glob("[0-9]*")):
    record(robot, "gantry", arguments.demonstrations, ["place"])


def placed(policy: Policy, names: dict[str, str]) -> Rate:
    env = Tabletop()

    def instruct(seed: int) -> str:
        return " ".join(names.get(word, word) for word in env.reset(seed=seed)[1]["instruction"].split())

    return Rate.of(episode.success for episode in rollouts(policy, {"place": Tabletop}, seeds, instruct=instruct))


train = partial(octojax.train, "rt2-tiny")
pretrained = train([questions], out=out / "pretrained", steps=arguments.pretraining_steps)
print("| Training | Questions | Instructions | With Spanish names |\n|---|---|---|---|")
print(f"| Questions alone | {captions.answered(octojax.load(pretrained), seeds)} | | |")
for name, share in {"Then the robot alone": 0, "Then both": 1 / 3}.items():
    # Questions with a share of 0 are never drawn, and keep the policy able to be asked them.
    shares = {"tabletop_gantry": 1 - share, "questions": share}
    settings = {"finetune.checkpoint": str(pretrained), "data.shares": shares, "steps": arguments.steps}
    policy = octojax.load(train([robot, questions], out=out / f"share-{share:.2f}", overrides=settings))
    answers = captions.answered(policy, seeds)
    print(f"| {name} | {answers} | {placed(policy, {})} | {placed(policy, captions.SPANISH)} |")
