"""The studies' base recipe: octo-tiny on the overhead camera. The datasets are too small to master the task."""

from ml_collections import ConfigDict

from octojax import recipes


def get_config() -> ConfigDict:
    config = recipes.get("octo-tiny")
    config.data.data_dir = "datasets/studies"
    config.data.cameras.wrist = None
    config.data.validation_share = 0.1
    config.steps, config.batch_size = 2500, 32
    config.log_every, config.validate_every, config.save_every = 100, 500, 1000
    config.validation_frames = 256
    return config
