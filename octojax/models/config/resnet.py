"""The settings of the ResNet that ACT and Diffusion Policy see through."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from octojax.schema import Record

GROUP = 16
"""The channels in each group of a GroupNorm."""


class ResNetConfig(Record):
    """The defaults are ResNet-18's."""

    channels: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (64, 128, 256, 512)
    """Of each stage. Each after the first halves the image."""
    blocks: PositiveInt = 2
    """In each stage."""
    stem: Literal["pooled", "patches"] = "pooled"
    """What first quarters the image: a 7x7 convolution and max pooling, or one cheap convolution of 4x4 patches."""
    norm: Literal["frozen", "group"] = "frozen"
    """BatchNorm with fixed statistics, or GroupNorm."""
    pretrained: str | None = None
    """A Hub model or a folder, with `model.safetensors` under torchvision's names."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.norm == "group" and self.pretrained:
            raise ValueError("pretrained weights rely on their batch statistics, so they need norm=frozen.")
        if self.norm == "group" and any(channels % GROUP for channels in self.channels):
            raise ValueError(f"with norm=group, every one of channels must be a multiple of {GROUP}.")
        return self
