"""Octo's settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from octojax.heads.config import DiffusionConfig, HeadConfig
from octojax.models.config.base import Family
from octojax.schema import Record, require_multiple


class StemConfig(Record):
    features: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (32, 96, 192, 384)
    """The channels of each stage."""
    first_stride: Annotated[int, Field(ge=2)] = 2
    """Later stages halve the image."""
    width: PositiveInt = 512
    groups: PositiveInt = 32
    film: bool = False
    """Whether the instruction scales and shifts each stage's features."""
    keypoints: NonNegativeInt = 0
    """Pools each image into one token that holds this many spatial-softmax points. 0 keeps a token for each patch."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(channels % self.groups for channels in self.features):
            raise ValueError(f"every one of features must be a multiple of groups ({self.groups}).")
        return self


class OctoConfig(Family):
    """The defaults are Octo-Small's."""

    family: Literal["octo"] = "octo"
    width: PositiveInt = 384
    depth: PositiveInt = 12
    heads: PositiveInt = 6
    mlp_width: PositiveInt = 1536
    max_history: PositiveInt = 10
    repeat_language: bool = True
    """Whether the language tokens appear again at every step, where they can see the images."""
    stem: StemConfig = StemConfig()
    head: HeadConfig = DiffusionConfig()

    adjustable = ("head",)

    @property
    def guidable(self) -> bool:
        return self.head.guidable

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_multiple(self.width, self.heads)
        return self
