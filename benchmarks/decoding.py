"""Greedy decoding at batch 1 with published weights, beside transformers' `generate`."""

import sys
from typing import Any

import numpy as np

from benchmarks.sides import Settings, Side, Work, serve
from benchmarks.speed import beside
from octojax.codecs.text import TextCodec

_MODEL, _STEPS = "HuggingFaceTB/SmolLM2-135M-Instruct", 64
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


def decode(peer: str | None) -> dict[str, Any]:
    """A sample is a token. Ours computes in float32, so the target is set against that."""
    settings = {"ids": TextCodec.pretrained(_MODEL).with_special_tokens().pieces([_PROMPT])}
    sides = {"octojax": Side(sys.executable, __name__, "ours", settings)}
    for name, dtype in ("transformers", "float32"), ("transformers, bfloat16", "bfloat16"):
        sides[name] = Side(sys.executable, __name__, "theirs", settings | {"dtype": dtype})
    return beside(sides, "transformers", rounds=5, samples=_STEPS, target=2)


if __name__ == "__main__":
    serve(ours, theirs)
