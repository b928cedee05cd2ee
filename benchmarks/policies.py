"""Each published recipe's train step and inference, beside lerobot's where it has the same model."""

import sys
from typing import Any

from benchmarks.sides import Settings, Side
from benchmarks.speed import beside

_PUSH_T = {"data.cameras": {"primary": {"size": [84, 84]}}, "model.head.sampler": "ddim", "model.head.steps": 16}
WORKLOADS: dict[str, Settings] = {
    "act": {
        "batch_size": 8,
        "overrides": {"data.cameras": {"primary": {"size": [480, 640]}}, "model.decoder_depth": 1},
        "parameters": 51_599_239,
        "lerobot": True,
    },
    "diffusion-policy": {"batch_size": 16, "overrides": _PUSH_T, "parameters": 263_013_639, "lerobot": True},
    "diffusion-policy-transformer": {"batch_size": 16, "overrides": _PUSH_T},
    "rt1": {"batch_size": 1},
    "rt1-x": {"batch_size": 1},
    # The published size needs 19 GB to train, so this is a third of its depth and three eighths of its width.
    "gato": {"batch_size": 1, "overrides": {"model.depth": 8, "model.width": 768, "model.mlp_width": 1536}},
}


def recipe(name: str, peer: str | None) -> dict[str, Any]:
    from octojax.sharding.devices import has_cpu_bfloat16

    result = dict[str, Any]()
    workload: Settings = WORKLOADS[name] | {"recipe": name, "steps": 1}
    for task, size, rounds in ("train", workload["batch_size"], 3), ("inference", 1, 7):
        settings = workload | {"batch_size": size}
        sides = {"octojax": Side(sys.executable, "benchmarks.our_side", task, settings)}
        if peer and workload.get("lerobot"):
            sides["lerobot"] = theirs = Side(peer, "benchmarks.lerobot_models", task, settings, {"HF_HUB_OFFLINE": "1"})
            if has_cpu_bfloat16():  # elsewhere it is emulated
                sides["lerobot, bfloat16"] = theirs._replace(settings=settings | {"bfloat16": True})
        rows = beside(sides, "lerobot", rounds, size, target=2)
        result |= {f"{task}, {side}": figures for side, figures in rows.items()}
    return result
