"""Runs benchmarks and prints their figures. Exits with 1 if one misses its target."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import (
    compression,
    decoding,
    endurance,
    formats,
    gpu,
    learning,
    planning,
    policies,
    quantization,
    scale,
    serving,
    speed,
    writing,
)
from benchmarks.bridge import NoSampleError
from octojax.recipes import RECIPES

BENCHMARKS: dict[str, Callable[[str | None], dict[str, Any]]] = {
    "loader": speed.loader,
    "train": speed.train,
    "inference": speed.inference,
    "loader-unaugmented": partial(speed.loader, augment=False),
    "store": scale.store,
    "million": scale.million,
    "video": formats.video,
    "memory": formats.memory,
    "record": writing.record,
    "convert": writing.convert,
    "plan": planning.plan,
    "faults": endurance.faults,
    "leak": endurance.leak,
    "serve": serving.serve,
    "decode": decoding.decode,
    "fast": compression.compression,
    "decode-actions": decoding.actions,
    "quantization": quantization.quantization,
    "quantization-error": quantization.action_error,
    "demo": learning.demo,
    "spans": learning.spans,
    **{
        recipe: partial(learning.tiny, recipe)
        for recipe in RECIPES
        if recipe.endswith("-tiny") and RECIPES[recipe]().model.acts
    },
    "gato-tiny": learning.generalist,
    **{recipe: partial(policies.recipe, recipe) for recipe in policies.WORKLOADS},
    "gpu": gpu.gpu,
}
DEFAULT = ["loader", "train", "inference"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("name", nargs="?", choices=BENCHMARKS, help=f"by default: {', '.join(DEFAULT)}")
    parser.add_argument("--octo", metavar="PYTHON", help="an interpreter in which Octo is installed")
    parser.add_argument("--lerobot", metavar="PYTHON", help="an interpreter in which lerobot is installed")
    parser.add_argument("--checkpoint", help="for quantization-error: a policy for the built-in gantry")
    parser.add_argument("--json", action="store_true", help="print one JSON document and nothing else")
    arguments = parser.parse_args()

    results = {}
    with tempfile.TemporaryDirectory() as os.environ["OCTOJAX_CACHE"]:
        for name in [arguments.name] if arguments.name else DEFAULT:
            try:
                peer = arguments.lerobot if name in ("video", *policies.WORKLOADS) else arguments.octo
                results[name] = BENCHMARKS[name](arguments.checkpoint if name == "quantization-error" else peer)
            except NoSampleError as error:
                results[name] = {"skipped": {"reason": str(error)}}
            for row, figures in results[name].items():
                text = ", ".join(
                    f"{key} {x:.4g}" if isinstance(x, float) else f"{key} {x}" for key, x in figures.items()
                )
                print(f"{name}: {row}: {text}", file=sys.stderr if arguments.json else sys.stdout, flush=True)
    if arguments.json:
        print(json.dumps(results))
    sys.exit(not all(figures.get("met", True) for rows in results.values() for figures in rows.values()))


if __name__ == "__main__":
    main()
