"""An imported OpenVLA beside the authors' own code, on random weights that it saved.

OCTOJAX_OPENVLA_PYTHON names an interpreter that finds the authors' `prismatic`, with their timm and transformers.
"""

import json
import os
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

from octojax.checkpoint import openvla
from octojax.policy.policy import Policy
from tests.checkpoint import openvla_files

PYTHON = os.environ.get("OCTOJAX_OPENVLA_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="OCTOJAX_OPENVLA_PYTHON does not name an interpreter with OpenVLA")
TEXT = {"vocab_size": 32_064, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
TEXT |= {"num_attention_heads": 4, "pad_token_id": 32_000}
CASES = {
    "bridge_orig": ("Put the carrot on the plate", "image_0", (480, 640)),
    "kuka": ("lift the PLATE", "image", (224, 224)),
    "mine": ("lift", "image_primary", (128, 160)),
}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    work, rng = tmp_path_factory.mktemp("openvla"), np.random.default_rng(0)
    frames = {key: rng.integers(128, size=(*size, 3), dtype=np.uint8) for key, (*_, size) in CASES.items()}
    for colour, frame in enumerate(frames.values()):
        frame[..., colour] += 128
    instructions = {key: case[0] for key, case in CASES.items()}
    np.savez(work / "frames.npz", **frames)
    (work / "tokenizer.json").write_text(openvla_files.tokenizer(), encoding="utf-8")
    asked = {"text": TEXT, "norm_stats": openvla_files.NORM_STATS, "instructions": instructions}
    (work / "asked.json").write_text(json.dumps(asked))
    command = [PYTHON, "-I", Path(__file__).with_name("openvla_side.py"), work]
    subprocess.run(command, check=True, env=os.environ | {"HF_HOME": str(work), "HF_HUB_OFFLINE": "1"})
    assert len(list((work / "model").glob("*.safetensors"))) > 1

    with pytest.MonkeyPatch.context() as patch:
        openvla_files.shrink_towers(patch, {"num_hidden_layers": 3})
        description, arrays = openvla.convert(work / "model")
    blueprint = description.blueprint("float32")

    @jax.jit
    def logits(weights, batch, reply):
        model = blueprint.bind(weights)
        tokens = model.followed(model.prompt(batch.observation, batch.task), reply[None, :-1])
        return model.vlm.decoder.logits(model.vlm.decoder(tokens, np.s_[-len(reply) :]))[0]

    policy = Policy(description, arrays["weights"], precision="float32")
    return policy, lambda *inputs: logits(arrays["weights"], *inputs), frames, np.load(work / "outputs.npz")


def test_the_random_model_heeds_its_inputs(both):
    assert len({tuple(both[3][f"{robot}/logits"].argmax(1)) for robot in CASES}) == len(CASES)


@pytest.mark.parametrize("robot", CASES)
def test_the_prompt_the_logits_and_the_action(both, robot):
    (policy, logits, frames, outputs), (instruction, camera, _) = both, CASES[robot]
    prompt, theirs, action = (outputs[f"{robot}/{name}"] for name in ("prompt", "logits", "action"))
    batch = policy.prepare([observation := {camera: frames[robot]}], [instruction], robot=robot)
    assert [1, *batch.task.tokens[batch.task.token_mask]] == prompt.tolist()

    ours = logits(batch, theirs.argmax(1))
    print(f"{robot}: logits of up to {np.abs(theirs).max():.1f} differ by {np.abs(ours - theirs).max():.1e}")
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)

    [found] = policy.predict(observation, instruction, robot=robot)
    if robot == "bridge_orig":  # whose gripper is held between closed and open
        action[-1] = action[-1].clip(0, 1)
    print(f"{robot}: the actions of {theirs.argmax(1)} differ by {np.abs(found - action).max():.1e}")
    np.testing.assert_allclose(found, action, rtol=0, atol=1e-6)
