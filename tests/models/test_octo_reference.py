"""The outputs that Octo's own code computed, from the same weights."""

import jax
import numpy as np
import pytest

import octojax
from octojax.checkpoint.store import Checkpoint
from octojax.policy.export import import_checkpoint
from octojax.types import Observation, Task


@pytest.fixture(scope="module")
def imported(real_data, tmp_path_factory):
    return import_checkpoint(real_data / "octo_reference/checkpoint", tmp_path_factory.mktemp("imported"))


def test_readouts_and_noise(real_data, imported):
    checkpoint, cases = Checkpoint.find(imported), np.load(real_data / "octo_reference/cases.npz")
    model = checkpoint.description.blueprint("float32").bind(checkpoint.weights())

    def by_camera(prefix):
        return {name: cases[f"{prefix}/image_{name}"] for name in ("primary", "wrist")}

    steps, none = cases["observation/timestep_pad_mask"], np.zeros((5, 2, 0))
    observation = Observation(
        by_camera("observation"), by_camera("observation/pad_mask_dict"), {}, {}, none, none, steps
    )
    words = cases["task/pad_mask_dict/language_instruction"][:, None].repeat(16, axis=1)
    task = Task(None, words, by_camera("task"), by_camera("task/pad_mask_dict"), cases["task/language_instruction"])
    read = jax.jit(model.read)
    readout = read(observation, task)
    noise = model.head.denoiser(readout, cases["noisy_actions"].reshape(5, 2, 4, 7), cases["diffusion_step"][..., 0])
    np.testing.assert_allclose(readout[steps], cases["expected_readout"][steps, 0], atol=1e-4, rtol=0)
    np.testing.assert_allclose(noise.reshape(5, 2, 28)[steps], cases["expected_noise"][steps], atol=1e-4, rtol=0)
    # With no encoder there are no embeddings, which is Octo's case without language.
    (silent,) = np.flatnonzero(~words[:, 0])
    readout = read(observation, task._replace(embeddings=None))
    np.testing.assert_allclose(readout[silent], cases["expected_readout"][silent, :, 0], atol=1e-4, rtol=0)


def test_it_takes_goals_and_no_instructions(imported):
    policy, observation = octojax.load(imported), {"image_0": np.full((48, 64, 3), 7, np.uint8)}
    assert policy.predict(observation, goal=observation).shape == (4, 7)
    with pytest.raises(octojax.OctojaxError, match="not trained with instructions"):
        policy.predict(observation, "put the carrot on the plate")
