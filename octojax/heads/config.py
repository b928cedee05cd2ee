"""The settings of each kind of head."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from octojax.schema import Record


class MlpConfig(Record):
    width: PositiveInt = 256
    blocks: NonNegativeInt = 3
    guidable: ClassVar[bool] = False
    """Whether sampling can be steered toward another chunk."""

    @property
    def learned(self) -> dict[str, Any]:
        """What its weights depend on. The two regression losses learn the same thing, and samplers learn nothing."""
        values = self.model_dump(exclude={"sampler", "steps"})
        return values | {"kind": "l1"} if values["kind"] == "mse" else values


class DiffusionConfig(MlpConfig):
    kind: Literal["diffusion"] = "diffusion"
    guidable = True
    levels: PositiveInt = 20
    sampler: Literal["ddpm", "ddim"] = "ddpm"
    steps: PositiveInt | None = None
    """How many of the noise levels DDIM visits. By default, all."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.steps is not None and (self.sampler != "ddim" or self.steps > self.levels):
            raise ValueError("steps needs sampler=ddim, and can be at most levels.")
        return self


class FlowConfig(MlpConfig):
    kind: Literal["flow"] = "flow"
    guidable = True
    steps: PositiveInt = 10


class RegressionConfig(MlpConfig):
    kind: Literal["l1", "mse"] = "l1"


class BinsConfig(MlpConfig):
    kind: Literal["bins"] = "bins"
    bins: Annotated[int, Field(ge=2)] = 256


HeadConfig = Annotated[DiffusionConfig | FlowConfig | RegressionConfig | BinsConfig, Field(discriminator="kind")]
