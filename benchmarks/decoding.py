"""Greedy decoding at batch 1 with published weights, beside transformers' `generate`.

It needs an idle machine: PyTorch's threads spin while they wait for each other, so a busy one flatters ours.
"""

import statistics
import sys
from typing import Any

import numpy as np

from benchmarks import smolvlm
from benchmarks.sides import Figures, Settings, Side, Work, serve, turns
from benchmarks.speed import compared
from octojax.codecs.text import TextCodec

_MODEL, _STEPS, _COLUMNS = "HuggingFaceTB/SmolLM2-135M-Instruct", 64, 7
_PROMPT = "<|im_start|>user\nList the steps by which a robot arm makes a cup of tea.<|im_end|>\n<|im_start|>assistant"


def ours(settings: Settings) -> Work:
    import jax

    from octojax.nn.generation import greedy
    from octojax.nn.vlm import in_order, load_backbone

    model, ids = load_backbone(_MODEL), np.array(settings["ids"])
    run = jax.jit(lambda model, ids, valid: greedy(model, in_order(model.embed(ids), valid), _STEPS))
    return lambda: {"ids": run(model, ids, np.ones(ids.shape, bool)).tolist()}


def theirs(settings: Settings) -> Work:
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(_MODEL, dtype=settings["dtype"])
    ids, model.generation_config.eos_token_id = torch.tensor(settings["ids"]), None
    options = {"attention_mask": torch.ones_like(ids), "max_new_tokens": _STEPS, "do_sample": False}
    return lambda: {"ids": model.generate(ids, **options)[:, ids.shape[1] :].tolist()}


def our_action(settings: Settings) -> Work:
    import octojax

    policy, frame = octojax.load(settings["checkpoint"], "float32"), smolvlm.frame(0)
    mask, (start, stop) = policy.robots[policy.choose(None)].action.mask, settings["among"]

    def work() -> Figures:
        batch = policy.prepare([{smolvlm.CAMERA: frame}], [smolvlm.INSTRUCTION])
        middles = policy.sample(batch.observation, batch.task, mask[None], np.uint32(0))[:, 0]
        return {"ids": (stop - 1 - np.floor((middles + 1) * (stop - start - 1) / 2).astype(int)).tolist()}

    return work


def their_action(settings: Settings) -> Work:
    import torch
    import transformers

    model = transformers.AutoModelForImageTextToText.from_pretrained(smolvlm.MODEL, dtype="float32")
    transformers.logging.set_verbosity_error()
    processor, frame = transformers.AutoProcessor.from_pretrained(smolvlm.MODEL), smolvlm.frame(0)
    text = {"type": "text", "text": f"What action should the robot take to {smolvlm.INSTRUCTION}?"}
    chat = [{"role": "user", "content": [{"type": "image"}, text]}]
    prompt, (start, stop) = processor.apply_chat_template(chat, add_generation_prompt=True), settings["among"]
    barred = torch.full((model.config.text_config.vocab_size,), -torch.inf)
    barred[start:stop] = 0
    options = {"max_new_tokens": _COLUMNS, "do_sample": False, "logits_processor": [lambda _, logits: logits + barred]}

    def work() -> Figures:
        inputs = processor(text=prompt, images=[frame], do_resize=False, do_image_splitting=False, return_tensors="pt")
        # The last two tokens stand for the same value.
        return {"ids": model.generate(**inputs, **options)[:, -_COLUMNS:].clamp(min=start + 1).tolist()}

    return work


def _race(sides: dict[str, Side], rounds: int, samples: int, target: float | None) -> dict[str, Any]:
    found = turns(sides, rounds, warm_up=1)
    result = compared({name: [x["seconds"] for x in found[name]] for name in sides}, "transformers", samples, target)
    for name, rows in found.items():
        result[name]["processor_seconds"] = statistics.median(x["processor_seconds"] for x in rows)
        result[name]["same_tokens"] = all(x["ids"] == found["transformers"][0]["ids"] for x in rows)
    result["octojax"]["met"] = result["octojax"].get("met", True) and result["octojax"]["same_tokens"]
    return result


def decode(_: str | None) -> dict[str, Any]:
    """A sample is a token. Ours computes in float32, so the target is set against that."""
    from octojax.sharding.devices import has_cpu_bfloat16

    settings = {"ids": TextCodec.pretrained(_MODEL).with_special_tokens().pieces([_PROMPT])}
    sides = {"octojax": Side(sys.executable, __name__, "ours", settings)}
    sides["transformers"] = Side(sys.executable, __name__, "theirs", settings | {"dtype": "float32"})
    if has_cpu_bfloat16():  # elsewhere it is emulated
        sides["transformers, bfloat16"] = Side(sys.executable, __name__, "theirs", settings | {"dtype": "bfloat16"})
    return _race(sides, rounds=5, samples=_STEPS, target=2)


def actions(_: str | None) -> dict[str, Any]:
    """One control step of `rt2-small` in float32, from a frame and an instruction to its action tokens."""
    from octojax.checkpoint.store import Checkpoint
    from octojax.models.prompted import vocabulary

    with smolvlm.checkpoint() as folder:
        description: Any = Checkpoint.find(folder).description
        _rows, tokens = vocabulary(description.model, description.layout)
        assert tokens
        settings = {"checkpoint": folder, "among": [tokens.ids.start, tokens.ids.stop]}
        workloads = {"octojax": "our_action", "transformers": "their_action"}
        sides = {name: Side(sys.executable, __name__, workload, settings) for name, workload in workloads.items()}
        return _race(sides, rounds=3, samples=1, target=None)


if __name__ == "__main__":
    serve(ours, theirs, our_action, their_action)
