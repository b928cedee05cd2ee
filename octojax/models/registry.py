"""The model that each `family` names."""

from collections.abc import Callable

from jax.typing import DTypeLike

from octojax.models.base import Model
from octojax.models.config import ModelConfig
from octojax.models.octo import Octo
from octojax.nn.weights import Blueprint
from octojax.types import Layout

_FAMILIES: dict[str, Callable[..., Model]] = {"octo": Octo}


def model_blueprint(config: ModelConfig, layout: Layout, text_width: int | None, dtype: DTypeLike) -> Blueprint[Model]:
    """`text_width` is that of a frozen text encoder's embeddings, or None if the model learns its own."""
    return Blueprint(lambda rngs: _FAMILIES[config.family](config, layout, text_width, dtype=dtype, rngs=rngs))
