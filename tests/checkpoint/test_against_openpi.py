"""openpi's own policies beside ours, from raw observations to the robot's units, through the importer.

OCTOJAX_OPENPI_PYTHON names an interpreter with openpi.
"""

import json
import os
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
import yaml

import octojax
from octojax.checkpoint.openpi.embodiment import signs
from octojax.checkpoint.openpi.files import statistics
from octojax.checkpoint.openpi.settings import PRESETS, load_settings
from octojax.checkpoint.openpi.weights import model_config
from octojax.heads.base import normal
from octojax.nn.backbone_config import paligemma
from octojax.recipes import resolve
from octojax.robot import load_robot
from octojax.robot.component import spans
from octojax.serve.keys import Keys

PYTHON = os.environ.get("OCTOJAX_OPENPI_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="OCTOJAX_OPENPI_PYTHON does not name an interpreter with openpi")

PROMPTS = [" Put the_red cup\non the  plate. ", "wipe 2 cafés", "fold it"]
LORA = {"paligemma_variant": "gemma_2b_lora", "action_expert_variant": "gemma_300m_lora"}
DROID = {"widths": {"state": 8, "actions": 8}, "prompts": PROMPTS}
ALOHA = {"widths": {"state": 14, "actions": 14}, "prompts": PROMPTS}
UNADAPTED = dict.fromkeys(["data", "settings"], {"adapt_to_pi": False})  # noqa: RUF024 (never changed)
CASES = {
    "aloha": ALOHA | {"config": "pi0_aloha"} | UNADAPTED,
    "adapted": ALOHA | {"config": "pi0_aloha"},
    "adapted05": ALOHA | {"config": "pi05_aloha"},
    "pi0": DROID | {"config": "pi0_droid", "padded": 32},
    "pi05": DROID | {"config": "pi05_droid"},
    "lora": DROID | {"config": "pi0_droid", "model": LORA, "settings": {"lora_scale": 2}},
    "libero": {"config": "pi05_libero", "widths": {"state": 8, "actions": 7}, "prompts": PROMPTS},
}
ABSENT = {"images/cam_left_wrist": None}
SIZES = [(224, 224), (126, 224), (480, 640)]
"""Of the frames that go with each prompt. Only the last are resized."""


def request(config, number):
    """As openpi's client for this robot sends it. Its state runs past both quantiles."""
    rng, (height, width) = np.random.default_rng(number), SIZES[number]
    y, x, colour = np.ogrid[:height, :width, :3]
    frames = [
        96 + 90 * np.sin(x / (9 + n) + colour) * np.cos(y / 13) + rng.uniform(0, 32, (height, width, 3))
        for n in range(3)
    ]
    frames, state = np.uint8(frames), rng.uniform(-0.5, 1, 14).astype("f")
    if "aloha" in config:  # the first request lacks the camera in the middle of the prompt
        state[[6, 13]] = rng.uniform(0.4, 1, 2)
        names = ["cam_high", "cam_right_wrist", "cam_left_wrist"][: 3 if number else 2]
        return {"state": state} | {
            f"images/{name}": x.transpose(2, 0, 1) for name, x in zip(names, frames, strict=False)
        }
    if "droid" in config:
        fields = {"exterior_image_1_left": frames[0], "wrist_image_left": frames[1]}
        fields |= {"joint_position": state[:7], "gripper_position": state[7:8]}
    else:
        fields = {"image": frames[0], "wrist_image": frames[1], "state": state[:8]}
    return {f"observation/{key}": value for key, value in fields.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openpi")
    (folder / "cases.json").write_text(json.dumps(CASES))
    for name, case in CASES.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump({"extends": case["config"], **case.get("settings", {})}))
        settings = load_settings(str(folder / f"{name}.yaml"))
        noise = np.array(normal(jax.random.split(jax.random.key(0), 1), (1, settings.action_horizon, 32), 0)[0])
        noise[:, : case["widths"]["actions"]] *= signs(load_robot(settings.robot), settings.adapt_to_pi)
        for number in range(len(PROMPTS)):
            np.savez(folder / f"{name}.{number}.npz", noise=noise, **request(case["config"], number))
    command = [PYTHON, "-I", Path(__file__).with_name("openpi_side.py"), folder, *PRESETS]
    own = {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"), "HF_HUB_OFFLINE": "1"}
    subprocess.run(command, check=True, cwd=folder, env=os.environ | own)
    return folder


def prompt_ids(policy, batch):
    """The model's prompt after the frames, as the rows of its table that it holds."""
    model = policy.description.blueprint("float32").bind(policy._sample.args[0])
    blind = batch.observation._replace(image_masks=jax.tree.map(np.zeros_like, batch.observation.image_masks))
    x, valid = jax.jit(model.prompt)(blind, batch.task)
    table = model.vlm.decoder.embed(np.arange(model.vlm.decoder.words.num_embeddings))
    return np.abs(np.array(x)[np.array(valid)][:, None] - np.array(table)).sum(-1).argmin(1)


@pytest.mark.parametrize("name", CASES)
def test_the_same_actions(folder, name, tmp_path):
    out = octojax.import_checkpoint(folder / name / "7", tmp_path, config=folder / f"{name}.yaml", tokenizer=folder)
    policy, theirs = octojax.load(out, "float32"), np.load(folder / f"{name}.npz")
    (body,), stored = policy.robots.values(), statistics(folder / name / "7", None)[1]["actions"]
    unit = np.subtract(stored.q99, stored.q01) / 2 if PRESETS[CASES[name]["config"]]["pi05"] else stored.std
    unit = unit[: body.action.width]  # errors are given in normalized units, which makes them larger
    for number, prompt in enumerate(PROMPTS):
        observation = Keys(body, body.spec.client).observation(ABSENT | request(CASES[name]["config"], number))
        batch = policy.prepare([observation], [prompt])
        np.testing.assert_array_equal(prompt_ids(policy, batch), theirs[f"{number}.tokens"])
        state = batch.observation.state[0, 0]
        np.testing.assert_allclose(state, theirs[f"{number}.state"][: len(state)], atol=1e-5)
        grey = np.abs(batch.observation.images["primary"][0, 0] - theirs[f"{number}.frame"].astype(int))
        # openpi's server leaves it to its clients to hold commands within the robot's limits.
        served = theirs[f"{number}.actions"]
        wanted = body.spec.actions_to_robot(body.spec.actions_to_model({"action": served}))["action"]
        assert np.isclose(wanted, served).mean() > 0.7
        chunks = np.stack([policy.predict(observation, words, seed=0) for words in (prompt, "plate")])
        error, misled = np.abs((chunks - wanted) / unit).max((1, 2))
        assert misled > 1e-3
        print(f"{name}, {SIZES[number]}: {error:.1e} ({misled:.1e} if misled), grey {grey.mean():.2f} to {grey.max()}")
        if max(SIZES[number]) == 224:
            assert not grey.any()
            assert error < 1e-4
        else:
            assert grey.mean() < 2


def test_the_presets_are_openpis_configs(folder):
    for name, wanted in json.loads((folder / "published.json").read_text())["settings"].items():
        settings = load_settings(name)
        places = spans(load_robot(settings.robot).action)
        deltas = [column for part in settings.delta_actions for column in range(32)[places[part]]]
        assert {key: getattr(settings, key, deltas) for key in wanted} == wanted, name


@pytest.mark.parametrize("recipe", ["pi0", "pi05"])
def test_the_published_shapes_give_the_recipes_model(folder, recipe):
    shapes = json.loads((folder / "published.json").read_text())["shapes"][f"{recipe}_droid"]
    found, wanted = model_config(shapes), resolve(recipe).model
    assert found.head.learned == wanted.head.learned
    assert wanted.backbone == paligemma(wanted.backbone.pretrained)
    assert found.backbone == paligemma()
