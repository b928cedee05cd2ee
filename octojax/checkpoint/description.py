"""The part of a checkpoint that is not arrays."""

from typing import Any, Self

from octojax.codecs.embodiment import Embodiment
from octojax.codecs.images import Augmentation
from octojax.errors import OctojaxError
from octojax.models.base import Model
from octojax.models.config import ModelConfig
from octojax.models.registry import model_blueprint
from octojax.nn.t5 import T5Config
from octojax.nn.weights import Blueprint
from octojax.schema import Precision, Record
from octojax.sharding import compute_dtype
from octojax.types import Layout

FORMAT_VERSION = 1


class Description(Record):
    """Stored with every default filled in, so that a later change of default can't alter a policy."""

    format_version: int = FORMAT_VERSION
    model: ModelConfig
    layout: Layout
    robots: dict[str, Embodiment]
    """By the name of the source, because each has its own statistics."""
    augmentation: dict[str, Augmentation]
    """For each camera and depth camera. Serving takes its centre crop from this."""
    tokenizer: str
    text_encoder: T5Config | None

    @classmethod
    def read(cls, stored: dict[str, Any], origin: str) -> Self:
        if (version := stored.get("format_version")) != FORMAT_VERSION:
            raise OctojaxError(
                f"{origin} has format version {version}, and this octojax reads {FORMAT_VERSION}. Upgrade it."
            )
        return cls.parse(stored, origin)

    def blueprint(self, precision: Precision) -> Blueprint[Model]:
        dtype = compute_dtype(precision, self.model.width)
        return model_blueprint(self.model, self.layout, self.text_encoder.d_model if self.text_encoder else None, dtype)
