"""The outputs that Octo's own code computed, from the same weights."""

import re

import jax.numpy as jnp
import numpy as np
from flax import serialization, traverse_util

from octojax.heads.config import DiffusionConfig
from octojax.models.config import OctoConfig, StemConfig
from octojax.models.registry import model_blueprint
from octojax.types import Layout, Observation, Slot, Task

RENAMES = {
    r"^octo_transformer/": "",
    r"observation_tokenizers_(\w+)/SmallStem16_0": r"cameras/\1/stem",
    r"GroupNorm_(\d)/bias": r"stages/\1/shift",
    r"(?:GroupNorm|StdConv)_(\d)": r"stages/\1",
    r"obs_(\w+)_projection": r"cameras/\1/projection/linear",
    r"obs_(\w+)_pos_embedding": r"cameras/\1/projection/positions",
    r"task_language_projection": "language/linear",
    r"task_language_pos_embedding": "language/positions",
    r"readout_action_pos_embedding": "readout",
    r"BlockTransformer_0/Transformer_0": "transformer",
    r"encoder_norm": "norm",
    r"(encoderblock_\d+)/LayerNorm_0": r"\1/attention_norm",
    r"LayerNorm_1": "mlp_norm",
    r"LayerNorm_0": "norm",
    r"(encoderblock|MLPResNetBlock)_": "blocks/",
    r"MultiHeadDotProductAttention_0/|MlpBlock_0/": "",
    r"heads_action/diffusion_model": "head/denoiser",
    r"time_preprocess/kernel": "frequencies",
    r"reverse_network/Dense_0": "mlp/first",
    r"reverse_network/Dense_1": "mlp/last",
    r"reverse_network": "mlp",
    r"cond_encoder/": "time_",
    r"Dense_0": "up",
    r"Dense_1": "down",
}


def test_readouts_and_noise(real_data):
    folder, cameras = real_data / "octo_reference", {"primary": (64, 64), "wrist": (32, 32)}
    config = OctoConfig(
        width=48,
        depth=3,
        heads=3,
        mlp_width=96,
        stem=StemConfig(features=(32, 64, 32, 32), width=32),
        head=DiffusionConfig(width=32),
    )
    arm = (Slot(name="arm", size=7),)
    layout = Layout(
        history=2,
        horizon=4,
        cameras=cameras,
        depths={},
        goals=True,
        state_slots=(),
        action_slots=arm,
        prompt_length=16,
        vocabulary=1,
    )
    blueprint, weights = model_blueprint(config, layout, 24, jnp.float32), {}
    stored = serialization.msgpack_restore((folder / "checkpoint/300/default/checkpoint").read_bytes())
    for name, array in traverse_util.flatten_dict(stored, sep="/").items():
        for pattern, replacement in RENAMES.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = jnp.reshape(array, blueprint.shapes[name].shape)
    model, cases = blueprint.bind(weights), np.load(folder / "cases.npz")

    def by_camera(prefix):
        return {name: jnp.asarray(cases[f"{prefix}/image_{name}"]) for name in cameras}

    steps, none = cases["observation/timestep_pad_mask"], np.zeros((5, 2, 0))
    observation = Observation(
        by_camera("observation"), by_camera("observation/pad_mask_dict"), {}, {}, none, none, steps
    )
    words = cases["task/pad_mask_dict/language_instruction"][:, None].repeat(16, axis=1)
    task = Task(None, words, by_camera("task"), by_camera("task/pad_mask_dict"), cases["task/language_instruction"])
    readout = model.read(observation, task)
    noise = model.head.denoiser(readout, cases["noisy_actions"].reshape(5, 2, 4, 7), cases["diffusion_step"][..., 0])
    np.testing.assert_allclose(readout[steps], cases["expected_readout"][steps, 0], atol=1e-4, rtol=0)
    np.testing.assert_allclose(noise.reshape(5, 2, 28)[steps], cases["expected_noise"][steps], atol=1e-4, rtol=0)
