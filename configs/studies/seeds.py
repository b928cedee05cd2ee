"""The audited pool of conventions.py against itself with other seeds. Any difference that is found is false."""

from pathlib import Path

from ml_collections import ConfigDict

from octojax.ablate.study import new


def get_config() -> ConfigDict:
    study = new(Path(__file__).with_name("recipe.py"), ["gantry_small", "gantry_cm", "gantry_bgr"])
    study.title = "Two identical arms"
    study.arms = [{"kind": "reseed"}]
    study.rollouts = [{"env": "tabletop/place", "robot": "gantry_small", "episodes": 200}]
    return study
