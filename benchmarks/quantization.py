"""Memory, latency and error at full precision and in 8 and 4 bits."""

import statistics
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import octojax
from benchmarks import smolvlm
from benchmarks.sides import Figures, Settings, Side, Work, serve, turns

_BITS = {"full": None, "8 bits": 8, "4 bits": 4}
_SCENES, _CONTROL_STEPS = 64, 8
_QUESTION, _ANSWER = (
    "Describe the image.",
    "The image shows a small robot arm above a table in a toy kitchen. There are several objects on the table, such as "
    "a metal pot, a cloth and some plastic food. The gripper is open, and it is about to pick one of them up. In the "
    "background there is a wall, and the light comes from above. The picture is blurry, so details are hard to see.",
)


def _megabytes(arrays: Any) -> float:
    from octojax.nn.weights import tree_bytes

    return tree_bytes(arrays) / 1e6


def _openvla() -> dict[str, Figures]:
    """By shape evaluation, as a GPU would hold it. Without bits, its kernels are bfloat16."""
    import jax

    from octojax.nn.quantized import shrink
    from octojax.recipes import resolve
    from octojax.recipes.summary import nominal_description

    blueprint, rows = nominal_description(resolve("openvla")).blueprint("bfloat16"), {}
    for name, bits in _BITS.items():
        shrunk = partial(shrink, names=blueprint.shrinkable, bits=bits) if bits else dict
        shapes = jax.eval_shape(blueprint.for_inference, jax.eval_shape(shrunk, blueprint.shapes))
        rows[name] = {"weights_mb": _megabytes(shapes)}
    return rows


def control(settings: Settings) -> Work:
    import jax

    policy, frame = octojax.load(settings["checkpoint"], "float32", bits=settings["bits"]), smolvlm.frame(0)
    weights = _megabytes(jax.live_arrays())

    def work() -> Figures:
        policy.predict({smolvlm.CAMERA: frame}, smolvlm.INSTRUCTION)
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        return {"weights_mb": weights, "peak_process_mb": peak}

    return work


def _agreement(folder: str) -> dict[str, Figures]:
    """Of the distribution of each next token of a description, with the float32 model's."""
    import jax

    from octojax.checkpoint.store import Checkpoint
    from octojax.nn import quantized

    description, weights = (checkpoint := Checkpoint.find(folder)).description, checkpoint.weights()
    blueprint, names = description.blueprint("float32"), description.blueprint("bfloat16").shrinkable
    image = f"<fake_token_around_image><global-img>{'<image>' * 64}<fake_token_around_image>"
    texts = [f"<|im_start|>User:{image}{_QUESTION}<end_of_utterance>\nAssistant:", f" {_ANSWER}"]
    prompt, answer = description.text().with_special_tokens().ids(texts)
    ids = np.array([prompt + answer[:-1]])

    @jax.jit
    def chances(weights: Any, frames: np.ndarray) -> jax.Array:
        vlm = blueprint.bind(weights).vlm  # type: ignore[attr-defined]
        outputs = vlm.decoder(vlm.read(ids, np.ones(ids.shape, bool), frames), np.s_[-len(answer) :])
        return jax.nn.log_softmax(vlm.decoder.logits(outputs[0]))

    found = {}
    for name, bits in _BITS.items():  # widened again, so that one compiled program serves all three
        held = quantized.widen(quantized.shrink(weights, names, bits)) if bits else weights
        found[name] = np.concatenate([chances(held, smolvlm.frame(n)[None, None]) for n in range(2)])
    full = found["full"]
    return {
        name: {
            "tokens": len(x),
            "same_likeliest_token": float((x.argmax(-1) == full.argmax(-1)).mean()),
            "kl_nats": float((np.exp(full) * (full - x)).sum(-1).mean()),
        }
        for name, x in found.items()
    }


def _smolvlm() -> dict[str, Figures]:
    with smolvlm.checkpoint() as folder:
        sides = {
            name: Side(sys.executable, __name__, "control", {"checkpoint": folder, "bits": bits})
            for name, bits in _BITS.items()
        }
        timed, agreement = turns(sides, rounds=3, warm_up=1), _agreement(folder)
    return {
        name: rounds[-1]
        | {key: statistics.median(one[key] for one in rounds) for key in ("seconds", "processor_seconds")}
        | agreement[name]
        for name, rounds in timed.items()
    }


def quantization(_: str | None) -> dict[str, Any]:
    """Memory and latency of a control step, and the agreement of logits."""
    models = {"openvla": _openvla(), "rt2-small": _smolvlm()}
    return {f"{model}, {name}": row for model, rows in models.items() for name, row in rows.items()}


def action_error(checkpoint: str | None) -> dict[str, Any]:
    """How far the gantry's commands move, in its own units, along the full-precision policy's own episodes."""
    from octojax.sim import Tabletop
    from octojax.sim.record import record

    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        if not checkpoint:
            data, checkpoint = record(Path(folder, "data"), "gantry", 3000, ["place"]), f"{folder}/run"
            octojax.train("openvla-tiny", [data], out=checkpoint)
        policies = {name: octojax.load(checkpoint, "float32", bits=bits) for name, bits in _BITS.items()}
    worlds, found = [Tabletop("gantry") for _ in range(_SCENES)], {name: list[Any]() for name in _BITS}
    seen, infos = zip(*(world.reset(seed=10**6 + n) for n, world in enumerate(worlds)), strict=True)
    for step in range(_CONTROL_STEPS):
        for name, policy in policies.items():
            found[name].append(
                np.asarray(policy.predict_batch(seen, [x["instruction"] for x in infos], seed=step))[:, 0]
            )
        seen = tuple(world.step(action)[0] for world, action in zip(worlds, found["full"][-1], strict=True))
    full, rows = np.concatenate(found["full"]), {}
    for name, actions in found.items():
        errors = np.abs(np.concatenate(actions) - full)
        trials = octojax.roll_out(policies[name], "tabletop", 200).trials
        rows[name] = {
            "same_action": float((errors == 0).all(1).mean()),
            "success": statistics.mean(x.success for x in trials),
        }
        for part, component in policies[name].robots[policies[name].choose(None)].spec.action.items():
            columns = list(component.columns or ())
            rows[name][f"{part}_error"] = float(errors[:, columns].mean())
            rows[name][f"{part}_deviation"] = float(full[:, columns].std(0).mean())
    return rows


if __name__ == "__main__":
    serve(control)
