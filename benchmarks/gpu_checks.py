"""What a GPU computes, beside a reference. All of the work is done in setting up, since none of it is timed."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

import octojax
from benchmarks.our_side import nominal_trainer, random_batch, random_weights
from benchmarks.sides import Settings, Work, serve
from octojax import sharding
from octojax.nn import attention as kernels
from octojax.nn.tokens import Tokens
from octojax.sharding.mesh import AXIS_TYPES
from octojax.sharding.rules import AXES
from octojax.training.metrics import read_metrics


def _error(found: Any, wanted: Any) -> float:
    """The norm of the difference over that of `wanted`, with every array of a tree taken together."""
    found, wanted = (np.concatenate(jax.tree.leaves(x), axis=None, dtype=np.float64) for x in (found, wanted))
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def attention(settings: Settings) -> Work:
    """The default kernel in bfloat16 beside XLA's in float32, on Octo's mask with a fifth of the keys invalid."""
    groups = [(16, 0), (336, 1), (1, 1, 1), (336, 2), (1, 2, 1)]
    visible = Tokens.join([Tokens.group(jnp.zeros((1, n, 1)), jnp.array(True), *at) for n, *at in groups]).visibility()
    rng = np.random.default_rng(0)
    valid = rng.random((4, len(visible))) < 0.8
    # Rows with no instruction, with no first step either, and with nothing at all.
    valid[1, :16], valid[2, :353], valid[3] = False, False, False
    sees = (visible & valid[:, None]).any(-1)[..., None, None]
    query, key, value, pull = jnp.asarray(rng.normal(size=(4, *valid.shape, 2, 64)), jnp.bfloat16)

    def outputs(dtype: Any) -> Any:
        out, back = jax.vjp(
            lambda q, k, v: kernels.attention(q, k, v, visible, jnp.asarray(valid)),
            *(x.astype(dtype) for x in (query / 8, key, value)),
        )
        # A product, so that the values which mean nothing must still be finite.
        return [x.astype(jnp.float32) for x in (out * sees, *back((pull * sees).astype(dtype)))]

    found = jax.jit(outputs, static_argnums=0)(jnp.bfloat16)
    with jax.default_matmul_precision("highest"):
        wanted = jax.jit(outputs, static_argnums=0)(jnp.float32)
    figures = dict(zip(("output", "query", "key", "value"), map(_error, found, wanted, strict=True), strict=True))
    return lambda: {"errors": figures, "cudnn": sharding.has_cudnn()}


def gradients(settings: Settings) -> Work:
    """The loss and its gradient beside the CPU's in float32, on a full row and one with much missing."""

    def on(device: Any, precision: str, products: str | None) -> tuple[float, dict[str, np.ndarray]]:
        mesh = Mesh(np.full((1, 1, 1), device), AXES, AXIS_TYPES)
        trainer = nominal_trainer(settings, mesh, precision=precision, accumulation=1)
        batch = random_batch(trainer.description, 2)
        batch.task.token_mask[0, 5:], batch.task.token_mask[1], batch.action_mask[1, :, 2:] = False, False, False
        batch.observation.image_masks["wrist"][1], batch.observation.step_mask[1, :-1] = False, False
        inputs = random_weights(trainer.blueprint.shapes), batch, jax.random.split(jax.random.key(0), 2)
        with jax.default_matmul_precision(products):
            found, terms = jax.device_get(trainer.gradients(*jax.device_put(inputs, device)))
        return float(terms["action"].total.sum() / terms["action"].weight.sum()), found

    here = jax.devices()[0]
    cases = {"float32": (here, "float32", "highest"), "bfloat16": (here, "bfloat16", None)}
    with ThreadPoolExecutor() as threads:  # the compiler lets go of the interpreter
        (loss, wanted), *others = threads.map(
            lambda x: on(*x), [(jax.devices("cpu")[0], "float32", None), *cases.values()]
        )
    # A key's bias changes no softmax, so its gradient is rounding error alone.
    named = [name for name in wanted if not name.endswith("key/bias") and wanted[name].any()]
    figures = {
        case: {
            "loss": abs(its_loss / loss - 1),
            "gradient": _error(found, wanted),
            "worst_array": max(_error(found[name], wanted[name]) for name in named),
        }
        for case, (its_loss, found) in zip(cases, others, strict=True)
    }
    return lambda: {"errors": figures}


def learning(settings: Settings) -> Work:
    """The logged losses of a run on the built-in world."""
    with tempfile.TemporaryDirectory() as out:
        octojax.train(settings["recipe"], [settings["data"]], out=out, overrides=settings["overrides"])
        losses = [line["loss"] for line in read_metrics(Path(out))]
    return lambda: {"losses": losses}


if __name__ == "__main__":
    serve(attention, gradients, learning)
