"""The sizes of pretrained backbones. The fields and their defaults are those of a Hub `config.json`."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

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
    timm_module: str | None = None
    """For weights in timm's layout, the start of their names."""
    colours: tuple[tuple[float, float, float], tuple[PositiveFloat, PositiveFloat, PositiveFloat]] | None = None
    """The means and the deviations of red, green and blue from 0 to 1, if they are not the model type's own."""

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
    unused_rows: NonNegativeInt = 0
    """A pretrained table may go on for this many rows after `vocab_size`. They are not read."""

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
    centred: bool = False
    """Whether a frame's mean patch is taken from each. From random weights, the background drowns the rest."""
    prefix_lm: bool = False
    """Whether the tokens of a prompt all see each other."""


BackboneConfig = VisionConfig | LanguageConfig | VlmConfig

_GEMMA = {"vocab_size": 256_000, "hidden_size": 3072, "intermediate_size": 24576, "num_hidden_layers": 28}
_GEMMA |= {"num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 256, "tie_word_embeddings": True}
_SO400M = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "num_attention_heads": 16}
_PRISMATIC: dict[str, Any] = {"patch_size": 14, "output_layer": -2, "hidden_act": "gelu"}
_LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
TIMM_TOWERS: dict[str, dict[str, Any]] = {
    "vit_large_patch14_reg4_dinov2.lvd142m": _LARGE | {"model_type": "dinov2_with_registers", "num_register_tokens": 4},
    "vit_so400m_patch14_siglip_224": _SO400M,
}
"""OpenVLA's config gives only their names."""
_MODULES = "vision_backbone.featurizer", "vision_backbone.fused_featurizer"
_ROUNDED = (0.484375, 0.455078125, 0.40625), (0.228515625, 0.2236328125, 0.224609375)
"""ImageNet's colours in bfloat16, as OpenVLA's released preprocessor has them."""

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
    return VlmConfig.parse(source | parts | own, pretrained or "")


def smolvlm(pretrained: str | None = None) -> VlmConfig:
    """The 256M model. Without `pretrained`, this and the next two have random weights."""
    language = _SMOL | {"vocab_size": 49_280, "head_dim": 64}
    return _from(pretrained, [{"image_size": 512}], language, image_token=49_190, scale_factor=4, projector_bias=False)


def paligemma(pretrained: str | None = None) -> VlmConfig:
    """The 3B model for 224 pixels."""
    sizes = {"vocab_size": 257_152, "hidden_size": 2048, "intermediate_size": 16384, "num_hidden_layers": 18}
    sizes |= {"unused_rows": 64}  # the Hub's table goes on with the image token, and padding
    language = _language(sizes | {"model_type": "gemma", "num_attention_heads": 8, "num_key_value_heads": 1})
    return _from(pretrained, [_SO400M | {"patch_size": 14}], language, image_token=257_152, prefix_lm=True)


def _fused(pretrained: str | None, language: LanguageConfig, colours: Sequence[Any]) -> VlmConfig:
    vision: list[dict[str, Any]] = [
        _PRISMATIC | sizes | {"timm_module": module, "colours": own}
        for sizes, module, own in zip(TIMM_TOWERS.values(), _MODULES, colours, strict=True)
    ]
    projector = 4 * sum(tower["hidden_size"] for tower in vision), language.hidden_size
    text = language.model_dump(exclude={"pretrained"})
    return _from(pretrained, vision, text, image_token=32_000, projector=projector)


def openvla(pretrained: str | None = None) -> VlmConfig:
    """The 7B model, with the settings of its files on the Hub."""
    return _fused(pretrained, LanguageConfig(vocab_size=32_064), [_ROUNDED, ((0.5,) * 3,) * 2])


def _colours(model: str) -> list[Any]:
    """Of each of OpenVLA's towers. Its preprocessor obeys these, and not the `means` and `stds` beside them."""
    settings = read_yaml(path := pretrained_file(model, "preprocessor_config.json"))
    match settings:
        case {"tvf_normalize_params": [{"mean": _, "std": _}, {"mean": _, "std": _}] as towers}:
            return [(tower["mean"], tower["std"]) for tower in towers]
    raise OctojaxError(f"{path} lacks the tvf_normalize_params of two towers. Get a new copy.")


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
        case "openvla":
            if (names := settings.get("timm_model_ids")) != list(TIMM_TOWERS):
                raise OctojaxError(f"'{model}' has the towers {names}. Only {' with '.join(TIMM_TOWERS)} is read.")
            if not isinstance(text := settings.get("text_config"), dict):
                raise OctojaxError(f"{path} has no text_config. Get a new copy.")
            return _fused(model, parse(LanguageConfig, _language(text)), _colours(model))
        case _:
            raise OctojaxError(
                f"'{model}' is a {kind}. Name a SigLIP, DINOv2, Llama, Gemma, SmolVLM, PaliGemma or OpenVLA."
            )
    towers = [siglip(vision | settings.get("vision_config", {}))]
    return parse(VlmConfig, own, vision=towers, language=parse(LanguageConfig, _language(text)))
