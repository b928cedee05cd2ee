"""A small Octo for Meta-World's three cameras, which learns MT10 on a CPU."""

from ml_collections import ConfigDict

from octojax import recipes


def get_config() -> ConfigDict:
    config = recipes.get("octo-tiny")
    config.model.width, config.model.mlp_width = 96, 192
    config.model.stem.features, config.model.stem.keypoints = (24, 48), 32
    augment = {"crop_area": (0.94, 0.94)}
    sizes = {"primary": 96, "wrist": 48, "chase": 64}
    config.data.cameras = {name: {"size": (size, size), "augment": augment} for name, size in sizes.items()}
    config.data.horizon = 8
    config.steps, config.save_every, config.validate_every = 16_000, 2000, 4000
    config.validation_frames = 128
    return config
