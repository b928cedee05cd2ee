"""Runs in OpenVLA's environment: saves a model with random weights, loads it again and records what it does.

The towers have their real widths and heads, and three layers. Usage: openvla_side.py FOLDER
"""

import importlib
import importlib.util
import json
import sys
import types
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from transformers import PreTrainedTokenizerFast

# The package's own __init__ needs its whole training stack, and these three files need none of it.
sys.modules["hf"] = types.ModuleType("hf")
sys.modules["hf"].__path__ = [str(Path(importlib.util.find_spec("prismatic").origin).parent / "extern/hf")]
configuration, modeling, processing = (
    importlib.import_module(f"hf.{name}_prismatic") for name in ("configuration", "modeling", "processing")
)
Model = modeling.OpenVLAForActionPrediction

work = Path(sys.argv[1])
folder, asked = work / "model", json.loads((work / "asked.json").read_text())
settings = partial(
    configuration.OpenVLAConfig,
    vision_backbone_id="dinosiglip-vit-so-224px",
    llm_backbone_id="llama2-7b-pure",
    image_resize_strategy="resize-naive",
    norm_stats=asked["norm_stats"],
)
torch.manual_seed(0)
torch.set_grad_enabled(False)
timm.create_model = partial(timm.create_model, depth=3, weight_init="skip")


def save():
    model = Model(settings(text_config=asked["text"]))
    for name, weight in model.named_parameters():  # so that no norm, gain or bias is without effect
        linear = weight.ndim > 1 and name.endswith("weight") and "embed_tokens" not in name
        gain = weight.ndim == 1 and not name.endswith("bias")
        weight.normal_(float(gain), weight[0].numel() ** -0.5 if linear else 0.3)
    model.get_input_embeddings().weight.mul_(4)  # so that each token of an action sways the next
    model.projector.fc3.weight.mul_(4)  # and so that the frame does
    head = model.language_model.lm_head.weight
    head[31_744:32_000] *= 4  # as in a trained model, the likeliest token is an action
    model.bfloat16().save_pretrained(folder, max_shard_size="60MB")

    towers = [timm.get_pretrained_cfg(name) for name in model.config.timm_model_ids]
    torch.set_default_dtype(torch.bfloat16)  # as in the script that wrote the released files
    images = processing.PrismaticImageProcessor(
        True,
        "resize-naive",
        [(3, 224, 224)] * 2,
        *([getattr(tower, key) for tower in towers] for key in ("interpolation", "mean", "std")),
    )
    torch.set_default_dtype(torch.float32)
    images.save_pretrained(folder)
    PreTrainedTokenizerFast(tokenizer_file=str(work / "tokenizer.json")).save_pretrained(folder)


save()
model = Model.from_pretrained(folder, torch_dtype=torch.float32).eval()
images = processing.PrismaticImageProcessor.from_pretrained(folder)
text, frames, outputs = PreTrainedTokenizerFast.from_pretrained(folder), np.load(work / "frames.npz"), {}
calls = []
model.register_forward_hook(
    lambda _, args, named, out: calls.append((named["input_ids"], out.logits)), with_kwargs=True
)
for key, instruction in asked["instructions"].items():
    calls.clear()
    prompt = f"In: What action should the robot take to {instruction.lower()}?\nOut:"
    outputs[f"{key}/action"] = model.predict_action(
        text(prompt, return_tensors="pt").input_ids,
        key,
        pixel_values=images(Image.fromarray(frames[key]), return_tensors="pt").pixel_values,
        do_sample=False,
    )
    outputs[f"{key}/prompt"] = calls[0][0][0].numpy()
    outputs[f"{key}/logits"] = torch.stack([logits[0, -1] for _, logits in calls]).numpy()
np.savez(work / "outputs.npz", **outputs)
