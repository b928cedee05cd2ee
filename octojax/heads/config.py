"""The settings of each kind of head."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from octojax.schema import Record

SAMPLING = "sampler", "steps", "temperature"
"""Settings that training never reads."""


class MlpConfig(Record):
    width: PositiveInt = 256
    blocks: NonNegativeInt = 3
    guidable: ClassVar[bool] = False
    """Whether sampling can be steered toward another chunk."""

    @property
    def learned(self) -> dict[str, Any]:
        """What its weights mean. That is the same for the two regression losses, and for any sampler or regularizer."""
        values = self.model_dump(exclude={*SAMPLING, "min_deviation", "kl_weight", "dropout"})
        return values | {"kind": "l1"} if values["kind"] == "mse" else values

    @property
    def per_value(self) -> int:
        """How many outputs its last layer has for each value of a chunk."""
        return 1


class DenoisingConfig(MlpConfig):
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


class DiffusionConfig(DenoisingConfig):
    kind: Literal["diffusion"] = "diffusion"


class FlowConfig(MlpConfig):
    kind: Literal["flow"] = "flow"
    guidable = True
    steps: PositiveInt = 10


class RegressionConfig(MlpConfig):
    kind: Literal["l1", "mse"] = "l1"


class BinsConfig(MlpConfig):
    kind: Literal["bins"] = "bins"
    bins: Annotated[int, Field(ge=2)] = 256
    temperature: NonNegativeFloat = 0.0
    """0 takes the likeliest bin of each value, and 1 draws each from its own distribution."""

    @property
    def per_value(self) -> int:
        return self.bins


class MixtureConfig(MlpConfig):
    kind: Literal["mixture"] = "mixture"
    components: PositiveInt = 5
    min_deviation: PositiveFloat = 0.01
    """In normalized units. Without it, a value that is known exactly, as a gripper's is, has no best likelihood."""
    temperature: NonNegativeFloat = 0.0
    """Scales the noise about the drawn component's mean. The component itself is always drawn by its weight."""

    @property
    def per_value(self) -> int:
        return 2 * self.components


class CvaeConfig(MlpConfig):
    kind: Literal["cvae"] = "cvae"
    latent: PositiveInt = 32
    kl_weight: NonNegativeFloat = 10.0
    temperature: NonNegativeFloat = 0.0
    """The latent's deviation at inference: 0 takes z = 0, and 1 samples the prior."""


HeadConfig = Annotated[
    DiffusionConfig | FlowConfig | RegressionConfig | BinsConfig | MixtureConfig | CvaeConfig,
    Field(discriminator="kind"),
]
