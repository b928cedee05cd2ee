"""Octo itself as the oracle, from a string and raw frames to actions. OCTOJAX_OCTO_PYTHON names its interpreter."""

import json
import os
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from octojax.checkpoint.octo import convert
from octojax.codecs import images, lanczos
from octojax.codecs.text import pretrained_file
from octojax.heads import diffusion
from octojax.nn.text_encoder import FrozenEncoder
from octojax.policy import Policy
from tests.checkpoint import octo_files
from tests.support import assert_same

PYTHON = os.environ.get("OCTOJAX_OCTO_PYTHON")
pytestmark = [
    pytest.mark.skipif(not PYTHON, reason="OCTOJAX_OCTO_PYTHON does not name an interpreter that has Octo"),
    pytest.mark.hub,
]

SIZES = {"primary": 256, "wrist": 128}
KEYS = {"taco_play": ("rgb_static", "rgb_gripper"), "mine": ("image_primary", "image_wrist")}
STATISTICS = {"taco_play": octo_files.statistics(), "mine": octo_files.statistics(seed=1)}
# An instruction, a goal, both without the wrist camera, and an episode's first step.
TEXTS = ["Put the spoon on the towel.", "", "öffne die Schublade", "pick up the can"]
HAS_GOAL, HAS_WRIST, STEPS = [False, True, True, False], [True, True, False, True], [2, 2, 2, 1]


def frames(seed, height, width):
    """Blocks of colour: `[case, step or goal, height, width, 3]`."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 3, height // 12, width // 8, 3), np.uint8)
    return coarse.repeat(12, axis=2).repeat(8, axis=3)


RAW = {"primary": frames(0, 480, 640), "wrist": frames(1, 84, 160)}


def arguments(robot):
    def view(case, step, wrist=True):
        return dict(
            zip(KEYS[robot], (RAW["primary"][case, step], RAW["wrist"][case, step] if wrist else None), strict=True)
        )

    histories = [[view(case, step, HAS_WRIST[case]) for step in range(2 - STEPS[case], 2)] for case in range(4)]
    goals = [view(case, 2) if HAS_GOAL[case] else None for case in range(4)]
    return {"observations": histories, "instructions": TEXTS, "goals": goals, "robot": robot}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("octo")
    (folder / "t5").mkdir()
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (folder / "t5" / name).symlink_to(pretrained_file("google-t5/t5-small", name))
    config = octo_files.config(32, 2, 2, 64, t5=str(folder / "t5"), head={"hidden_dim": 64})
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "statistics.json").write_text(json.dumps(STATISTICS))
    inputs = {"texts": TEXTS, "has_goal": HAS_GOAL, "steps": np.arange(2) >= 2 - np.array(STEPS)[:, None]}
    for name, raw in RAW.items():
        ours = np.zeros((4, 3, SIZES[name], SIZES[name], 3), np.uint8)
        box = images.Augmentation(crop_area=(0.9, 0.9) if name == "primary" else (1, 1)).centre_box()
        for index in np.ndindex(4, 3):
            lanczos.prepare(raw[index], ours[index], box, bgr=False)
        for prefix, x in {"raw": raw, "ours": ours}.items():
            inputs |= {f"{prefix}/image_{name}": x[:, :2], f"{prefix}/goal/image_{name}": x[:, 2]}
        inputs[f"image_{name}/mask"] = np.column_stack([np.array(HAS_WRIST) | (name == "primary")] * 2)
    np.savez(folder / "inputs.npz", **inputs)
    subprocess.run([PYTHON, "-I", Path(__file__).with_name("octo_side.py"), folder], check=True, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def imported(folder):
    return convert(folder / "whole", str(folder / "t5"))


@pytest.mark.parametrize("layout", ["ocdbt", "folders"])
def test_sharded_arrays(folder, imported, layout):
    assert b"PLACEHOLDER" in (folder / layout / "7/default/checkpoint").read_bytes()
    assert (folder / layout / "7/default/manifest.ocdbt").exists() == (layout == "ocdbt")
    assert_same(convert(folder / layout, str(folder / "t5"))[1], imported[1])


def test_from_raw_inputs_to_actions(folder, imported, monkeypatch):
    (description, arrays), octo = imported, np.load(folder / "results.npz")
    draws = jnp.asarray(octo["draws"])
    monkeypatch.setattr(diffusion, "normal", lambda keys, shape, draw: draws[(21 - draw) % 21])
    encoder = FrozenEncoder(description.text_encoder, arrays["text_encoder"])
    policy = Policy(description, arrays["weights"], encoder, "float32")
    batch = policy.prepare(**arguments("taco_play"))
    read = jax.jit(description.blueprint("float32").bind(arrays["weights"]).read)

    def largest(a, b, camera="primary"):
        return np.abs(np.asarray(a, float) - b)[batch.observation.image_masks[camera]].max()

    readout = read(batch.observation, encoder(batch.task))
    masked = FrozenEncoder(description.text_encoder.model_copy(update={"shows_padding": False}), arrays["text_encoder"])
    errors = {
        "readout": largest(readout, octo["ours/readout"]),
        "readout with padding masked": largest(read(batch.observation, masked(batch.task)), octo["ours/readout"]),
        "readout with Octo's resizing": largest(readout, octo["theirs/readout"]),
        "grey levels": max(largest(x, octo[f"image_{name}"], name) for name, x in batch.observation.images.items()),
    }
    for robot in KEYS:
        ours, theirs, std = (
            policy.predict_batch(**arguments(robot)),
            octo[f"ours/{robot}"],
            STATISTICS[robot]["action"]["std"],
        )
        assert 0.1 < np.mean(np.abs(theirs[..., -1]) == 5) < 0.9  # the sampler clips some, and not all
        if robot == "taco_play":  # its gripper takes -1 or 1
            theirs[..., -1] = np.where(theirs[..., -1] >= 0.5, 1, -1)
        errors[robot] = (np.abs(ours - theirs) / [*std[:-1], 1]).max()
    print(errors)
    assert errors["readout"] < 1e-4 < 0.02 < errors["readout with padding masked"]
    assert max(errors[robot] for robot in KEYS) < 2e-3
    assert errors["grey levels"] <= 1
    assert errors["readout with Octo's resizing"] < 2e-3
