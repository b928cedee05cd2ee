"""The sizes of pretrained backbones. The fields and their defaults are those of a Hub `config.json`."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from octojax.codecs.text import pretrained_file
from octojax.errors import OctojaxError
from octojax.schema import Record, read_yaml, require_multiple


class VisionConfig(Record):
    model_type: Literal["siglip", "dinov2", "dinov2_with_registers"] = "siglip"
    pretrained: str | None = None
    hidden_size: PositiveInt = 768
    intermediate_size: PositiveInt = 3072
    num_hidden_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = 12
    image_size: PositiveInt = 224
    """That the stored positions are for. They are resampled for frames of another size."""
    patch_size: PositiveInt = 16
    num_register_tokens: int = Field(0, ge=0)
    layer_norm_eps: PositiveFloat = 1e-6
    hidden_act: Literal["gelu", "gelu_pytorch_tanh"] = "gelu_pytorch_tanh"
    use_swiglu_ffn: Literal[False] = False
    output_layer: int | None = None
    """An index into transformers' `hidden_states`, so -2 for the last layer but one. Null adds the final norm."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_multiple(self.hidden_size, self.num_attention_heads)
        if not 0 < self.depth <= self.num_hidden_layers:
            raise ValueError(f"output_layer ({self.output_layer}) is none of the {self.num_hidden_layers} layers.")
        if self.num_register_tokens and self.model_type != "dinov2_with_registers":
            raise ValueError(f"a {self.model_type} has no registers.")
        return self

    @property
    def depth(self) -> int:
        """The number of layers that are run."""
        layer = -1 if self.output_layer is None else self.output_layer
        return layer + self.num_hidden_layers + 1 if layer < 0 else layer


class LanguageConfig(Record):
    model_type: Literal["llama", "gemma"] = "llama"
    pretrained: str | None = None
    vocab_size: PositiveInt = 32000
    hidden_size: PositiveInt = 4096
    intermediate_size: PositiveInt = 11008
    num_hidden_layers: PositiveInt = 32
    num_attention_heads: PositiveInt = 32
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    rms_norm_eps: PositiveFloat = 1e-6
    rope_theta: PositiveFloat = 10_000
    tie_word_embeddings: bool = False
    hidden_act: Literal["silu", "gelu", "gelu_pytorch_tanh"] = "silu"
    rope_type: Literal["default"] = "default"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.num_attention_heads % self.key_heads or self.head_size % 2:
            raise ValueError("num_key_value_heads must divide num_attention_heads, and head_dim must be even.")
        return self

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads


class VlmConfig(Record):
    """The patches of the `vision` towers are joined along their features, and projected into the text."""

    vision: tuple[VisionConfig, ...] = Field(min_length=1)
    language: LanguageConfig
    image_token: int
    """Stands in the text for one embedding of an image."""
    pretrained: str | None = None
    """Of the projector."""
    scale_factor: PositiveInt = 1
    """The side of a square of patches that becomes one token."""
    projector: tuple[PositiveInt, ...] = ()
    """The widths of its hidden layers."""
    projector_bias: bool = True
    prefix_lm: bool = False
    """Whether the tokens of a prompt all see each other."""


BackboneConfig = VisionConfig | LanguageConfig | VlmConfig

_GEMMA = {"vocab_size": 256_000, "hidden_size": 3072, "intermediate_size": 24576, "num_hidden_layers": 28}
_GEMMA |= {"num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 256, "tie_word_embeddings": True}
_SO400M = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "num_attention_heads": 16}


_SMOL: dict[str, Any] = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
}
_SMOL |= {"num_key_value_heads": 3, "rms_norm_eps": 1e-5, "rope_theta": 100_000}


def _from(pretrained: str | None, vision: Sequence[dict[str, Any]], language: dict[str, Any], **own: Any) -> VlmConfig:
    source = {"pretrained": pretrained}
    parts = {"vision": [source | tower for tower in vision], "language": source | language}
    return VlmConfig.parse(source | parts | own, "")


def smolvlm(pretrained: str | None = None) -> VlmConfig:
    """The 256M model. Without `pretrained`, this and the next two have random weights."""
    language = _SMOL | {"vocab_size": 49_280, "head_dim": 64}
    return _from(pretrained, [{"image_size": 512}], language, image_token=49_190, scale_factor=4, projector_bias=False)


def paligemma(pretrained: str | None = None) -> VlmConfig:
    """The 3B model for 224 pixels."""
    sizes = {"vocab_size": 257_152, "hidden_size": 2048, "intermediate_size": 16384, "num_hidden_layers": 18}
    language = _language(sizes | {"model_type": "gemma", "num_attention_heads": 8, "num_key_value_heads": 1})
    return _from(pretrained, [_SO400M | {"patch_size": 14}], language, image_token=257_152, prefix_lm=True)


def openvla(pretrained: str | None = None) -> VlmConfig:
    """The 7B model."""
    dino = {"model_type": "dinov2_with_registers", "hidden_size": 1024, "num_hidden_layers": 24}
    both = {"patch_size": 14, "output_layer": -2, "hidden_act": "gelu"}
    vision = _dino(dino | both | {"num_attention_heads": 16}), _SO400M | both
    language = {"vocab_size": 32_064, "rms_norm_eps": 1e-5}
    return _from(pretrained, vision, language, image_token=32_000, projector=(8704, 4096))


def small_fused(dino: str, siglip: str, smollm: str) -> VlmConfig:
    """OpenVLA's composition of DINOv2-small, SigLIP-base and SmolLM2-135M, with a new projector."""
    small = {"model_type": "dinov2", "hidden_size": 384, "num_attention_heads": 6, "image_size": 518, "patch_size": 14}
    vision = [_dino(small | {"pretrained": dino, "output_layer": -2}), {"pretrained": siglip, "output_layer": -2}]
    language = _SMOL | {"pretrained": smollm, "vocab_size": 49_152, "tie_word_embeddings": True}
    return _from(None, vision, language, image_token=49_152, projector=(4608, 576))


def _dino(settings: dict[str, Any]) -> dict[str, Any]:
    hidden = int(settings.get("hidden_size", 768) * settings.get("mlp_ratio", 4))
    registers = 4 * (settings["model_type"] != "dinov2")
    return {"hidden_act": "gelu", "num_register_tokens": registers} | settings | {"intermediate_size": hidden}


def _language(settings: dict[str, Any]) -> dict[str, Any]:
    rope = settings.get("rope_scaling") or settings.get("rope_parameters") or {}
    settings = settings | {"rope_type": rope.get("type", "default")} | rope
    if settings.get("model_type") != "gemma":
        return settings
    # The first Gemmas say "gelu", and were trained with its approximation.
    exact = settings.get("hidden_act", "gelu") == "gelu"
    return _GEMMA | settings | ({"hidden_act": "gelu_pytorch_tanh"} if exact else {})


def backbone_config(model: str) -> BackboneConfig:
    """From a Hub id, or a folder with `config.json`. Of a whole SigLIP it is the vision tower's."""
    settings = read_yaml(path := pretrained_file(model, "config.json"))

    def parse[Config: Record](config: type[Config], values: dict[str, Any], **fixed: Any) -> Config:
        known = {key: values[key] for key in config.model_fields if key in values}
        return config.parse(known | fixed | {"pretrained": model}, str(path))

    def siglip(values: dict[str, Any]) -> VisionConfig:
        return parse(VisionConfig, values, model_type="siglip")

    match kind := settings.get("model_type") if isinstance(settings, dict) else None:
        case "siglip" | "siglip_vision_model":
            return siglip(settings.get("vision_config", settings))
        case "dinov2" | "dinov2_with_registers":
            return parse(VisionConfig, _dino(settings))
        case "llama" | "gemma":
            return parse(LanguageConfig, _language(settings))
        case "idefics3":
            vision = {"hidden_size": 1152, "num_attention_heads": 16, "patch_size": 32}
            text = settings.get("text_config", {}) | {"tie_word_embeddings": settings.get("tie_word_embeddings", False)}
            own = {"image_token": settings.get("image_token_id", 128_257), "projector_bias": False}
            own |= {"scale_factor": settings.get("scale_factor", 2)}
        case "paligemma":
            vision, text = {}, {"model_type": "gemma"} | settings.get("text_config", {})
            own = {"image_token": settings.get("image_token_index", 256_000), "prefix_lm": True}
        case _:
            raise OctojaxError(f"'{model}' is a {kind}. Name a SigLIP, DINOv2, Llama, Gemma, SmolVLM or PaliGemma.")
    towers = [siglip(vision | settings.get("vision_config", {}))]
    return parse(VlmConfig, own, vision=towers, language=parse(LanguageConfig, _language(text)))
