"""pi0, pi0-FAST and pi0.5. docs/recipes/pi0.md lists the departures from the papers."""

from typing import Any

from octojax.codecs.images import Augmentation
from octojax.dialogue import FastConfig
from octojax.execution import Execution
from octojax.models.config.openpi import PI0_DIALOGUE, STATE_DIALOGUE
from octojax.models.config.prompted import ExpertConfig, Pi0Config, PlainConfig, VlaConfig
from octojax.recipes import backbones
from octojax.recipes.backbones import Backbone
from octojax.recipes.tiny import tiny_config
from octojax.training.config import Config, OptimizerConfig

FRAMES = Augmentation(crop_area=(0.9, 1.0), brightness=0.1, contrast=0.3, saturation=0.3, letterbox=True)
PI05_DIALOGUE = STATE_DIALOGUE | {"subtask": "Task: {subtask},", "plan": "Next step to {instruction},"}
_SMOL_TEMPLATE = "<|im_start|>User:{images}{text}%s<end_of_utterance>\nAssistant:"
_SMOL_DIALOGUE = PI05_DIALOGUE | {"template": _SMOL_TEMPLATE % " State:{state_text}"}
_HIERARCHY = {"plan_share": 0.2, "plan_every": 50}
_TINY_FAST = FastConfig(vocabulary=64, scale=4)
_SPOKEN_STATE = {"template": "{images}{state_text}{text}"}


def _pretrained(backbone: Backbone, model: Any, dialogue: dict[str, Any], **data: Any) -> Config:
    rate = 2.5e-5 if backbone.config.prefix_lm else 1e-4
    return Config(
        model=model,
        data=backbone.data(
            3, dialogue, FRAMES, **{"horizon": 50, "state": True, "language": {"min_tokens": 48}} | data
        ),
        optimizer=OptimizerConfig(
            learning_rate=rate, schedule="cosine", warmup_steps=1000, betas=(0.9, 0.95), weight_decay=0, ema=0.99
        ),
        execution=Execution(execution_horizon=16),
        steps=30_000,
        batch_size=32,
        remat="layers",
    )


def _tiny(model: Any, dialogue: dict[str, Any], steps: int, **data: Any) -> Config:
    settled = backbones.tiny().data(2, dialogue, horizon=4, **data)
    return tiny_config(
        3e-3, model=model, data=settled, steps=steps, execution=Execution(execution_horizon=2), batch_size=32
    )


def _pi0(backbone: Backbone, dialogue: dict[str, Any], **expert: Any) -> Config:
    return _pretrained(
        backbone, Pi0Config(**backbone.fields, head=ExpertConfig(**expert)), dialogue, normalization="z-score"
    )


def pi0() -> Config:
    """pi0: PaliGemma and an action expert, which makes chunks by flow matching."""
    return _pi0(backbones.paligemma(), PI0_DIALOGUE)


def pi0_small() -> Config:
    """pi0 on SmolVLM-256M."""
    return _pi0(backbones.smolvlm(), {"template": _SMOL_TEMPLATE % ""}, width=288, mlp_width=768)


def pi0_tiny() -> Config:
    """pi0 for the built-in world: minutes on a CPU, and no download."""
    expert = ExpertConfig(width=64, mlp_width=128, columns=20)
    model = Pi0Config(**backbones.tiny().fields, film=True, head=expert)
    return _tiny(model, {"template": "{images}{text}"}, 6000)


def _fast(backbone: Backbone, dialogue: dict[str, Any]) -> Config:
    model = VlaConfig(**backbone.fields, head=PlainConfig(kind="fast"))
    return _pretrained(backbone, model, dialogue | {"lowercase": True}, horizon=32, fast=FastConfig())


def pi0_fast() -> Config:
    """pi0-FAST: PaliGemma, which writes chunks as compressed tokens."""
    return _fast(backbones.paligemma(), PI05_DIALOGUE)


def pi0_fast_small() -> Config:
    """pi0-FAST on SmolVLM-256M."""
    return _fast(backbones.smolvlm(), _SMOL_DIALOGUE)


def pi0_fast_tiny() -> Config:
    """pi0-FAST for the built-in world: minutes on a CPU, and no download."""
    model = VlaConfig(**backbones.tiny().fields, film=True, head=PlainConfig(kind="fast"))
    return _tiny(model, _SPOKEN_STATE, 8000, fast=_TINY_FAST)


def _pi05(backbone: Backbone, dialogue: dict[str, Any], **expert: Any) -> Config:
    model = Pi0Config(**backbone.fields, head=ExpertConfig(adaptive=True, **expert), insulated=True, flow_weight=10)
    config = _pretrained(backbone, model, dialogue | _HIERARCHY, fast=FastConfig())
    return config.model_copy(update={"steps": 360_000, "batch_size": 256, "term_starts": {"flow": 280 / 360}})


def pi05() -> Config:
    """pi0.5: it writes a subtask and then acts on it, and learns from tokens first and from flow later."""
    return _pi05(backbones.paligemma(), PI05_DIALOGUE)


def pi05_small() -> Config:
    """pi0.5 on SmolVLM-256M."""
    return _pi05(backbones.smolvlm(), _SMOL_DIALOGUE, width=288, mlp_width=768)


def pi05_tiny() -> Config:
    """pi0.5 for the built-in world and its chores: minutes on a CPU, and no download."""
    expert = ExpertConfig(width=64, mlp_width=128, columns=20, adaptive=True)
    model = Pi0Config(**backbones.tiny().fields, film=True, head=expert, insulated=True)
    config = _tiny(model, _SPOKEN_STATE | {"plan_share": 0.25, "plan_every": 4}, 8000, fast=_TINY_FAST)
    return config.model_copy(update={"term_starts": {"flow": 0.2}})
