"""Octo-Base on one GPU: whether it computes what a CPU does, and how fast. It makes its own data and weights.

Without a GPU the same code runs on a tiny model, and no row counts as measured.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from benchmarks import bridge
from benchmarks.sides import Figures, Settings, Side, relay
from octojax.codecs.text import TextCodec
from octojax.sim.record import record

_BASE = {"recipe": "octo-base", "parameters": 92_830_092}
_EPISODES, _SET_UP_SECONDS = 25, 420
_SHARED_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.9"}
_LEARNER = {"model.depth": 4, "data.cameras.primary.size": [128, 128], "data.cameras.wrist": None, "batch_size": 64}
"""`octo-small` cut down to 178 tokens, which still go through cuDNN."""
_ERRORS = {"float32": 1e-3, "bfloat16": 5e-2}


def made_up_t5(folder: Path, texts: Sequence[str], width: int) -> str:
    """A folder laid out as the Hub's T5 is, with one layer of random weights."""
    text, rng = TextCodec.of_words(texts), np.random.default_rng(0)
    sizes = {"vocab_size": text.vocabulary, "d_model": width, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    layer: dict[str, Any] = {f"0.SelfAttention.{name}": (8, width) for name in "qkv"}
    layer |= {"0.SelfAttention.o": (width, 8), "1.DenseReluDense.wi": (8, width), "1.DenseReluDense.wo": (width, 8)}
    layer |= {"0.layer_norm": width, "1.layer_norm": width, "0.SelfAttention.relative_attention_bias": (32, 2)}
    shapes = {f"encoder.block.0.layer.{name}": shape for name, shape in layer.items()}
    shapes |= {"shared": (text.vocabulary, width), "encoder.final_layer_norm": width}
    folder.mkdir(exist_ok=True)
    weights = {f"{name}.weight": rng.standard_normal(shape, "f") for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "t5", **sizes}))
    (folder / "tokenizer.json").write_text(text.definition)
    return str(folder)


def _sides(folder: Path, peer: str | None, full: bool) -> dict[str, Side]:
    """In the order in which they are timed."""

    def sized(large: Any, tiny: Any) -> Any:
        return large if full else tiny

    def side(module: str, workload: str, settings: Settings) -> Side:
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        environment = _SHARED_GPU | {"CUDA_VISIBLE_DEVICES": first}
        return Side(sys.executable, f"benchmarks.{module}", workload, model | settings, environment)

    def learning(precision: str) -> Side:
        run = {"precision": precision, "data.language.encoder": None, "data.validation_share": 0}
        run |= sized(_LEARNER | {"steps": 400, "log_every": 50, "optimizer.warmup_steps": 50}, {"steps": 2})
        return side(
            "gpu_checks", "learning", {"recipe": sized("octo-small", "octo-tiny"), "data": world, "overrides": run}
        )

    model, world = sized(_BASE, {"recipe": "octo-tiny"}), str(record(folder / "world", "gantry", sized(200, 4)))
    bridge.enlarge(bridge.made_up(folder / "sample", sized(_EPISODES, 2)), folder, shards=sized(16, 1))
    encoder = made_up_t5(folder / "t5", [bridge.INSTRUCTION.format(n) for n in range(_EPISODES)], width=768)
    data = {"data_dir": str(folder), "encoder": encoder, "out": str(folder / "run")}
    run = sized({"batch_size": 128, "steps": 120, "log_every": 20}, {"batch_size": 4, "steps": 4, "log_every": 2})
    step = side("our_side", "train", {"batch_size": sized(32, 4), "steps": sized(10, 1), "rounds": 6})
    return {
        "attention": side("gpu_checks", "attention", {}),
        "gradients": side("gpu_checks", "gradients", {"batch_size": 2}),
        **{precision: learning(precision) for precision in _ERRORS},
        "limit": side("gpu_side", "limit", {"side": sized(8192, 64)}),
        "predict": side("gpu_side", "predict", data | {"overrides": {}, "calls": sized(500, 2)}),
        "octojax": step,
        "plain": step._replace(settings=step.settings | {"plain": True}),
        **({"Octo": step._replace(python=peer, module="benchmarks.octo_side")} if peer and full else {}),
        "files": side("gpu_side", "files", data | {"overrides": run, "steps": sized(5, 1)}),
    }


def _spread(name: str, values: Sequence[float]) -> Figures:
    return {name: float(np.median(values)), "least": min(values), "most": max(values)}


def _at_least(target: float, name: str, value: float) -> Figures:
    return {name: value, "target": target, "met": bool(value >= target)}


def _at_most(target: float, figures: dict[str, float], *judged: str) -> Figures:
    return figures | {"target": target, "met": all(figures[name] <= target for name in judged or figures)}


def _rows(sides: dict[str, Side], results: dict[str, list[Figures]]) -> Iterator[tuple[str, Figures]]:
    found = {name: rounds[0] for name, rounds in results.items()}
    yield from ((name, {"failed": True, "met": False}) for name in sides if name not in found)
    if attention := found.get("attention"):
        yield "attention's errors", {"cudnn": attention["cudnn"]} | _at_most(1e-2, attention["errors"])
    for precision, errors in found.get("gradients", {}).get("errors", {}).items():
        yield f"errors in {precision}", _at_most(_ERRORS[precision], errors, "loss", "gradient")
    if found.keys() >= _ERRORS.keys():
        wide, narrow = (np.array(found[precision]["losses"]) for precision in _ERRORS)
        curves = {"first_loss": wide[0], "last_loss": wide[-1], "last_in_bfloat16": narrow[-1]}
        yield "learning", _at_most(0.05, curves | {"largest_gap": abs(narrow / wide - 1).max()}, "largest_gap")
    if limit := found.get("limit"):
        yield "a large product", _spread("tflops", [flops / 1e12 for flops in limit["flops"]])

    steps = {
        name: [1e3 * each["seconds"] / sides[name].settings["steps"] for each in results[name][1:]]
        for name in ("octojax", "plain", "Octo")
        if name in found
    }
    for name, times in steps.items():
        row = {"batch_size": sides[name].settings["batch_size"]} | _spread("milliseconds", times)
        if "Octo" in steps and name != "Octo":
            ratio = float(np.median(steps["Octo"]) / np.median(times))
            row |= _at_least(3, "times_octo", ratio) if name == "octojax" else {"times_octo": ratio}
        yield f"a step, {name}", row
    if files := found.get("files"):
        resident, fed = (_spread("samples_per_second", files[name]) for name in ("resident", "from_files"))
        rate, peak = resident["samples_per_second"] * files["flops_per_sample"], files["peak_flops"]
        resident |= {"tflops": rate / 1e12} | (_at_least(0.35, "utilization", rate / peak) if peak else {})
        yield "resident data", {"batch_size": sides["files"].settings["overrides"]["batch_size"]} | resident
        fed |= {"cores": os.cpu_count(), "input_wait_share": files["input_wait_share"]}
        yield "from files", fed | _at_least(0.9, "share", fed["samples_per_second"] / resident["samples_per_second"])
        yield "memory", {name: files[name] for name in ("planned_bytes", "peak_bytes")}
    if predict := found.get("predict"):
        times = [1e3 * each for each in predict["each"]]
        figures = _spread("milliseconds", times) | {"99th_percentile": np.quantile(times, 0.99)}
        yield "predict", _at_most(5, figures, "milliseconds")


def _device() -> Figures:
    """Asked in another process, because this one would then hold most of the GPU's memory."""
    script = "import jax; print(jax.default_backend(), jax.__version__, jax.devices()[0].device_kind)"
    answer = subprocess.check_output([sys.executable, "-c", script], text=True, env=os.environ | _SHARED_GPU)
    return dict(zip(("platform", "jax", "kind"), answer.strip().split(maxsplit=2), strict=True))


def gpu(peer: str | None) -> dict[str, Any]:
    full = (device := _device())["platform"] == "gpu"
    with tempfile.TemporaryDirectory() as folder:
        sides = _sides(Path(folder), peer, full)
        rows = dict(_rows(sides, relay(sides, _SET_UP_SECONDS)))
    if not full:
        rows = {name: row if "failed" in row else {"measured": False} for name, row in rows.items()}
    return {"device": device} | rows
