"""The settings of the two families that start from a vision-language model."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from octojax.data.config import DataConfig
from octojax.dialogue import STATE, STATE_TEXT
from octojax.models.config.base import Family
from octojax.nn.backbone_config import VlmConfig, backbone_config
from octojax.schema import Record


def _by_name(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value := backbone_config(name := value), VlmConfig):
        raise ValueError(f"'{name}' is not a vision-language model.")
    return value


class PromptedConfig(Family):
    backbone: Annotated[VlmConfig, BeforeValidator(_by_name)]
    """Its sizes, or the name of a SmolVLM or a PaliGemma on the Hub or in a folder."""
    film: bool = False
    """Whether the mean of the text's embeddings modulates each layer of the vision towers."""
    spared_tokens: NonNegativeInt = 0
    """Action tokens take the place of a pretrained vocabulary's last ones, but for this many."""

    unread = ("history", "goals", "depths")
    adjustable = ("head", "film", "insulated", "flow_weight")
    trunk = ("vlm",)
    writes_text = True
    prompted = True

    @property
    def width(self) -> int:
        return self.backbone.language.hidden_size

    @property
    def heads(self) -> int:
        return self.backbone.language.num_attention_heads

    def check(self, data: DataConfig) -> None:
        super().check(data)
        assert data.dialogue
        if data.language.encoder:
            raise ValueError("this model reads words itself. Name data.language.tokenizer, and no encoder.")
        if not data.instructions:
            raise ValueError("this model is told what to do in words. It needs data.instructions=true.")
        if data.dialogue.plan_share and not data.language.answer_tokens:
            raise ValueError("a model that writes subtasks needs room for them in data.language.answer_tokens.")
        if (data.dialogue.plan_share < 1) != self.acts:
            raise ValueError(f"this model needs data.dialogue.plan_share{' below ' if self.acts else '='}1.")
        side = self.backbone.vision[-1].patch_size * self.backbone.scale_factor
        for name, camera in data.cameras.items():
            if any(size % side for size in camera.size):
                raise ValueError(f"data.cameras.{name}.size must be multiples of {side} for this backbone.")

    @staticmethod
    def says_state(data: DataConfig) -> bool:
        return bool(data.dialogue and any(data.dialogue.holds("template", name) for name in (STATE, STATE_TEXT)))


class _Head(Record):
    @property
    def learned(self) -> dict[str, Any]:
        """What its weights mean."""
        return self.model_dump(exclude={"steps", "padding"})


class TokensConfig(_Head):
    kind: Literal["tokens"] = "tokens"
    bins: Annotated[int, Field(ge=3)] = 256
    """Edges from -1 to 1, each with a token. A value comes back as the middle of the bin above its edge."""


class PlainConfig(_Head):
    kind: Literal["fast", "parallel", "none"]


class VlaConfig(PromptedConfig):
    family: Literal["vla"] = "vla"
    head: Annotated[TokensConfig | PlainConfig, Field(discriminator="kind")] = TokensConfig()

    @property
    def bounded(self) -> bool:
        return self.head.kind == "tokens"

    @property
    def acts(self) -> bool:
        return self.head.kind != "none"

    def check(self, data: DataConfig) -> None:
        super().check(data)
        if (self.head.kind == "fast") != (data.fast is not None):
            raise ValueError("model.head.kind=fast and data.fast={} go together.")
        if data.state and not self.says_state(data):
            raise ValueError("data.state needs {state} or {state_text} in data.dialogue.template.")


class ExpertConfig(_Head):
    """The defaults are pi0's. Its depth and its heads are the backbone's."""

    width: PositiveInt = 1024
    mlp_width: PositiveInt = 4096
    adaptive: bool = False
    """Whether the time modulates each norm, as in pi0.5. Otherwise it is mixed into the action tokens."""
    columns: PositiveInt = 32
    """The state and the actions are padded to this many."""
    padding: Literal["masked", "learned"] = "masked"
    """Whether columns that a robot lacks are left out of the loss, or are learned as zeros, as in openpi."""
    steps: PositiveInt = 10

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % 2:
            raise ValueError("width must be even.")
        return self


class Pi0Config(PromptedConfig):
    family: Literal["pi0"] = "pi0"
    head: ExpertConfig = ExpertConfig()
    insulated: bool = False
    """Whether the flow loss is kept from the backbone, which then learns from tokens alone."""
    flow_weight: PositiveFloat = 1.0

    @property
    def guidable(self) -> bool:
        return True

    def check(self, data: DataConfig) -> None:
        super().check(data)
        if self.insulated and not data.fast:
            raise ValueError("an insulated backbone learns actions from FAST's tokens alone. It needs data.fast={}.")
