"""Diffusion Policy's settings."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from octojax.data.config import DataConfig
from octojax.heads.config import HeadConfig
from octojax.heads.trajectory_config import CausalConfig, UNetConfig
from octojax.models.config.base import Family
from octojax.models.config.resnet import ResNetConfig


class DiffusionPolicyConfig(Family):
    """The defaults are the paper's U-Net. Any of the MLP heads can take the denoiser's place."""

    family: Literal["diffusion-policy"] = "diffusion-policy"
    backbone: ResNetConfig = ResNetConfig(norm="group")
    keypoints: PositiveInt = 32
    head: Annotated[UNetConfig | CausalConfig | HeadConfig, Field(discriminator="kind")] = UNetConfig()

    unread = ("instructions", "goals", "depths")
    adjustable = ("head",)
    trunk = ("cameras",)

    @property
    def width(self) -> int:
        return self.head.width

    @property
    def heads(self) -> int:
        """The convolutions and MLPs are divided by features."""
        return self.head.heads if isinstance(self.head, CausalConfig) else self.width

    @property
    def guidable(self) -> bool:
        return self.head.guidable

    @property
    def bounded(self) -> bool:
        return isinstance(self.head, UNetConfig | CausalConfig)

    def check(self, data: DataConfig) -> None:
        super().check(data)
        length = data.history - 1 + data.horizon
        if isinstance(self.head, UNetConfig) and (short := -length % (unit := 2**self.head.halvings)):
            raise ValueError(
                f"the U-Net's trajectory starts at the oldest observation, and has a multiple of {unit} steps. "
                f"With data.history={data.history}, try data.horizon={data.horizon + short}."
            )
