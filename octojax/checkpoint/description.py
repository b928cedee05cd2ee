"""The part of a checkpoint that is not arrays."""

from typing import Any, Self

from octojax.codecs.embodiment import Embodiment
from octojax.codecs.foreign import Resize
from octojax.codecs.images import Augmentation
from octojax.codecs.normalizer import Method
from octojax.codecs.script import text_codec
from octojax.codecs.text import TextCodec
from octojax.data.familiar import checksum
from octojax.data.ledger import Ledger
from octojax.errors import OctojaxError
from octojax.execution import Execution
from octojax.models.base import Model
from octojax.models.config import ModelConfig
from octojax.models.registry import model_blueprint
from octojax.nn.text_encoder import EncoderConfig
from octojax.nn.weights import Blueprint
from octojax.schema import Precision, Record
from octojax.sharding import compute_dtype
from octojax.types import Layout

FORMAT_VERSION = 1


class Provenance(Record):
    """How the weights came about. Fine-tuning starts from these settings, and a model card reports them."""

    origin: str = ""
    """What training started from, in words. Empty for random weights."""
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float = 3e-4
    clip_norm: float = 1.0
    ema: float | None = None
    normalization: Method = "z-score"
    goal_share: float = 0.5
    goal_and_language_share: float = 0.0
    text_encoder: str | None = None
    """The Hub id or the folder's name."""
    tokenizer: str | None = None
    """Likewise, for a pretrained tokenizer that came without an encoder."""
    shares: dict[str, float] = {}
    """Of samples by source, in the first stage."""
    notes: tuple[str, ...] = ()
    """What an import chose or left out."""


class TextSource(Record):
    """What came with the texts that a model learned to write."""

    camera: str | None
    """The one that its images fed."""
    questions: bool


class Description(Record):
    """Stored with every default filled in, so that a later change of default can't alter a policy."""

    format_version: int = FORMAT_VERSION
    model: ModelConfig
    layout: Layout
    robots: dict[str, Embodiment]
    """By the name of the source, because each has its own statistics."""
    texts: dict[str, TextSource] = {}
    """The sources that are not robots."""
    augmentation: dict[str, Augmentation]
    """For each camera and depth camera. Serving takes its centre crop from this."""
    resize: Resize | None = None
    """How serving resizes frames, if not as our training does. Only for weights that we have not trained."""
    execution: Execution = Execution()
    """How chunks are run by default."""
    tokenizer: str
    text_encoder: EncoderConfig | None
    text_width: int | None = None
    """For a model that takes language as ready embeddings of this width, and has no encoder to make them."""
    provenance: Provenance = Provenance()
    familiar: dict[str, tuple[int, ...] | None] = {}
    """Checksums of the instructions that each robot was trained on, where they are known."""
    ledgers: tuple[Ledger | None, ...] = (None,)
    """The episodes of each run that shaped the weights, oldest first. None is training of which nothing is known."""
    untrained: tuple[str, ...] = ()
    """Those of `robots` that have statistics and slots, but of whose robot no sample was ever drawn."""
    exported: bool = False
    """Whether the folder also holds sample outputs, which loading must reproduce."""

    @classmethod
    def read(cls, stored: dict[str, Any], origin: str) -> Self:
        if (version := stored.get("format_version")) != FORMAT_VERSION:
            raise OctojaxError(
                f"{origin} has format version {version}, and this octojax reads {FORMAT_VERSION}. Upgrade it."
            )
        return cls.parse(stored, origin)

    @property
    def sources(self) -> list[str]:
        return [*self.robots, *self.texts]

    def text(self) -> TextCodec:
        return text_codec(self.tokenizer, self.layout.template)

    def saw(self, robot: str, instruction: str) -> bool | None:
        """Whether training gave one of `robots` this instruction, if that is known."""
        known = self.familiar.get(self.robots[robot].spec.name)
        return checksum(instruction) in known if known and instruction else None

    def blueprint(self, precision: Precision) -> Blueprint[Model]:
        dtype = compute_dtype(precision, self.model.width)
        text_width = self.text_encoder.width if self.text_encoder else self.text_width
        return model_blueprint(self.model, self.layout, text_width, dtype)
