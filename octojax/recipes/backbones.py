"""The backbones that several recipes share, each with its tokenizer, its cameras and its way of being addressed."""

from typing import Any, NamedTuple

from octojax.codecs.images import Augmentation
from octojax.data.config import CameraConfig, DataConfig, LanguageConfig
from octojax.dialogue import Dialogue
from octojax.nn import backbone_config
from octojax.nn.backbone_config import VisionConfig, VlmConfig

_SMOLVLM, _PALIGEMMA = "HuggingFaceTB/SmolVLM-256M-Instruct", "google/paligemma-3b-pt-224"


class Backbone(NamedTuple):
    config: VlmConfig
    tokenizer: str | None
    sides: dict[str, int]
    """Of each camera's frames."""
    dialogue: dict[str, Any]
    spared_tokens: int = 0

    @property
    def fields(self) -> dict[str, Any]:
        return {"backbone": self.config, "spared_tokens": self.spared_tokens}

    def data(
        self, cameras: int, dialogue: dict[str, Any], augment: Augmentation | None = None, **fields: Any
    ) -> DataConfig:
        """With its first so many `cameras`. A tiny backbone keeps all of its own, and has no augmentation."""
        sides = list(self.sides.items())[: cameras if self.tokenizer else None]
        augment = augment if augment and self.tokenizer else Augmentation()
        language = {"min_tokens": 16, "max_tokens": 128, "answer_tokens": 32} if self.tokenizer else _FEW_WORDS
        shared = {
            "cameras": {name: CameraConfig(size=(n, n), augment=augment, optional=True) for name, n in sides},
            "language": LanguageConfig(tokenizer=self.tokenizer, **language | fields.pop("language", {})),
            "dialogue": Dialogue(**self.dialogue | dialogue),
            "normalization": "quantile" if self.tokenizer else "min-max",
            "state": not self.tokenizer,
        }
        one_step = {"history": 1, "horizon": 1, "goal_share": 0, "goal_fallback": False}
        return DataConfig.model_validate(shared | one_step | fields)


_FEW_WORDS: dict[str, Any] = {"min_tokens": 6, "answer_tokens": 6}
_VIEWS = "primary", "wrist", "secondary"


def paligemma() -> Backbone:
    dialogue = {"template": "{images}{state}<bos>{text}\n", "end": "<eos>"}
    return Backbone(backbone_config.paligemma(_PALIGEMMA), _PALIGEMMA, dict.fromkeys(_VIEWS, 224), dialogue, 128)


def smolvlm() -> Backbone:
    dialogue = {
        "template": "<|im_start|>User:{images}{state}{text}<end_of_utterance>\nAssistant:",
        "image": "<fake_token_around_image><global-img>{image}<fake_token_around_image>",
        "answer_start": " ",
        "end": "<end_of_utterance>",
    }
    return Backbone(backbone_config.smolvlm(_SMOLVLM), _SMOLVLM, dict.fromkeys(_VIEWS, 512), dialogue)


def tiny(gemma: bool = True, fused: bool = False, whole: bool = False) -> Backbone:
    """Shaped like PaliGemma, or like OpenVLA's pair of towers and its Llama.

    As in SmolVLM, 4 x 4 patches make a token. The projector then learns where things are far sooner than attention.
    With `whole`, a frame is one token, which is sooner still and suits a weak signal.
    """
    sizes: dict[str, Any] = {
        "hidden_size": 16 if fused or whole else 32,
        "intermediate_size": 64,
        "num_attention_heads": 1,
    }
    sizes |= {"image_size": 32, "patch_size": 4, "num_hidden_layers": 1}
    vision = [VisionConfig(**sizes), *[VisionConfig(**sizes, model_type="dinov2")] * fused]
    language = backbone_config.LanguageConfig(
        model_type="gemma" if gemma else "llama",
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2 if gemma else 4,
        rope_theta=100,
        tie_word_embeddings=gemma,
    )
    joined: dict[str, Any] = {
        "scale_factor": 8 if whole else 4,
        "centred": True,
        "projector": (128,) * fused,
        "prefix_lm": gemma,
    }
    config = VlmConfig(vision=tuple(vision), language=language, image_token=0, **joined)
    return Backbone(config, None, {"primary": 32, "wrist": 32 if whole else 16}, {"state_bins": 16})
