"""Folders in OpenVLA's Hub layout, with random weights."""

import json

import jax.numpy as jnp
import numpy as np
import tokenizers
from safetensors.numpy import save_file
from tokenizers import models, normalizers, pre_tokenizers, processors

from octojax.nn.backbone_config import TIMM_TOWERS

TOWER = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = TOWER | {"vocab_size": 32_064}
WORDS = ["In", "Out", "What", "action", "should", "the", "robot", "take", "to", "put", "carrot", "on", "plate", "lift"]
WORDS += ["Put", "Lift", "PLATE"]


def statistics(seed, width=7, mask=True):
    low, high = (sign * np.random.default_rng([seed, sign + 1]).uniform(0.01, 0.03, width) for sign in (-1, 1))
    low[-1], high[-1] = 0.25, 0.75  # which a gripper outside the mask must not heed
    action = {"mean": low + high, "std": high - low, "min": low - 0.1, "max": high + 0.1, "q01": low, "q99": high}
    action = {key: x.tolist() for key, x in action.items()} | ({"mask": [True] * (width - 1) + [False]} if mask else {})
    return {"action": action, "proprio": {"mean": [0.0]}, "num_transitions": 100, "num_trajectories": 2}


NORM_STATS = {"bridge_orig": statistics(0), "kuka": statistics(1), "mine": statistics(2, mask=False)}


def tokenizer(space=29_871):
    """Whole words, with the size, the special tokens and the handling of spaces of Llama 2's."""
    known = ["<unk>", "<s>", "</s>", *":?\n", *WORDS, *(f"▁{word}" for word in WORDS)]
    words = [*known, *(f"<{number}>" for number in range(len(known), 32_000))]
    words[space] = "▁"
    made = tokenizers.Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="<unk>"))
    made.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    made.pre_tokenizer = pre_tokenizers.Split(tokenizers.Regex("▁?[A-Za-z]+|[^A-Za-z]"), "isolated")
    made.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    made.add_special_tokens(["<unk>", "<s>", "</s>", "<PAD>"])
    return made.to_str()


def _affine(layers):
    return {f"{name}.weight": shape for name, shape in layers.items()} | {
        f"{name}.bias": shape[:1] for name, shape in layers.items()
    }


def _tower(sizes, dino):
    w, hidden = sizes["hidden_size"], sizes["intermediate_size"]
    mlp, shapes = {"mlp.fc1": [hidden, w], "mlp.fc2": [w, hidden]}, {"pos_embed": [1, 256, w]}
    block = _affine(mlp | {"norm1": [w], "norm2": [w], "attn.qkv": [3 * w, w], "attn.proj": [w, w]})
    if dino:
        shapes |= {"cls_token": [1, 1, w], "reg_token": [1, 4, w]}
        block |= {"ls1.scale_factor": [w], "ls2.scale_factor": [w]}
    else:
        pool = _affine(mlp | {"q": [w, w], "kv": [2 * w, w], "proj": [w, w], "norm": [w]}) | {"latent": [1, 1, w]}
        shapes |= {f"attn_pool.{name}": shape for name, shape in pool.items()}
    shapes |= {f"blocks.{n}.{name}": x for n in range(sizes["num_hidden_layers"]) for name, x in block.items()}
    return shapes | _affine({"patch_embed.proj": [w, 3, 14, 14], "norm": [w]})


def inventory(text):
    """The shape of each tensor, for the towers in `TIMM_TOWERS` and a Llama of these sizes."""
    (dino, siglip), w, hidden = TIMM_TOWERS.values(), text["hidden_size"], text["intermediate_size"]
    joined, table = dino["hidden_size"] + siglip["hidden_size"], [text["vocab_size"], w]
    layer = {f"self_attn.{name}_proj": [w, w] for name in "qkvo"} | {"mlp.down_proj": [w, hidden]}
    layer |= {f"mlp.{name}_proj": [hidden, w] for name in ("gate", "up")}
    layer |= {f"{name}_layernorm": [w] for name in ("input", "post_attention")}
    llama = {f"model.layers.{n}.{name}": x for n in range(text["num_hidden_layers"]) for name, x in layer.items()}
    llama |= {"model.embed_tokens": table, "model.norm": [w], "lm_head": table}
    parts = {
        "vision_backbone.featurizer": _tower(dino, True),
        "vision_backbone.fused_featurizer": _tower(siglip, False),
        "projector": _affine({"fc1": [4 * joined, joined], "fc2": [w, 4 * joined], "fc3": [w, w]}),
        "language_model": {f"{name}.weight": shape for name, shape in llama.items()},
    }
    return {f"{start}.{name}": shape for start, shapes in parts.items() for name, shape in shapes.items()}


def shrink_towers(monkeypatch, sizes=TOWER):
    for name, whole in TIMM_TOWERS.items():
        monkeypatch.setitem(TIMM_TOWERS, name, whole | sizes)


def write_settings(folder, text):
    config = {"model_type": "openvla", "llm_backbone_id": "llama2-7b-pure", "timm_model_ids": list(TIMM_TOWERS)}
    config |= {"text_config": text | {"model_type": "llama"}, "norm_stats": NORM_STATS, "pad_token_id": 32_000}
    dino = {"mean": [0.484375, 0.455078125, 0.40625], "std": [0.228515625, 0.2236328125, 0.224609375]}
    preprocessor = {"image_resize_strategy": "resize-naive", "interpolations": ["bicubic"] * 2}
    preprocessor |= {"input_sizes": [[3, 224, 224]] * 2}
    preprocessor |= {"tvf_normalize_params": [dino, {"mean": [0.5] * 3, "std": [0.5] * 3}]}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    (folder / "tokenizer.json").write_text(tokenizer(), encoding="utf-8")


def random_weights():
    rng = np.random.default_rng(0)
    return {name: (0.5 * rng.standard_normal(x, "f")).astype(jnp.bfloat16) for name, x in inventory(TEXT).items()}


def write_weights(folder, arrays):
    """In three files, with each layer spread over them."""
    files = {name: f"model-{number % 3 + 1:05}-of-00003.safetensors" for number, name in enumerate(arrays)}
    for file in set(files.values()):
        save_file({name: x for name, x in arrays.items() if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
