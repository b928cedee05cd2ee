"""A gantry with 200 demonstrations, alone and with two other robots' 1,000 each. Each robot has an equal share."""

from pathlib import Path

from ml_collections import ConfigDict

from octojax.ablate.study import new


def get_config() -> ConfigDict:
    study = new(Path(__file__).with_name("recipe.py"), ["gantry_few=1", "scara=1", "duo=1"])
    study.title, study.base_name = "Pooling robots", "pooled"
    study.arms = [{"kind": "alone", "names": ["gantry_few"]}]
    study.baseline = "gantry_few alone"
    study.rollouts = [{"env": "tabletop/place", "robot": "gantry_few", "episodes": 200}]
    return study
