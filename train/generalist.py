"""Trains one Gato on a robot, a game, captions and plain text, then scores it on each. Run again, it resumes."""

import argparse
import json
import statistics
from pathlib import Path

import octojax
from octojax.evaluate.rates import Rate
from octojax.sim import captions, cartpole
from octojax.sim.record import EVALUATION_SEEDS, record

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, help="gets the data, the run and scores.json")
parser.add_argument("--recipe", default="gato-tiny", help="a recipe's name, or an experiment file")
parser.add_argument("--steps", type=int, help="by default, the recipe's")
parser.add_argument("--demonstrations", type=int, default=3000, help="by the gantry")
parser.add_argument("--games", type=int, default=500, help="recorded openings of CartPole")
parser.add_argument("--pictures", type=int, default=20_000, help="captioned scenes")
parser.add_argument("--scenes", type=int, default=200, help="held out, for the robot and for the captions")
parser.add_argument("--episodes", type=int, default=30, help="of CartPole to score")
arguments = parser.parse_args()

data = arguments.out / "data"
if not any(data.glob("gantry/[0-9]*")):
    record(data / "gantry", "gantry", arguments.demonstrations, ["place"])
# Only openings: once the pole is upright the expert alternates, which a model can copy without looking.
cartpole.record_cartpole(data / "cartpole", arguments.games, steps=40)
if not (data / "facts.jsonl").exists():
    captions.write_captions(data, arguments.pictures)
shares = {"gantry": 0.75, "cartpole": 0.05, "captions.parquet": 0.19, "facts.jsonl": 0.01}
sources = [{"path": data / name, "weight": share} for name, share in shares.items()]
sources[-1]["validation_share"] = 0  # a fact can only be remembered
settings = {"steps": arguments.steps} if arguments.steps else {}
policy = octojax.load(octojax.train(arguments.recipe, sources, out=arguments.out / "run", overrides=settings))

trials = octojax.roll_out(policy, "tabletop", arguments.scenes, robot="tabletop_gantry").trials
rates = {"standard suite": Rate.of(trial.success for trial in trials)}
pictures, scenes = zip(*captions.pictured(range(EVALUATION_SEEDS, EVALUATION_SEEDS + arguments.scenes)), strict=True)
for name, question, truth in (("captions", "", captions.caption), ("places", captions.WHERE, captions.whereabouts)):
    written = policy.generate_batch(pictures, [question] * len(pictures))
    rates[name] = Rate.of(text == truth(scene) for text, scene in zip(written, scenes, strict=True))
    print(f"{name}, for example: {written[0]}")
facts = [policy.generate(start=fact.rpartition(" ")[0]) == fact for fact in captions.FACTS]
returns = [
    trial.score or 0 for trial in octojax.roll_out(policy, cartpole.ENV, arguments.episodes, robot="cartpole").trials
]

scores = {name: rate.to_json() for name, rate in rates.items()}
scores["cartpole"] = {"mean_return": statistics.mean(returns), "lowest": min(returns), "episodes": len(returns)}
scores["facts"] = {"completed": sum(facts), "of": len(facts)}
(arguments.out / "scores.json").write_text(json.dumps(scores, indent=1) + "\n")
for name, row in (scores | rates).items():
    print(f"{name}: {row}")
