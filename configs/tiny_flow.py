"""octo-tiny with a flow-matching head, two frames of history and a moving average of the weights."""

from ml_collections import ConfigDict

from octojax import recipes


def get_config() -> ConfigDict:
    config = recipes.get("octo-tiny")
    config.model.head.kind = "flow"
    config.data.history = 2
    config.optimizer.ema = 0.99
    return config
