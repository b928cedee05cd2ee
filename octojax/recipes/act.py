"""ACT at its published size, and a tiny one. docs/recipes/act.md lists the departures from the paper."""

from octojax.data.config import CameraConfig, DataConfig
from octojax.execution import Execution
from octojax.models.config.act import ActConfig
from octojax.models.config.resnet import ResNetConfig
from octojax.recipes.tiny import SINGLE_TASK, TINY_CAMERAS, tiny_config
from octojax.training.config import Config, OptimizerConfig

_CAMERAS = "primary", "secondary", "wrist", "second_wrist", "left_wrist"


def published() -> Config:
    """ACT: a conditional VAE over chunks of 100 actions, for one task."""
    cameras = dict.fromkeys(_CAMERAS, CameraConfig(size=(480, 640), optional=True))
    return Config(
        model=ActConfig(),
        data=DataConfig(cameras=cameras, history=1, horizon=100, **SINGLE_TASK),
        optimizer=OptimizerConfig(
            learning_rate=1e-5, schedule="constant", warmup_steps=0, weight_decay=1e-4, clip_norm=10
        ),
        execution=Execution(kind="ensemble"),
        steps=100_000,
        batch_size=8,
    )


def tiny() -> Config:
    """ACT for one task of the built-in world, in minutes on a CPU."""
    backbone = ResNetConfig(channels=(16, 32, 48), blocks=1, stem="patches")
    return tiny_config(
        model=ActConfig(
            backbone=backbone,
            width=48,
            heads=2,
            mlp_width=96,
            encoder_depth=1,
            decoder_depth=2,
            style_depth=1,
            latent=4,
            dropout=0,
        ),
        data=DataConfig(cameras=TINY_CAMERAS, history=1, horizon=4, **SINGLE_TASK),
        execution=Execution(kind="ensemble"),
        steps=2000,
    )
