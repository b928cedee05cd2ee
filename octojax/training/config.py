"""Everything that defines a run."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from octojax.axes import MeshConfig
from octojax.data.config import DataConfig, OneOrMore
from octojax.execution import Execution
from octojax.models.config import ModelConfig
from octojax.schema import Precision, Record, Remat

_Decay = Annotated[float, Field(ge=0, lt=1)]
Patterns = Annotated[tuple[str, ...], OneOrMore]
"""Paths of weights or their starts, in which `*` stands for anything."""


class OptimizerConfig(Record):
    """AdamW after clipping by global norm. The defaults are those of Octo's pretraining."""

    learning_rate: PositiveFloat = 3e-4
    schedule: Literal["rsqrt", "cosine", "linear", "constant"] = "rsqrt"
    warmup_steps: NonNegativeInt = 2000
    timescale: PositiveInt = 10_000
    """Steps after warm-up at which `rsqrt` has fallen by a factor of the square root of 2."""
    betas: tuple[_Decay, _Decay] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.1
    """Applies to kernels only."""
    clip_norm: PositiveFloat = 1.0
    ema: _Decay | None = None
    """The decay of a moving average of the weights, which validation and the policy then use."""


class LoraConfig(Record):
    rank: PositiveInt = 16
    alpha: PositiveFloat = 32.0
    """An adapter's product is scaled by this over the rank."""
    layers: Patterns = ()
    """By default, the linear layers of the model's trunk."""


class FinetuneConfig(Record):
    checkpoint: str | None = None
    """By default, the recipe's own pretrained parts are what is fine-tuned."""
    mode: Literal["full", "head", "lora"] = "full"
    """What is trained besides the weights that are new: everything, the head, or the head and LoRA adapters."""
    freeze: Patterns = ()
    """Pretrained weights that stay as they are in any mode."""
    lora: LoraConfig = LoraConfig()
    bits: Literal[4, 8] | None = None
    """Under LoRA, frozen kernels are held in so many."""
    cameras: dict[str, str] = {}
    """The pretrained camera that a camera of another name starts from."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bits and self.mode != "lora":
            raise ValueError("bits needs finetune.mode=lora, because quantized weights can't be trained.")
        return self


class WandbConfig(Record):
    project: str
    entity: str | None = None


class Config(Record):
    model: ModelConfig
    data: DataConfig
    optimizer: OptimizerConfig = OptimizerConfig()
    execution: Execution = Execution()
    """How the policy's chunks are run, unless its user says otherwise."""
    finetune: FinetuneConfig | None = None
    term_starts: dict[str, _Decay] = {}
    """The share of the steps that pass before a term of the loss is learned from. It is logged all along."""
    steps: PositiveInt = 300_000
    batch_size: PositiveInt = 512
    """Over all devices."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    accumulation: PositiveInt | None = None
    """Pieces that each batch is computed in. By default 1, or on a CPU enough for each to stay in cache."""
    precision: Precision = "auto"
    mesh: MeshConfig = MeshConfig()
    scan_layers: bool | None = None
    """By default, when weights are divided over `fsdp`."""
    remat: Remat = "none"
    profile: tuple[PositiveInt, PositiveInt] | None = None
    """The first and the last step of a profiler trace."""
    log_every: PositiveInt = 100
    save_every: PositiveInt = 10_000
    keep_checkpoints: PositiveInt = 3
    keep_every: PositiveInt | None = None
    """Multiples of this step are saved, and kept for good."""
    validate_every: PositiveInt = 5000
    validation_frames: PositiveInt = 1024
    """For each source."""
    wandb: WandbConfig | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.profile and not self.profile[0] <= self.profile[1] <= self.steps:
            raise ValueError(f"profile takes a first and a last step, in that order and within the {self.steps} steps.")
        self.model.check(self.data)
        self.execution.check(self.data.horizon, self.model.guidable)
        if self.model.heads % self.mesh.tensor:
            raise ValueError(f"mesh.tensor ({self.mesh.tensor}) must divide model.heads ({self.model.heads}).")
        return self
