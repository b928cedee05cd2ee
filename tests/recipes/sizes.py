"""Each recipe at a size that tests can afford, on the same code and with every input that it can read."""

import pytest

from octojax.recipes import RECIPES, resolve
from tests.support import TOKENS


def _apart_from_data(name):
    config = RECIPES[name]()
    return config.model_copy(update={"data": config.data.model_copy(update={"sources": ()})}).model_dump_json()


# rt2-x is rt2 on other data, which tests replace anyway.
_DISTINCT = [*{_apart_from_data(name): name for name in reversed(RECIPES)}.values()][::-1]
TINY = [name for name in _DISTINCT if name.endswith("-tiny")]
EVERY = [name if name in TINY else pytest.param(name, marks=pytest.mark.slow) for name in _DISTINCT]

_CAMERAS = {"data.cameras.primary.size": (32, 32), "data.cameras.wrist.size": (16, 16)}
_RESNET = {"model.backbone.channels": (16, 16), "model.backbone.blocks": 1, "model.backbone.pretrained": None}
_OCTO = {"model.width": 24, "model.depth": 2, "model.mlp_width": 32, "model.head.width": 32}
_OCTO |= {"model.stem": {"features": (32, 32, 32, 32), "width": 16, "groups": 4}}
_ACT = {"model.width": 16, "model.mlp_width": 32, "model.encoder_depth": 1, "model.decoder_depth": 2}
_ACT |= {"model.style_depth": 1, "data.horizon": 6}
_RT1 = {"model.width": 24, "model.depth": 2, "model.head_size": 4, "model.token_width": 16, "model.learner_width": 8}
_RT1 |= {"model.backbone": {"pretrained": None, "stem": 8, "features": 16}}
_RT1 |= {"model.backbone.stages": [{"channels": 8, "blocks": 2, "stride": 2, "expansion": 2}]}
_GATO = {"model.width": 32, "model.heads": 4, "model.depth": 3, "model.mlp_width": 32, "data.language.tokenizer": None}
_GATO |= {"model.patches.channels": 4, "model.patches.groups": 2, "data.trajectory.demonstration_steps": 1}

SHRUNK = {
    "octo-small": _OCTO,
    "octo-base": _OCTO,
    "gato": _GATO,
    "act": _RESNET | _ACT,
    "diffusion-policy": _RESNET | {"model.head.width": 16, "model.head.blocks": 1},
    "diffusion-policy-transformer": _RESNET | {"model.head.width": 16, "model.head.blocks": 2},
    "rt1": _RT1,
    "rt1-x": _RT1,
}
_INPUTS = {
    "state": {"data.state": True},
    "depths": {"data.depths": {"primary": (16, 16)}},
    "history": {"data.history": 2},
    "goals": {"data.goal_share": 0.3},
}


def _prompted(config, tokenizer):
    """The backbone keeps its kind, its tokenizer's special tokens and the recipe's wording."""
    backbone = config.model.backbone.model_dump() | {"pretrained": None}
    narrow = {"pretrained": None, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    for tower in backbone["vision"]:
        tower |= narrow | {"num_hidden_layers": 1 + bool(tower["output_layer"]), "patch_size": 4, "image_size": 16}
    backbone["language"] |= narrow | {"num_hidden_layers": 2, "head_dim": 8, "num_key_value_heads": 1}
    backbone["language"]["vocab_size"], backbone["projector"] = TOKENS + 16, [16 for _ in backbone["projector"]]
    side = 8 * backbone["scale_factor"]
    overrides = {f"data.cameras.{name}.size": (side, side) for name in config.data.cameras}
    overrides |= {"model.backbone": backbone, "data.horizon": min(config.data.horizon, 4), "finetune": None}
    overrides |= {"data.language": {"tokenizer": tokenizer, "min_tokens": 8, "answer_tokens": 8}}
    overrides |= {"execution.execution_horizon": 1} | ({"data.fast.vocabulary": 128} if config.data.fast else {})
    return overrides | ({"model.head.width": 8, "model.head.mlp_width": 8} if config.model.family == "pi0" else {})


def settings(name, text_encoder=None, tokenizer=None):
    config, overrides = resolve(name), {}
    for kind in _INPUTS.keys() - config.model.unread:
        overrides |= _INPUTS[kind]
    if name not in TINY and config.model.prompted:
        overrides |= _prompted(config, tokenizer)
    elif name not in TINY:
        overrides |= {key: size for key, size in _CAMERAS.items() if key.split(".")[2] in config.data.cameras}
        overrides |= SHRUNK[name] | ({"data.language.encoder": text_encoder} if config.data.language.encoder else {})
    return overrides


def plans(name):
    return bool((dialogue := resolve(name).data.dialogue) and dialogue.plan_share)
