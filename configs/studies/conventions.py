"""Three gantries: one as built, one in centimetres whose gripper closes at 1, and one that records BGR.

The naive pools read all by the first one's spec. One takes them for a single robot, with one set of statistics. The
other normalizes each dataset apart, as Octo and OpenVLA do. All arms drive the first robot, which they read right.
"""

from pathlib import Path

from ml_collections import ConfigDict

from octojax.ablate.study import new


def get_config() -> ConfigDict:
    study = new(Path(__file__).with_name("recipe.py"), ["gantry_small", "gantry_cm", "gantry_bgr"])
    study.title, study.base_name = "Mismatched conventions", "audited"
    one_spec = {f"data.sources.{number}.robot": "tabletop_gantry" for number in (1, 2)}
    files = {number: Path(__file__).with_name(f"naive_{name}.yaml") for number, name in ((1, "cm"), (2, "bgr"))}
    apart = {f"data.sources.{number}.robot": str(file) for number, file in files.items()}
    study.arms = [
        {"kind": "set", "name": "naive", "overrides": one_spec},
        {"kind": "set", "name": "naive, normalized apart", "overrides": apart},
    ]
    study.rollouts = [{"env": "tabletop/place", "robot": "gantry_small", "episodes": 200}]
    return study
