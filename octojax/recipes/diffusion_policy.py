"""Diffusion Policy with each of its denoisers. docs/recipes/diffusion-policy.md lists the departures from the paper."""

from octojax.codecs.images import Augmentation
from octojax.data.config import CameraConfig, DataConfig
from octojax.execution import Execution
from octojax.heads.trajectory_config import CausalConfig, UNetConfig
from octojax.models.config.diffusion_policy import DiffusionPolicyConfig
from octojax.models.config.resnet import ResNetConfig
from octojax.recipes.tiny import SINGLE_TASK, TINY_CAMERAS, TINY_OPTIMIZER, tiny_config
from octojax.training.config import Config, OptimizerConfig

_OPTIMIZER = OptimizerConfig(learning_rate=1e-4, schedule="cosine", clip_norm=10, ema=0.9999)


def _published(head: UNetConfig | CausalConfig, length: int, **optimizer: object) -> Config:
    camera = CameraConfig(size=(216, 288), augment=Augmentation(crop_area=(0.81, 0.81)), optional=True)
    cameras = dict.fromkeys(("primary", "wrist"), camera)
    return Config(
        model=DiffusionPolicyConfig(head=head),
        data=DataConfig(cameras=cameras, history=2, horizon=length - 1, normalization="min-max", **SINGLE_TASK),
        optimizer=_OPTIMIZER.model_copy(update=optimizer),
        execution=Execution(execution_horizon=8),
        steps=200_000,
        batch_size=64,
    )


def unet() -> Config:
    """Diffusion Policy with the FiLM U-Net, for one task."""
    return _published(UNetConfig(), 16, betas=(0.95, 0.999), weight_decay=1e-6, warmup_steps=500)


def transformer() -> Config:
    """Diffusion Policy with the causal transformer, for one task."""
    return _published(CausalConfig(), 10, betas=(0.9, 0.95), weight_decay=1e-3, warmup_steps=1000)


def _tiny(head: UNetConfig | CausalConfig) -> Config:
    backbone = ResNetConfig(channels=(16,), blocks=1, stem="patches", norm="group")
    return tiny_config(
        model=DiffusionPolicyConfig(backbone=backbone, keypoints=16, head=head),
        data=DataConfig(cameras=TINY_CAMERAS, history=2, horizon=3, normalization="min-max", **SINGLE_TASK),
        optimizer=TINY_OPTIMIZER.model_copy(update={"ema": 0.9999}),
        execution=Execution(execution_horizon=2),
        steps=2000,
    )


def unet_tiny() -> Config:
    """The U-Net for one task of the built-in world, in minutes on a CPU."""
    return _tiny(
        UNetConfig(width=32, halvings=1, blocks=1, window=3, groups=2, time_width=16, sampler="ddim", steps=10)
    )


def transformer_tiny() -> Config:
    """The causal transformer for one task of the built-in world, in minutes on a CPU."""
    return _tiny(CausalConfig(width=64, blocks=2, heads=2, dropout=0, sampler="ddim", steps=10))
