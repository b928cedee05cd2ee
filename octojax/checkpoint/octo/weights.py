"""Octo's parameters under our names."""

import re

import numpy as np

from octojax.checkpoint.description import Description
from octojax.errors import OctojaxError
from octojax.nn.weights import Blueprint, Weights

_T5 = "octo_transformer/task_tokenizers_language/hf_model/"
_T5_RENAMES = {
    _T5: "",
    r"^shared/": "words/",
    r"^encoder/block/0/layer/0/SelfAttention/relative_attention_bias/": "distances/",
    r"^encoder/block/(\d+)/layer/(\d)/layer_norm/weight": r"layers/\1/norm_\2/scale",
    r"^encoder/block/(\d+)/layer/\d/(?:SelfAttention|DenseReluDense)/": r"layers/\1/",
    r"^encoder/final_layer_norm/weight": "norm/scale",
}
_RENAMES = {
    r"^octo_transformer/": "",
    r"observation_tokenizers_(\w+)/SmallStem16_0": r"cameras/\1/stem",
    r"GroupNorm_(\d)/bias": r"stages/\1/shift",
    r"(?:GroupNorm|StdConv)_(\d)": r"stages/\1",
    r"obs_(\w+)_projection": r"cameras/\1/projection/linear",
    r"obs_(\w+)_pos_embedding": r"cameras/\1/projection/positions",
    r"task_language_projection": "language/linear",
    r"task_language_pos_embedding": "language/positions",
    r"readout_action_pos_embedding": "readout",
    r"BlockTransformer_0/Transformer_0": "transformer",
    r"encoder_norm": "norm",
    r"(encoderblock_\d+)/LayerNorm_0": r"\1/attention_norm",
    r"LayerNorm_1": "mlp_norm",
    r"LayerNorm_0": "norm",
    r"(encoderblock|MLPResNetBlock)_": "blocks/",
    r"MultiHeadDotProductAttention_0/|MlpBlock_0/": "",
    r"heads_action/diffusion_model": "head/denoiser",
    r"time_preprocess/kernel": "frequencies",
    r"reverse_network/Dense_0": "mlp/first",
    r"reverse_network/Dense_1": "mlp/last",
    r"reverse_network": "mlp",
    r"cond_encoder/": "time_",
    r"Dense_0": "up",
    r"Dense_1": "down",
}
"""Applied in order, each to the result of those before."""


def _regroups(theirs: tuple[int, ...], ours: tuple[int, ...]) -> bool:
    """Whether one shape is the other with neighbouring axes merged or split, which a transposed one is not."""
    a, b = ({1, *np.cumprod(shape).tolist()} for shape in (theirs, ours))
    return max(a) == max(b) and (a <= b or b <= a)


def _renamed(arrays: Weights, renames: dict[str, str], shapes: Weights) -> Weights:
    weights: Weights = {}
    for theirs, array in arrays.items():
        name = theirs
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        if name not in shapes or name in weights:
            raise OctojaxError(f"The array '{theirs}' has no place in the model that the config describes.")
        if not _regroups(array.shape, shape := shapes[name].shape):
            raise OctojaxError(f"The array '{theirs}' is {array.shape}, and the config calls for {shape}.")
        if not np.isfinite(array).all():
            raise OctojaxError(f"The array '{theirs}' holds a NaN or an infinity. Import an earlier step.")
        weights[name] = np.asarray(array, np.float32).reshape(shape)
    if missing := sorted(shapes.keys() - weights.keys()):
        raise OctojaxError(f"The checkpoint lacks {len(missing)} of the model's weights. The first is '{missing[0]}'.")
    return weights


def translate(arrays: Weights, description: Description) -> dict[str, Weights]:
    """The arrays of each item of our checkpoint. Each of theirs fills exactly one of ours, and none is left over."""
    items, encoder = {}, {}
    if config := description.text_encoder:
        encoder = {name: array for name, array in arrays.items() if name.startswith(_T5)}
        items["text_encoder"] = _renamed(encoder, _T5_RENAMES, Blueprint(config.build).shapes)
    rest = {name: array for name, array in arrays.items() if name not in encoder}
    return items | {"weights": _renamed(rest, _RENAMES, description.blueprint("float32").shapes)}
