"""What a recipe asks of the data."""

from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from octojax.codecs.images import Augmentation
from octojax.codecs.normalizer import Method
from octojax.dialogue import Dialogue, FastConfig
from octojax.schema import Probability, Record


def _without_nulls(values: Any) -> Any:
    return {name: value for name, value in values.items() if value is not None} if isinstance(values, dict) else values


OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_Droppable = BeforeValidator(_without_nulls)
Weights = Annotated[tuple[NonNegativeFloat, ...], OneOrMore]
"""One number, or one for each stage."""
Share = Annotated[float, Field(gt=0, le=1)]
_HeldOut = Annotated[float, Field(ge=0, lt=1)]


class Filter(Record):
    success: bool | None = None
    """Keep only successful episodes. By default, if the robot spec says so."""
    language: bool = False
    """Keep only episodes that have an instruction."""
    moving: bool = False
    """Drop idle steps."""
    split: str = "train"
    """The episodes to train on, in TFDS's syntax: `train[:100]`, `train[50%:]+test`."""
    fraction: Share = 1.0
    """Keep this share of the training episodes, chosen by content. A smaller share is a subset of a larger."""


class Subset(Record):
    """Some of a source's training episodes. The rules apply in this order, and a smaller number gives a subset."""

    instructions: Annotated[tuple[str, ...], OneOrMore] = ()
    """Patterns, in which `*` stands for anything, for the instruction that an episode begins with."""
    tasks: Share = 1.0
    """Of the distinct instructions, chosen by their words."""
    episodes: PositiveInt | None = None
    """The most to keep, chosen by content as for `Filter.fraction`."""


class SourceConfig(Record):
    path: str
    """A folder or URL, or the name of a dataset or mixture under `data_dir`. It may stand for several datasets."""
    weight: Weights | None = None
    """This entry's share of samples, relative to the others. With no weights, shares follow size."""
    multiplier: Weights = (1.0,)
    """Where shares follow size, this entry counts as this many times as large."""
    reserved: Share | None = None
    """A fixed share of all samples, for co-training. The entries without one divide the rest."""
    without: tuple[str, ...] = ()
    """Datasets to leave out of a named mixture or a data root."""
    filter: Filter | None = None
    """Takes the place of `data.filter`."""
    validation_share: _HeldOut | None = None
    """Takes the place of `data.validation_share`."""
    plan_share: Share | None = None
    """Takes the place of `data.dialogue.plan_share`. At 1, its subtasks are learned and its actions are not."""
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
    """A frozen T5 or BERT from the Hub or a folder. Without one, the model learns an embedding for each word."""
    tokenizer: str | None = None
    """The tokenizer alone of a model on the Hub or in a folder, in place of the data's words."""
    answer_tokens: NonNegativeInt = 0
    """The most that the model writes, where a source has texts or subtasks. 0 for a model that can't."""
    min_tokens: PositiveInt = 16
    max_tokens: PositiveInt = 64
    """The prompt is as long as the longest instruction, within these bounds."""
    paraphrases: str | None = None
    """A JSON or YAML file that maps each instruction to a list of other wordings."""
    paraphrase_share: Probability = 0.5


class TrajectoryConfig(Record):
    """For a model that reads an episode as tokens, with the actions that were taken."""

    choices: Annotated[int, Field(ge=2)] = 1024
    """A column of unknown kind is discrete if it holds only whole numbers, from a range of at most this many."""
    demonstration_share: Probability = 0.25
    """Samples whose history begins with steps from another episode of the same task."""
    demonstration_steps: PositiveInt = 1
    demonstration_end_share: Probability = 0.5
    """Demonstrations that are an episode's last steps. The others lie anywhere in it."""


class DataConfig(Record):
    sources: tuple[SourceConfig, ...] = ()
    data_dir: str | None = None
    """The folder or URL in which datasets that are given by name lie."""
    temperature: Annotated[tuple[PositiveFloat, ...], OneOrMore] = (1.0,)
    """Where shares follow size, it counts as size ** (1 / temperature). One number, or one for each stage."""
    stages: Annotated[tuple[PositiveInt, ...], OneOrMore] = ()
    """The steps at which the second and later stages begin."""
    filter: Filter = Filter()
    shares: dict[str, Weights] = {}
    """By dataset, in place of all weights and the temperature. One that gets none is still validated."""
    subsets: dict[str, Subset] = {}
    """By dataset. Unlike a filter, this and `shares` leave statistics, slots and the vocabulary to the whole pool."""
    repaired: dict[str, bool] = {}
    """By dataset: whether its BGR cameras have been turned to RGB already, where its files don't show that."""
    skip_corrupt: bool = False
    """Count corrupt records and go on, where by default the first one stops the run."""
    frame_cache_gb: NonNegativeFloat = 50.0
    """The disk space, over all datasets, for frames that are slow to get from where they lie, such as video's."""
    span: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Consecutive steps that are fetched together. 1 is a full shuffle. By default 1, or 32 if any data is remote."""
    open_spans: PositiveInt = 256
    """Spans that batches draw from at one time, over all hosts. There is always at least one for each row."""
    span_cache_gb: PositiveFloat = 8.0
    """The memory that one host may hold spans in."""
    cameras: Annotated[dict[str, CameraConfig], _Droppable] = {}
    """Setting one to null leaves it out."""
    depths: Annotated[dict[str, tuple[PositiveInt, PositiveInt]], _Droppable] = {}
    """Height and width of each depth input. It is cropped like the colour camera of the same name."""
    state: bool = False
    instructions: bool = True
    """Whether the model is told what to do in words."""
    history: PositiveInt = 2
    horizon: PositiveInt = 4
    normalization: Method = "z-score"
    language: LanguageConfig = LanguageConfig()
    trajectory: TrajectoryConfig | None = None
    dialogue: Dialogue | None = None
    """How a vision-language model is spoken to."""
    fast: FastConfig | None = None
    """For a model that learns chunks as FAST's tokens. The tokenizer is fitted to the data."""
    goal_share: Probability = 0.5
    """Samples whose task is a goal image alone."""
    goal_and_language_share: Probability = 0.0
    goal_fallback: bool = True
    """Whether samples without an instruction get a goal, though both shares are 0."""
    validation_share: _HeldOut = 0.05
    """Episodes held out of a dataset that has no validation split of its own. 0 turns validation off."""
    validate_from: Annotated[int, Field(ge=2)] = 2
    """None are held out of a dataset that has fewer episodes than this."""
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
        if self.language.encoder and self.language.tokenizer:
            raise ValueError("language.encoder brings its own tokenizer, so language.tokenizer must be null.")
        if (asked := self.trajectory) and asked.demonstration_share and asked.demonstration_steps >= self.history:
            raise ValueError(
                "a demonstration would fill the whole history. Raise history, lower trajectory.demonstration_steps, "
                "or set trajectory.demonstration_share=0."
            )
        reserved = [source for source in self.sources if source.reserved]
        if reserved and (len(reserved) == len(self.sources) or sum(source.reserved or 0 for source in reserved) >= 1):
            raise ValueError("the shares that are reserved for co-training leave nothing for the other data.")
        if any(source.weight or source.multiplier != (1,) for source in reserved):
            raise ValueError("a source with a reserved share takes no weight or multiplier.")
        if len({source.weight is None for source in self.sources if not source.reserved}) > 1:
            raise ValueError("give every source a share (PATH=0.3), or none of them (PATH, or PATH=2x).")
        if any(source.weight and source.multiplier != (1,) for source in self.sources):
            raise ValueError("a source takes a weight or a multiplier, not both.")
        if list(self.stages) != sorted(set(self.stages)):
            raise ValueError("stages must rise.")
        by_entry = [source.weight or source.multiplier for source in self.sources]
        for values in (self.temperature, *by_entry, *self.shares.values()):
            if len(values) not in (1, len(self.stages) + 1):
                raise ValueError(
                    f"{list(values)} has {len(values)} numbers for {len(self.stages) + 1} stage(s). Give one number, "
                    "or one for each stage, and list the steps at which later stages begin in data.stages."
                )
        return self

    def augmentation(self, camera: str) -> Augmentation:
        return self.cameras[camera].augment if camera in self.cameras else Augmentation()
