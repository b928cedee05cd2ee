"""Three gantry datasets of 100, 300 and 200 episodes. In the last, the actions' x and y are swapped."""

from pathlib import Path

from ml_collections import ConfigDict

from octojax.ablate.study import new


def get_config() -> ConfigDict:
    study = new(Path(__file__).with_name("recipe.py"), ["gantry_small", "gantry_large", "gantry_corrupt"])
    study.title, study.base_name = "A corrupted source", "weights by size"
    study.arms = [{"kind": "leave-out"}, {"kind": "uniform"}, {"kind": "remix", "settings": {"reference_steps": 1250}}]
    study.errors = ["gantry_small", "gantry_large"]  # to match the corrupt labels is no merit
    study.rollouts = [{"env": "tabletop/place", "robot": "gantry_small", "episodes": 200}]
    return study
