"""Octo's parameters under our names."""

from octojax.checkpoint.description import Description
from octojax.checkpoint.renaming import renamed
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


def translate(arrays: Weights, description: Description) -> dict[str, Weights]:
    """The arrays of each item of our checkpoint. Each of theirs fills exactly one of ours, and none is left over."""
    items, encoder = {}, {}
    if config := description.text_encoder:
        encoder = {name: array for name, array in arrays.items() if name.startswith(_T5)}
        items["text_encoder"] = renamed(encoder.items(), _T5_RENAMES, Blueprint(config.build).shapes)
    rest = {name: array for name, array in arrays.items() if name not in encoder}
    return items | {"weights": renamed(rest.items(), _RENAMES, description.blueprint("float32").shapes)}
