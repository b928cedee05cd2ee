"""A third of the instructions against as many episodes of all 18. Rollouts ask for all 18."""

from pathlib import Path

from ml_collections import ConfigDict

from octojax.ablate.study import new


def get_config() -> ConfigDict:
    study = new(Path(__file__).with_name("recipe.py"), ["gantry_many"])
    study.title, study.base_name = "Diversity against quantity", "all the data"
    study.arms = [{"kind": "tasks", "values": [0.33]}]
    study.baseline = "all tasks, as few episodes as 33% of the tasks"
    study.rollouts = [{"env": "tabletop/place", "robot": "gantry_many", "episodes": 200}]
    return study
