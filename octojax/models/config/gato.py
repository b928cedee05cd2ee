"""Gato's settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from octojax.data.config import DataConfig
from octojax.models.config.base import Family
from octojax.schema import DropRate, Record, require_multiple


class PatchConfig(Record):
    size: PositiveInt = 16
    """The side of a patch in pixels."""
    cell: PositiveInt = 1
    """The side of the squares of pixels that the residual block takes as one."""
    channels: PositiveInt = 32
    groups: PositiveInt = 32
    kernel: Literal[1, 3] = 3
    levels: PositiveInt = 128
    """How many rows, and how many columns, a patch's position is quantized to."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.size % self.cell or self.channels % self.groups:
            raise ValueError("size must be a multiple of cell, and channels of groups.")
        return self


class GatoConfig(Family):
    """The defaults are those of the paper's largest model."""

    family: Literal["gato"] = "gato"
    width: PositiveInt = 2048
    depth: PositiveInt = 24
    heads: PositiveInt = 16
    mlp_width: PositiveInt = 4096
    """Of each of GEGLU's two halves."""
    skip_rate: DropRate = 0.1
    """Stochastic depth: the chance that training skips a sublayer."""
    patches: PatchConfig = PatchConfig()
    bins: Annotated[int, Field(ge=2)] = 1024
    mu: PositiveFloat = 100.0
    largest: PositiveFloat = 256.0
    """The normalized state that mu-law companding takes to 1."""
    text_first: bool = True
    """Whether a step's words come before its patches and state. After them, they can see the image."""
    one_action_position: bool = True
    """Whether all of an action's tokens share a position embedding."""

    unread = ("goals", "depths")
    adjustable = ("skip_rate",)
    writes_text = True
    reads_actions = True

    @property
    def bounded(self) -> bool:
        return True

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_multiple(self.width, self.heads)
        if self.width // self.heads % 2:
            raise ValueError("rotary positions need an even number of features in each head.")
        return self

    def check(self, data: DataConfig) -> None:
        super().check(data)
        if data.horizon != 1:
            raise ValueError("Gato predicts one action at a time. It needs data.horizon=1.")
        if data.language.encoder:
            raise ValueError("Gato embeds words itself. Name data.language.tokenizer, and no data.language.encoder.")
        for name, camera in data.cameras.items():
            if any(side % self.patches.size for side in camera.size):
                raise ValueError(f"data.cameras.{name}.size must be multiples of model.patches.size.")
