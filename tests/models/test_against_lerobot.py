"""ACT and Diffusion Policy at their published sizes, with the weights and the noise of an outside implementation.

OCTOJAX_LEROBOT_PYTHON names an interpreter with lerobot and diffusers, and OCTOJAX_DIFFUSION_POLICY a clone of the
authors' repository.
"""

import os
import subprocess
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

from octojax.heads.base import normal, uniform
from octojax.heads.causal import CausalTransformer
from octojax.heads.trajectory_config import CausalConfig
from octojax.nn.dropout import Dropout
from octojax.nn.weights import Blueprint
from octojax.recipes import resolve
from octojax.recipes.summary import nominal_description
from tests.models import torch_names

PYTHON, AUTHORS = os.environ.get("OCTOJAX_LEROBOT_PYTHON"), os.environ.get("OCTOJAX_DIFFUSION_POLICY")
pytestmark = pytest.mark.skipif(not PYTHON, reason="OCTOJAX_LEROBOT_PYTHON does not name an interpreter with lerobot")
rng = np.random.default_rng(0)


def oracle(work, folder, inputs, renames, *path):
    np.savez(folder / "inputs.npz", **inputs)
    command = [PYTHON, "-I", Path(__file__).with_name("lerobot_side.py"), work, folder, *path]
    subprocess.run(command, check=True, cwd=folder, env=os.environ | {"HF_HOME": str(folder)})
    return torch_names.converted(np.load(folder / "weights.npz"), renames), np.load(folder / "outputs.npz")


def model_and_batch(recipe, size, **settings):
    settings["data.cameras"] = {name: {"size": size} for name in ("primary", "wrist")}
    description = nominal_description(resolve(recipe, overrides=settings))

    def fill(x):
        draws = {"uint8": rng.integers(256, size=x.shape), "float32": rng.uniform(-1, 1, x.shape)}
        return np.full_like(x, draws.get(x.dtype.name, True))

    return description.blueprint("float32"), jax.tree.map(fill, description.layout.blank(2))


def results(blueprint, weights, batch, keys):
    def run(weights, batch):
        model = blueprint.bind(weights)
        losses = {name: term.total.sum() / term.weight.sum() for name, term in model.loss(batch, keys).items()}
        return losses, model.sample(batch.observation, batch.task, batch.action_mask[:, -1, 0], keys)

    return jax.jit(run)(weights, batch)


def assert_close(ours, theirs):
    print(f"largest difference {np.abs(ours - theirs).max():.1e}, in values up to {np.abs(theirs).max():.2g}")
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


def test_act(tmp_path):
    (blueprint, batch), keys = (
        model_and_batch("act", (120, 160), **{"model.dropout": 0}),
        jax.random.split(jax.random.key(0)),
    )
    batch.action_mask[1, :, 60:] = False
    inputs = {name: frames[:, 0] for name, frames in batch.observation.images.items()}
    inputs |= {"state": batch.observation.state[:, 0], "actions": batch.actions[:, 0]}
    inputs |= {"padded": ~batch.action_mask[:, 0, :, 0], "noise": normal(keys, (2, 32), 0)}
    weights, theirs = oracle("act", tmp_path, inputs, torch_names.ACT)
    losses, chunk = results(blueprint, weights, batch, keys)
    assert_close(chunk, theirs["chunk"])
    assert_close(losses["action"], theirs["l1_loss"])
    assert_close(losses["kl"] / 10, theirs["kld_loss"])


def test_the_unet_through_all_100_steps_of_ddpm(tmp_path):
    (blueprint, batch), keys = model_and_batch("diffusion-policy", (84, 84)), jax.random.split(jax.random.key(0))
    trajectory = np.concatenate([batch.actions[:, 0, :1], batch.actions[:, 1]], axis=1)
    trajectory[1, 10:], batch.action_mask[1, 1, 9:] = (
        trajectory[1, 9],
        False,
    )  # lerobot's loader repeats the last action
    inputs = batch.observation.images | {"state": batch.observation.state, "actions": trajectory}
    inputs |= {"padded": np.zeros((2, 16), bool), "widths": np.array([512, 1024, 2048])}
    inputs |= {"level": (100 * uniform(keys, (2,), 0)).astype(int), "noise": normal(keys, trajectory.shape, 1)}
    inputs["draws"] = jax.vmap(partial(normal, keys, trajectory.shape))(np.arange(101))
    weights, theirs = oracle("diffusion", tmp_path, inputs, torch_names.UNET)
    losses, chunk = results(blueprint, weights, batch, keys)
    assert_close(losses["action"], theirs["loss"])
    assert np.mean(np.abs(chunk) < 0.999) > 0.3  # or the clipping would hide a difference
    assert_close(chunk, theirs["chunk"])


@pytest.mark.skipif(not AUTHORS, reason="OCTOJAX_DIFFUSION_POLICY does not name a clone")
def test_the_transformer(tmp_path):
    inputs = {"context": rng.standard_normal((2, 2, 66), "f"), "noisy": rng.standard_normal((2, 10, 2), "f")}
    inputs["level"] = np.array([3, 99])
    weights, theirs = oracle("transformer", tmp_path, inputs, torch_names.TRANSFORMER, Path(AUTHORS).absolute())
    model = Blueprint(partial(CausalTransformer, CausalConfig(), (2, 66), (10, 2), np.float32)).bind(weights)
    assert_close(model(inputs["context"], Dropout(0, None), inputs["noisy"], inputs["level"]), theirs["noise"])
