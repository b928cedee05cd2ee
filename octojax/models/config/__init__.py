"""The settings of each model family. Nothing here imports JAX."""

from typing import Annotated

from pydantic import Field

from octojax.models.config.act import ActConfig
from octojax.models.config.diffusion_policy import DiffusionPolicyConfig
from octojax.models.config.gato import GatoConfig
from octojax.models.config.octo import OctoConfig

ModelConfig = Annotated[OctoConfig | ActConfig | DiffusionPolicyConfig | GatoConfig, Field(discriminator="family")]
