"""The settings of each model family. Nothing here imports JAX."""

from typing import Annotated

from pydantic import Field

from octojax.models.config.octo import OctoConfig

ModelConfig = Annotated[OctoConfig, Field(discriminator="family")]
