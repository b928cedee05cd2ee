"""Three gantries: one as built, one in centimetres whose gripper closes at 1, and one that records BGR.

The naive pool reads all by the first one's spec. Both arms drive the first, whose conventions both have right.
"""

from pathlib import Path

from ml_collections import ConfigDict

from octojax.ablate.study import new


def get_config() -> ConfigDict:
    study = new(Path(__file__).with_name("recipe.py"), ["gantry_small", "gantry_cm", "gantry_bgr"])
    study.title, study.base_name = "Mismatched conventions", "audited"
    one_spec = {f"data.sources.{number}.robot": "tabletop_gantry" for number in (1, 2)}
    study.arms = [{"kind": "set", "name": "naive", "overrides": one_spec}]
    study.rollouts = [{"env": "tabletop/place", "robot": "gantry_small", "episodes": 200}]
    return study
