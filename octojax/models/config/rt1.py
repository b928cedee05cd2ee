"""RT-1's settings."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from octojax.models.config.base import Family
from octojax.schema import DropRate, Record


class StageConfig(Record):
    channels: PositiveInt
    blocks: PositiveInt = 1
    side: Literal[3, 5] = 3
    stride: Literal[1, 2] = 1
    """Of the first block."""
    expansion: PositiveInt = 6


class EfficientNetConfig(Record):
    """The defaults are B3's."""

    pretrained: str | None = "timm/efficientnet_b3.ra2_in1k"
    """A timm model on the Hub or in a folder. Random weights have no batch statistics, and get GroupNorm instead."""
    stem: PositiveInt = 40
    stages: Annotated[tuple[StageConfig, ...], Field(min_length=1)] = (
        StageConfig(channels=24, blocks=2, expansion=1),
        StageConfig(channels=32, blocks=3, stride=2),
        StageConfig(channels=48, blocks=3, side=5, stride=2),
        StageConfig(channels=96, blocks=5, stride=2),
        StageConfig(channels=136, blocks=5, side=5),
        StageConfig(channels=232, blocks=6, side=5, stride=2),
        StageConfig(channels=384, blocks=2),
    )
    features: PositiveInt = 1536
    stochastic_depth: DropRate = 0.2
    """The chance that training skips a block rises toward this from 0 at the first."""


class Rt1Config(Family):
    """The defaults are RT-1's."""

    family: Literal["rt1"] = "rt1"
    width: PositiveInt = 512
    depth: PositiveInt = 8
    heads: PositiveInt = 8
    head_size: PositiveInt = 128
    feed_forward: Literal["linear", "swiglu"] = "linear"
    dropout: DropRate = 0.1
    backbone: EfficientNetConfig = EfficientNetConfig()
    sentence_scale: PositiveFloat = 1.0
    """The length of the sentence embedding. FiLM starts at zero, and a longer one wakes it in fewer steps."""
    token_width: PositiveInt = 512
    tokens: PositiveInt = 8
    """How many TokenLearner makes of each frame."""
    learner_width: PositiveInt = 64
    coordinates: bool = False
    """Whether a token also says where it looked. The features of a shallow tower do not."""
    bins: Annotated[int, Field(ge=2)] = 256

    unread = ("goals", "depths")
    adjustable = ("dropout",)

    @property
    def bounded(self) -> bool:
        return True
