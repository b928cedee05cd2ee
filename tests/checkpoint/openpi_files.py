"""A checkpoint in openpi's layout, saved by Orbax, with random weights."""

import json

import numpy as np
import orbax.checkpoint as ocp
from flax import traverse_util
from tokenizers import Tokenizer, models

LAYERS = "PaliGemma/llm/layers/"
WORDS = 300


def shapes(pi05=False, depth=2, width=16, hidden=24, words=WORDS):
    eye, expert, heads, size = 8, 12, 2, 4

    def dense(name, *sizes, stack=()):
        return {f"{name}/kernel": (*stack, *sizes), f"{name}/bias": (*stack, sizes[-1])}

    def norm(name, *stack):
        return {f"{name}/scale": (*stack, eye), f"{name}/bias": (*stack, eye)}

    block, attention = "Transformer/encoderblock/", "Transformer/encoderblock/MultiHeadDotProductAttention_0/"
    vision = dense("embedding", 14, 14, 3, eye) | dense("head", eye, width) | {"pos_embedding": (1, 4, eye)}
    vision |= norm("Transformer/encoder_norm") | norm(f"{block}LayerNorm_0", 1) | norm(f"{block}LayerNorm_1", 1)
    vision |= dense(f"{block}MlpBlock_0/Dense_0", eye, 6, stack=[1]) | dense(f"{attention}out", 2, 4, eye, stack=[1])
    vision |= dense(f"{block}MlpBlock_0/Dense_1", 6, eye, stack=[1])
    for name in ("query", "key", "value"):
        vision |= {f"{attention}{name}/kernel": (1, eye, 2, 4), f"{attention}{name}/bias": (1, 2, 4)}
    llm = {"embedder/input_embedding": (words, width)}
    for end, n, inner in (("", width, hidden), ("_1", expert, 20)):
        layer = {f"attn/q_einsum{end}/w": (heads, n, size), f"attn/kv_einsum{end}/w": (2, 1, n, size)}
        layer |= {f"attn/attn_vec_einsum{end}/w": (heads, size, n)}
        layer |= {f"mlp{end}/gating_einsum": (2, n, inner), f"mlp{end}/linear": (inner, n)}
        llm |= {f"layers/{name}": (depth, *shape) for name, shape in layer.items()}
        for name in (f"layers/pre_attention_norm{end}", f"layers/pre_ffw_norm{end}", f"final_norm{end}"):
            stack = [depth] * name.startswith("layers")
            llm |= dense(f"{name}/Dense_0", n, 3 * n, stack=stack) if pi05 and end else {f"{name}/scale": (*stack, n)}
    time = "time_mlp" if pi05 else "action_time_mlp"
    own = dense("action_in_proj", 32, expert) | dense("action_out_proj", expert, 32)
    own |= dense(f"{time}_in", expert * (2 - pi05), expert) | dense(f"{time}_out", expert, expert)
    own |= {} if pi05 else dense("state_proj", 32, expert)
    return own | {
        f"PaliGemma/{part}/{name}": x for part, xs in (("img", vision), ("llm", llm)) for name, x in xs.items()
    }


def arrays(**sizes):
    rng = np.random.default_rng(0)
    return {name: 0.1 * rng.standard_normal(shape, np.float32) for name, shape in shapes(**sizes).items()}


def spread(width, padded=0):
    mean, std = (np.pad(x, (0, padded)) for x in (np.linspace(0.2, 0.5, width), np.linspace(0.2, 0.1, width)))
    return {"mean": list(mean), "std": list(std), "q01": list(mean - 2 * std), "q99": list(mean + 3 * std)}


def write_statistics(folder, asset, **spreads):
    (folder / "assets" / asset).mkdir(parents=True, exist_ok=True)
    (folder / "assets" / asset / "norm_stats.json").write_text(json.dumps({"norm_stats": spreads}))


def write(folder, weights, **options):
    """With DROID's statistics, and beside them a tokenizer of single characters."""
    tree = {"params": traverse_util.unflatten_dict(weights, sep="/")}
    ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**options)).save(folder / "params", tree)
    write_statistics(folder, "droid", state=spread(8, 24), actions=spread(8, 24))
    words = len(weights.get("PaliGemma/llm/embedder/input_embedding", range(WORDS)))
    tokenizer = Tokenizer(
        models.BPE({word: n for n, word in enumerate(["<bos>", "<eos>", *map(chr, range(words - 2))])}, [])
    )
    tokenizer.add_special_tokens(["<bos>", "<eos>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
