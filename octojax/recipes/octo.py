"""Octo 1.5 at its two published sizes, and a tiny one. docs/recipes.md lists the departures from the paper."""

from octojax.codecs.images import Augmentation
from octojax.data.config import CameraConfig, DataConfig, LanguageConfig
from octojax.heads.config import RegressionConfig
from octojax.models.config.octo import OctoConfig, StemConfig
from octojax.recipes.tiny import TINY_CAMERAS, tiny_config
from octojax.training.config import Config


def small() -> Config:
    """Octo-Small 1.5."""
    colour = Augmentation(brightness=0.1, contrast=0.1, saturation=0.1, hue=0.05)
    crop_and_colour = colour.model_copy(update={"crop_area": (0.8, 1.0), "crop_ratio": (0.9, 1.1)})
    cameras = {
        "primary": CameraConfig(size=(256, 256), augment=crop_and_colour, optional=True),
        "wrist": CameraConfig(size=(128, 128), augment=colour, optional=True),
    }
    return Config(
        model=OctoConfig(), data=DataConfig(cameras=cameras, language=LanguageConfig(encoder="google-t5/t5-base"))
    )


def base() -> Config:
    """Octo-Base 1.5."""
    return small().model_copy(update={"model": OctoConfig(width=768, heads=12, mlp_width=3072)})


def tiny() -> Config:
    """Learns the built-in world in minutes on a CPU, and downloads nothing."""
    return tiny_config(
        model=OctoConfig(
            width=64,
            depth=2,
            heads=4,
            mlp_width=128,
            repeat_language=False,
            stem=StemConfig(features=(32,), first_stride=4, width=64, groups=1, film=True, keypoints=16),
            head=RegressionConfig(width=128, blocks=2),
        ),
        data=DataConfig(
            cameras=TINY_CAMERAS,
            state=True,
            history=1,
            language=LanguageConfig(min_tokens=8),
            goal_share=0,
        ),
        steps=7000,
    )
