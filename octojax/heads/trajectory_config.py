"""The settings of Diffusion Policy's two denoisers."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from octojax.heads.config import DenoisingConfig
from octojax.schema import DropRate, require_multiple


class UNetConfig(DenoisingConfig):
    kind: Literal["unet"] = "unet"
    levels: PositiveInt = 100
    width: PositiveInt = 512
    """The channels at full length. They double each time that the trajectory is halved."""
    halvings: PositiveInt = 2
    blocks: PositiveInt = 2
    """At each length, on the way down, at the bottom and on the way up."""
    window: PositiveInt = 5
    groups: PositiveInt = 8
    time_width: Annotated[int, Field(ge=4, multiple_of=2)] = 128

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.width % self.groups or not self.window % 2:
            raise ValueError(f"width must be a multiple of groups ({self.groups}), and window must be odd.")
        return self


class CausalConfig(DenoisingConfig):
    kind: Literal["transformer"] = "transformer"
    levels: PositiveInt = 100
    width: Annotated[int, Field(ge=4, multiple_of=2)] = 256
    blocks: PositiveInt = 8
    heads: PositiveInt = 4
    dropout: DropRate = 0.3

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        require_multiple(self.width, self.heads)
        return self
