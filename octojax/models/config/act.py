"""ACT's settings."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from octojax.models.config.base import Family
from octojax.models.config.resnet import ResNetConfig
from octojax.schema import DropRate, require_multiple


class ActConfig(Family):
    """The defaults are the paper's."""

    family: Literal["act"] = "act"
    backbone: ResNetConfig = ResNetConfig(pretrained="timm/resnet18.tv_in1k")
    width: PositiveInt = 512
    heads: PositiveInt = 8
    mlp_width: PositiveInt = 3200
    encoder_depth: PositiveInt = 4
    decoder_depth: PositiveInt = 7
    style_depth: PositiveInt = 4
    """Of the encoder that reads the true actions in training."""
    latent: PositiveInt = 32
    kl_weight: NonNegativeFloat = 10.0
    dropout: DropRate = 0.1

    unread = ("history", "instructions", "goals", "depths")
    adjustable = ("kl_weight", "dropout")
    trunk = ("encoder", "decoder")

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_multiple(self.width, self.heads)
        if self.width % 4:
            raise ValueError("width must be a multiple of 4, to hold a sine and a cosine of a row and of a column.")
        return self
