"""RT-2, OpenVLA and PaLM-E. docs/recipes/ has a page on each, with its departures from the paper."""

from typing import Any

from octojax.data.config import SourceConfig
from octojax.execution import Execution
from octojax.models.config.openvla import ASK, OPENVLA_CROP, OPENVLA_DIALOGUE
from octojax.models.config.prompted import PlainConfig, VlaConfig
from octojax.nn import backbone_config
from octojax.recipes import backbones
from octojax.recipes.backbones import Backbone
from octojax.recipes.tiny import tiny_config
from octojax.training.config import Config, FinetuneConfig, OptimizerConfig

_OPEN_X = (SourceConfig(path="rt-x"),)
_OPENVLA, _SMOLLM = "openvla/openvla-7b", "HuggingFaceTB/SmolLM2-135M-Instruct"


def _pretrained(rate: float, steps: int, batch_size: int, **fields: Any) -> Config:
    optimizer = OptimizerConfig(learning_rate=rate, schedule="constant", warmup_steps=100, weight_decay=0)
    return Config(optimizer=optimizer, steps=steps, batch_size=batch_size, remat="layers", **fields)


def _tiny(
    backbone: Backbone,
    head: dict[str, Any],
    dialogue: dict[str, Any],
    horizon: int = 1,
    rate: float = 3e-3,
    **fields: Any,
) -> Config:
    model = VlaConfig.model_validate(backbone.fields | {"head": head, "film": True})
    return tiny_config(rate, model=model, data=backbone.data(2, dialogue, horizon=horizon), batch_size=32, **fields)


def _rt2(backbone: Backbone, rate: float, **data: Any) -> Config:
    dialogue = {"instruction": ASK, "plan": f"{ASK} Plan:", "subtask": f"{ASK} Plan: {{subtask}}. Action:"}
    model = VlaConfig(**backbone.fields)
    return _pretrained(rate, 80_000, 256, model=model, data=backbone.data(1, dialogue, **data))


def rt2() -> Config:
    """RT-2's method on PaliGemma: actions as tokens of its vocabulary."""
    return _rt2(backbones.paligemma(), 2e-5)


def rt2_small() -> Config:
    """RT-2's method on SmolVLM-256M."""
    return _rt2(backbones.smolvlm(), 1e-4)


def rt2_tiny() -> Config:
    """RT-2's method for the built-in world: minutes on a CPU, and no download."""
    return _tiny(backbones.tiny(), {"kind": "tokens", "bins": 16}, {"subtask": "{instruction}: {subtask}"}, steps=5000)


def rt2_x() -> Config:
    """`rt2` on the RT-X mixture."""
    return _rt2(backbones.paligemma(), 2e-5, sources=_OPEN_X)


def rt2_x_small() -> Config:
    """`rt2-small` on the RT-X mixture."""
    return _rt2(backbones.smolvlm(), 1e-4, sources=_OPEN_X)


def rt2_x_tiny() -> Config:
    """The same as `rt2-tiny`, since RT-2-X differs only in its data."""
    return rt2_tiny()


def _fused(small: bool) -> Backbone:
    sides = {"primary": 224, "wrist": 224}
    if not small:
        return Backbone(backbone_config.openvla(_OPENVLA), _OPENVLA, sides, OPENVLA_DIALOGUE)
    config = backbone_config.small_fused("facebook/dinov2-small", "google/siglip-base-patch16-224", _SMOLLM)
    marks = {"template": "<|im_start|>{images}{state}{text}", "end": "<|im_end|>"}
    return Backbone(config, _SMOLLM, sides, OPENVLA_DIALOGUE | marks)


def _openvla(backbone: Backbone, rate: float) -> Config:
    return _pretrained(rate, 150_000, 256, model=VlaConfig(**backbone.fields), data=backbone.data(1, {}, OPENVLA_CROP))


def openvla() -> Config:
    """OpenVLA: DINOv2 and SigLIP, fused into Llama 2 7B."""
    return _openvla(_fused(small=False), 2e-5).model_copy(update={"batch_size": 2048})


def openvla_small() -> Config:
    """OpenVLA's design from DINOv2-small, SigLIP-base and SmolLM2-135M."""
    return _openvla(_fused(small=True), 1e-4)


def openvla_tiny() -> Config:
    """OpenVLA for the built-in world: minutes on a CPU, and no download."""
    return _tiny(backbones.tiny(gemma=False, fused=True), {"kind": "tokens", "bins": 16}, {}, steps=5000)


def _oft(backbone: Backbone) -> Config:
    return _pretrained(
        5e-4,
        150_000,
        64,
        model=VlaConfig(**backbone.fields, head=PlainConfig(kind="parallel")),
        data=backbone.data(2, {}, OPENVLA_CROP, horizon=8, state=True),
        execution=Execution(execution_horizon=8),
        finetune=FinetuneConfig.model_validate({"mode": "lora", "lora": {"rank": 32, "alpha": 16}}),
    )


def openvla_oft() -> Config:
    """OpenVLA-OFT: LoRA on OpenVLA, which gives a whole chunk in one pass."""
    return _oft(_fused(small=False))


def openvla_oft_small() -> Config:
    """OpenVLA-OFT on the backbone of `openvla-small`."""
    return _oft(_fused(small=True))


def openvla_oft_tiny() -> Config:
    """OpenVLA-OFT for the built-in world: minutes on a CPU, and no download."""
    # L1's gradient stays large on what is already learned, and at a higher rate that noise hides the objects.
    return _tiny(
        backbones.tiny(gemma=False, fused=True, whole=True),
        {"kind": "parallel"},
        {},
        horizon=2,
        rate=1e-3,
        steps=14_000,
    )


def _palm_e(backbone: Backbone) -> Config:
    plan = "Task: {instruction}. Steps so far: {earlier}. What is the next step?"
    return _pretrained(
        1e-4,
        20_000,
        256,
        model=VlaConfig(**backbone.fields, head=PlainConfig(kind="none")),
        data=backbone.data(2, {"plan": plan, "plan_share": 1, "plan_every": 10, "markers": True}, state=True),
        finetune=FinetuneConfig(freeze=("vlm/decoder",)),
    )


def palm_e() -> Config:
    """PaLM-E's method on PaliGemma, whose language model stays frozen: it answers questions and plans."""
    return _palm_e(backbones.paligemma())


def palm_e_small() -> Config:
    """PaLM-E's method on SmolVLM-256M, whose language model stays frozen."""
    return _palm_e(backbones.smolvlm())


def palm_e_tiny() -> Config:
    """A planner for the built-in world's chores: minutes on a CPU, and no download."""
    # It is not told its earlier steps: a model this small learns to repeat the last one, and not to look.
    dialogue = {"plan_share": 1, "plan_every": 2, "markers": True}
    return _tiny(backbones.tiny(whole=True), {"kind": "none"}, dialogue, steps=5000)
