"""openpi's parameters as our model's config, and under our names."""

import math
import re
from collections.abc import Iterator, Mapping

import numpy as np

from octojax.checkpoint.openpi.files import Parameters
from octojax.checkpoint.renaming import renamed
from octojax.errors import OctojaxError
from octojax.models.config.prompted import Pi0Config
from octojax.nn.backbone_config import paligemma
from octojax.nn.weights import Weights

_VISION, _LLM = "PaliGemma/img/", "PaliGemma/llm/"
_BLOCKS, _LAYERS = f"{_VISION}Transformer/encoderblock/", f"{_LLM}layers/"
_SPECIAL_TOKENS = 128
_PAIRS = {"kv_einsum": ("key", "value"), "gating_einsum": ("gate", "up")}
_RENAMES = {
    _BLOCKS: "vlm/vision/0/stack/layers/",
    f"{_VISION}Transformer/encoder_norm": "vlm/vision/0/norm",
    f"{_VISION}embedding": "vlm/vision/0/patches",
    f"{_VISION}pos_embedding": "vlm/vision/0/positions",
    f"{_VISION}head": "vlm/projector/layers/0",
    "LayerNorm_0": "attention_norm",
    "LayerNorm_1": "mlp_norm",
    "MultiHeadDotProductAttention_0": "attention",
    "MlpBlock_0/Dense_0": "mlp/up",
    "MlpBlock_0/Dense_1": "mlp/down",
    rf"{_LLM}(.*)_1/": r"head/\1/",  # the expert's weights lie among the backbone's, with this suffix
    _LLM: "vlm/decoder/",
    "embedder/input_embedding": "words/embedding",
    "final_norm": "norm",
    "pre_attention_norm": "attention_norm",
    "pre_ffw_norm": "mlp_norm",
    "Dense_0": "modulation",
    "attn/q_einsum/w$": "query/kernel",
    "attn/attn_vec_einsum/w$": "out/kernel",
    "mlp/linear$": "down/kernel",
    r"(?:attn/kv_einsum/w|mlp/gating_einsum)/(\w+)$": r"\1/kernel",
    "^state_proj": "head/state",
    "^action_in_proj": "head/actions",
    "^action_out_proj": "head/velocity",
    "^(?:action_)?time_mlp": "head/time",
}
"""Applied in order, each to the result of those before."""


def model_config(shapes: Mapping[str, tuple[int, ...]]) -> Pi0Config:
    """PaliGemma and an expert, of the sizes that these weights have."""
    if f"{_LLM}embedder/input_embedding" in shapes and "action_in_proj/kernel" not in shapes:
        raise OctojaxError(
            "This checkpoint has no action expert. pi0-FAST can't be imported, because its action tokenizer is not in "
            "the checkpoint: openpi runs it from a Hub repository of code. Import pi0 or pi0.5."
        )
    try:
        blocks, features, vision_heads, _ = shapes[f"{_BLOCKS}MultiHeadDotProductAttention_0/query/kernel"]
        patch, patches = shapes[f"{_VISION}embedding/kernel"][0], shapes[f"{_VISION}pos_embedding"][1]
        vision = {"hidden_size": features, "num_hidden_layers": blocks, "num_attention_heads": vision_heads}
        vision |= {"intermediate_size": shapes[f"{_BLOCKS}MlpBlock_0/Dense_0/bias"][1]}
        vision |= {"patch_size": patch, "image_size": patch * math.isqrt(patches)}
        depth, heads, width, size = shapes[f"{_LAYERS}attn/q_einsum/w"]
        language = {"hidden_size": width, "num_hidden_layers": depth, "num_attention_heads": heads, "head_dim": size}
        language |= {"num_key_value_heads": shapes[f"{_LAYERS}attn/kv_einsum/w"][2]}
        language |= {"intermediate_size": shapes[f"{_LAYERS}mlp/linear"][1]}
        language |= {"vocab_size": shapes[f"{_LLM}embedder/input_embedding"][0]}
        head = dict(zip(("mlp_width", "width"), shapes[f"{_LAYERS}mlp_1/linear"][1:], strict=True))
        head |= {"columns": shapes["action_in_proj/kernel"][0], "adaptive": "time_mlp_in/kernel" in shapes}
    except (LookupError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else "one has another number of axes"
        raise OctojaxError(f"These weights are not those of openpi's pi0 or pi0.5: {problem}.") from None
    backbone = paligemma().model_dump()
    backbone |= {"vision": [backbone["vision"][0] | vision], "language": backbone["language"] | language}
    values = {"backbone": backbone, "spared_tokens": _SPECIAL_TOKENS, "head": head | {"padding": "learned"}}
    return Pi0Config.parse(values, "The shapes of the weights")


def _adapters(name: str) -> list[str]:
    """The names that LoRA's two factors for this weight would have."""
    return [f"{name[:-1] if name.endswith('/w') else name + '_'}lora_{factor}" for factor in "ab"]


def _merged(stored: Parameters, name: str, lora_scale: float) -> np.ndarray:
    array = stored.read(name)
    if not (name.startswith(_LAYERS) and stored.shapes.keys() >= set(_adapters(name))):
        return array
    first, second = map(stored.read, _adapters(name))
    fits = first.shape[:-1] == array.shape[:-1] and first.ndim == second.ndim > 2
    if not fits or second.shape != (*array.shape[:-2], first.shape[-1], array.shape[-1]):
        raise OctojaxError(f"The LoRA factors of '{name}' are {first.shape} and {second.shape}, and it {array.shape}.")
    if "attn_vec" in name:  # whose contraction in openpi adds up the heads of each factor apart
        second = second.sum(1, keepdims=True)
    for layer, a, b in zip(array, first, second, strict=True):
        layer += a @ (b * (lora_scale if "/attn/" in name else 1))  # openpi scales no adapter of an MLP
    return array


def _pieces(name: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Views of each layer's part of a stacked array, with inputs first, and of each of two that are stored together."""
    if not (stack := next((start for start in (_BLOCKS, _LAYERS) if name.startswith(start) and array.ndim), None)):
        yield name, array
        return
    if re.search(r"/(q|kv)_einsum", name):
        array = array.swapaxes(-3, -2)
    pair = next((pair for both, pair in _PAIRS.items() if both in name and array.shape[1] == 2), None)
    for number, layer in enumerate(array):
        piece = name.replace(stack, f"{stack}{number}/")
        yield from zip([f"{piece}/{half}" for half in pair], layer, strict=True) if pair else [(piece, layer)]


def translate(stored: Parameters, shapes: Weights, lora_scale: float | None, signs: np.ndarray) -> Weights:
    """Our weights, which have these `shapes`, with any LoRA merged in. Actions are negated where `signs` is -1."""
    pairs = [_adapters(name) for name in stored.shapes if name.startswith(_LAYERS)]
    factors = {name for pair in pairs if stored.shapes.keys() >= set(pair) for name in pair}
    if factors and not lora_scale:
        raise OctojaxError(
            "This checkpoint has LoRA adapters, and doesn't hold their scale. Set lora_scale in a --config file to "
            "alpha / rank, which is 1 for openpi's gemma_2b_lora and gemma_300m_lora."
        )
    # Reading an array takes several times its size for a moment, so the largest come while memory is still empty.
    names = sorted(stored.shapes.keys() - factors, key=lambda name: (-math.prod(stored.shapes[name]), name))
    pieces = (piece for name in names for piece in _pieces(name, _merged(stored, name, lora_scale or 1)))
    weights = renamed(pieces, _RENAMES, shapes)
    for name, axis in {"head/actions/kernel": 0, "head/velocity/kernel": 1, "head/velocity/bias": 0}.items():
        np.moveaxis(weights[name], axis, -1)[..., : len(signs)] *= signs
    return weights
