"""The settings of each model family. Nothing here imports JAX."""

from typing import Annotated

from pydantic import Field

from octojax.models.config.act import ActConfig
from octojax.models.config.diffusion_policy import DiffusionPolicyConfig
from octojax.models.config.gato import GatoConfig
from octojax.models.config.octo import OctoConfig
from octojax.models.config.prompted import Pi0Config, VlaConfig
from octojax.models.config.rt1 import Rt1Config

ModelConfig = Annotated[
    OctoConfig | ActConfig | DiffusionPolicyConfig | Rt1Config | GatoConfig | VlaConfig | Pi0Config,
    Field(discriminator="family"),
]
