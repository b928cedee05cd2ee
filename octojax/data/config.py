"""What a recipe asks of the data."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from octojax.codecs.images import Augmentation
from octojax.codecs.normalizer import Method
from octojax.schema import Probability, Record


class SourceConfig(Record):
    path: str
    weight: PositiveFloat | None = None
    """This source's share of samples, relative to the others. With no weights, shares follow training steps."""
    name: str | None = None
    robot: str | None = None
    """A built-in robot or a spec file."""
    cameras: dict[str, str] | None = None
    """Which of the robot's cameras feeds each of the model's. By default, the one with the same name."""


class CameraConfig(Record):
    size: tuple[PositiveInt, PositiveInt]  # height and width
    augment: Augmentation = Augmentation()
    optional: bool = False
    """Whether the model does without this camera when no source has it."""


class LanguageConfig(Record):
    encoder: str | None = None
    """A frozen T5 from the Hub or a folder. Without one, the model learns an embedding for each word in the data."""
    min_tokens: PositiveInt = 16
    max_tokens: PositiveInt = 64
    """The prompt is as long as the longest instruction, within these bounds."""
    paraphrases: str | None = None
    """A JSON or YAML file that maps each instruction to a list of other wordings."""
    paraphrase_share: Probability = 0.5


class DataConfig(Record):
    sources: tuple[SourceConfig, ...] = ()
    cameras: dict[str, CameraConfig] = {}
    depths: dict[str, tuple[PositiveInt, PositiveInt]] = {}
    """Height and width of each depth input. It is cropped like the colour camera of the same name."""
    state: bool = False
    history: PositiveInt = 2
    horizon: PositiveInt = 4
    normalization: Method = "z-score"
    language: LanguageConfig = LanguageConfig()
    goal_share: Probability = 0.5
    """Samples whose task is a goal image alone. Those without an instruction always get a goal."""
    goal_and_language_share: Probability = 0.0
    validation_share: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """Episodes held out of a dataset that has no validation split of its own. 0 turns validation off."""
    threads: PositiveInt | None = None
    """Batches that each process builds at once. By default, one for each core, up to 8."""
    processes: NonNegativeInt = 0
    """Worker processes, for hosts with more cores than threads can use. 0 loads in the training process."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.goal_share + self.goal_and_language_share > 1:
            raise ValueError("goal_share and goal_and_language_share add up to more than 1.")
        if self.language.min_tokens > self.language.max_tokens:
            raise ValueError("language.min_tokens is above language.max_tokens.")
        if len({source.weight is None for source in self.sources}) > 1:
            raise ValueError("give every source a weight, or none of them.")
        return self

    def augmentation(self, camera: str) -> Augmentation:
        return self.cameras[camera].augment if camera in self.cameras else Augmentation()
