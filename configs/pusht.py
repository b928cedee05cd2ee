"""A flow policy for Push-T that reads the state alone. Its robot is data/robots/pusht_keypoints.yaml."""

from ml_collections import ConfigDict

from octojax import recipes


def get_config() -> ConfigDict:
    config = recipes.get("octo-tiny")
    config.model.width, config.model.mlp_width, config.model.depth = 96, 192, 1
    config.model.head.kind, config.model.head.width, config.model.head.blocks = "flow", 128, 4
    config.data.cameras, config.data.history, config.data.horizon = {}, 2, 16
    config.optimizer.weight_decay = 0.1
    config.steps, config.batch_size, config.save_every, config.validate_every = 20_000, 128, 5000, 2500
    return config
