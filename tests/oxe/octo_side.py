"""Run by an interpreter that has Octo: saves its standardized actions for every dataset of a mixture under a root."""

import json
import sys
from pathlib import Path

import dlimp
import tensorflow_datasets as tfds
from octo.data.oxe import OXE_DATASET_CONFIGS, OXE_NAMED_MIXES, OXE_STANDARDIZATION_TRANSFORMS

root, out = map(Path, sys.argv[1:])
found = {"mixtures": {name: dict(OXE_NAMED_MIXES[name]) for name in ("rtx", "oxe_magic_soup")}}
for name in found["mixtures"]["oxe_magic_soup"]:
    (folder,) = (root / name).iterdir()
    episodes = dlimp.DLataset.from_rlds(tfds.builder_from_directory(folder), split="train", shuffle=False)
    episodes = sorted(episodes, key=lambda episode: int(episode["_traj_index"][0]))  # dlimp yields them in any order
    actions = [OXE_STANDARDIZATION_TRANSFORMS[name](episode)["action"].numpy().tolist() for episode in episodes]
    found[name] = {"actions": actions, "cameras": OXE_DATASET_CONFIGS[name]["image_obs_keys"]}
out.write_text(json.dumps(found))
