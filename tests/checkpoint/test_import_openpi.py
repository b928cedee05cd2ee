import json
import shutil

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

import octojax
from octojax import OctojaxError
from octojax.checkpoint.openpi import convert
from octojax.cli.main import app
from octojax.recipes import resolve
from tests.checkpoint import openpi_files
from tests.checkpoint.openpi_files import LAYERS, spread, write_statistics
from tests.support import assert_same

FRAME = np.full((30, 40, 3), 99, np.uint8)
ARM = {
    "name": "arm",
    "cameras": {"top": {"field": "observation/top"}, "hand": {"field": "observation/hand", "optional": True}},
    "state": {
        "joints": {"field": "observation/q", "columns": [0, 1], "kind": "joints", "unit": "deg"},
        "gripper": {"field": "observation/q", "columns": [2], "kind": "gripper", "open": 0, "closed": 2},
    },
    "action": {
        "joints": {"field": "action", "columns": [0, 1], "kind": "joints", "unit": "deg", "mode": "absolute"},
        "gripper": {"field": "action", "columns": [2], "kind": "gripper", "open": -1, "closed": 1},
    },
}
OWN = {"extends": "pi0_droid", "robot": "arm.yaml", "asset_id": "lab/arm", "delta_actions": ["joints"]}
OWN |= {"cameras": {"left_wrist_0_rgb": "hand", "base_0_rgb": "top"}}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openpi")
    for name in ("pi0", "pi05"):
        openpi_files.write(folder / name, openpi_files.arrays(pi05=name == "pi05"))
        write_statistics(folder / name, "lab/arm", state=spread(3), actions=spread(3))
    return folder


def converted(source, folder, settings, robot=ARM):
    (folder / "arm.yaml").write_text(yaml.safe_dump(robot, sort_keys=False))
    (folder / "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return convert(source, str(folder / "config.yaml"), str(source))


def test_from_a_step_to_a_policy_that_can_be_fine_tuned(sources, recordings, tmp_path):
    source, out = str(sources / "pi05"), tmp_path / "out"
    result = CliRunner().invoke(app, ["import", source, str(out), "--config", "pi05_droid", "--tokenizer", source])
    assert result.exit_code == 0, result.output
    assert "by the quantiles of droid" in (out / "README.md").read_text()
    policy = octojax.load(out)
    observation = {"exterior_image_1_left": FRAME, "wrist_image_left": FRAME}
    observation |= {"joint_position": np.zeros(7), "gripper_position": 0.5}
    assert policy.predict(observation, "go").shape == (15, 8)
    with pytest.raises(OctojaxError, match="Shorten it"):  # where openpi would cut off the state
        policy.predict(observation, "go" * 80)
    assert octojax.finetune(out, [recordings["gantry"]], out=tmp_path / "run", dry_run=True)


@pytest.mark.parametrize("name", ["pi0", "pi05"])
def test_the_recipes_word_their_prompts_as_imports_do(sources, name):
    ours = resolve(name).data.dialogue
    imported = convert(sources / name, f"{name}_droid", str(sources / name))[0].layout.template.settings
    for key in ("template", "image", "instruction", "spaces", "lowercase", "state_bins"):
        assert getattr(ours, key) == getattr(imported, key)


@pytest.mark.parametrize("quantiles", [False, True])
def test_statistics_are_of_the_robots_own_numbers(sources, tmp_path, quantiles):
    description, arrays = converted(sources / "pi0", tmp_path, OWN | {"use_quantile_norm": quantiles})
    policy, s = octojax.policy.Policy(description, arrays["weights"]), {k: np.array(x) for k, x in spread(3).items()}
    offset, scale = ((s["q99"] + s["q01"]) / 2, (s["q99"] - s["q01"]) / 2) if quantiles else (s["mean"], s["std"])
    observation = {"top": FRAME, "hand": None, "q": np.array([0.3, 0.1, 0.6])}
    assert [part.camera for part in description.layout.template.parts if part.camera] == ["top", "hand"]
    state = policy.prepare([observation], ["go"]).observation.state[0, 0]
    np.testing.assert_allclose(state, (observation["q"] - offset) / scale, atol=1e-4)
    # Its gripper opens at the low end, so that column is negated in the weights.
    theirs, signs = np.array([0.5, -1, 0.8]), np.array([1, 1, -1])
    policy._sample = lambda *_: np.tile(theirs * signs, (1, 10, 1))
    np.testing.assert_allclose(policy.predict(observation, "go")[0], theirs * scale + offset + [0.3, 0.1, 0], atol=1e-5)
    stored = openpi_files.arrays()["action_out_proj/kernel"]
    np.testing.assert_array_equal(arrays["weights"]["head/velocity/kernel"][:, :3], stored[:, :3] * signs)


def test_alohas_conventions(sources, tmp_path):
    source, unit = shutil.copytree(sources / "pi0", tmp_path / "step"), {"mean": [0] * 14, "std": [1] * 14}
    write_statistics(source, "trossen", state=unit, actions=unit)
    description, arrays = convert(source, "pi0_aloha", str(source))
    policy, state = octojax.policy.Policy(description, arrays["weights"]), np.array([*[0.1] * 6, 1, *[0.2] * 6, 0])
    observation = {"state": state, "images": {"cam_high": FRAME, "cam_left_wrist": None, "cam_right_wrist": FRAME}}
    # Fully open, the linkage is straight: a quarter turn of the servo. Closed, the servo is past zero.
    seen = policy.prepare([observation], ["go"]).observation.state[0, 0]
    np.testing.assert_allclose(seen[:7], [0.1, -0.1, -0.1, 0.1, 0.1, 0.1, (np.pi / 2 - 0.5476) / 1.082], atol=1e-3)
    assert seen[13] < -1
    policy._sample = lambda *_: np.zeros((1, 50, 14))
    np.testing.assert_allclose(policy.predict(observation, "go")[0, :7], [*state[:6], 1.1689 / 2.1123], atol=1e-5)


@pytest.mark.parametrize("options", [{"use_zarr3": True}, {"use_ocdbt": False}])
def test_other_ways_of_saving(sources, tmp_path, options):
    source = openpi_files.write(tmp_path, {f"{name}/value": x for name, x in openpi_files.arrays().items()}, **options)
    assert_same(*(convert(folder, "pi0_droid", str(folder))[1] for folder in (source, sources / "pi0")))


def test_adapters_are_merged_at_the_stated_scale(tmp_path):
    arrays, rng = openpi_files.arrays(), np.random.default_rng(1)
    a, b, c, d = (rng.standard_normal(x, "f") for x in [(2, 2, 4, 3), (2, 2, 3, 16), (2, 24, 3), (2, 3, 16)])
    out, down = f"{LAYERS}attn/attn_vec_einsum/", f"{LAYERS}mlp/linear"
    arrays |= {f"{out}lora_a": a, f"{out}lora_b": b, f"{down}_lora_a": c, f"{down}_lora_b": d}
    source = openpi_files.write(tmp_path / "lora", arrays)
    with pytest.raises(OctojaxError, match="Set lora_scale"):
        convert(source, "pi0_droid", str(source))
    weights = converted(source, tmp_path, {"extends": "pi0_droid", "lora_scale": 2})[1]["weights"]
    wanted = arrays[f"{out}w"][1] + 2 * np.einsum("nhr,mrd->nhd", a[1], b[1])
    np.testing.assert_allclose(weights["vlm/decoder/layers/1/out/kernel"], wanted.reshape(8, 16), atol=1e-5)
    np.testing.assert_allclose(weights["vlm/decoder/layers/1/down/kernel"], arrays[down][1] + c[1] @ d[1], atol=1e-5)


def changed(role, name, **values):
    return ARM | {role: ARM[role] | {name: ARM[role][name] | values}}


@pytest.mark.parametrize(
    ("settings", "robot", "message"),
    [
        ({"robot": "arm.yaml"}, ARM, "delta_actions: Field required"),
        (OWN | {"extends": "pi0_driod"}, ARM, "line 1: there is no preset"),
        (OWN | {"horizon": 4}, ARM, "unknown key 'horizon'"),
        (OWN | {"extends": "pi05_droid"}, ARM, "weights of pi0, and --config has pi05: True"),
        (OWN | {"discrete_state_input": True}, ARM, "never reads its state as text"),
        (OWN | {"asset_id": None}, ARM, "Set asset_id .* droid, lab/arm"),
        (OWN | {"asset_id": "droid"}, ARM, "'state' have 8 columns, and the robot's have 3"),
        (OWN | {"cameras": {"base_0_rgb": "tip"}}, ARM, "no camera 'tip'"),
        (OWN | {"cameras": {"base_0_rgb": "top", "left_wrist_0_rgb": "top"}}, ARM, "names one twice"),
        (OWN | {"delta_actions": ["joint"]}, ARM, "'joint', which is no action"),
        (OWN | {"max_token_len": 2}, ARM, "Raise max_token_len"),
        (OWN | {"action_horizon": 4}, ARM, "Lower execution_horizon"),
        (OWN | {"adapt_to_pi": True}, ARM, "adapt_to_pi"),
        (OWN | {"delta_actions": []}, ARM | {"state": {}}, "declares none"),
        (OWN, changed("state", "joints", unit="rad"), "same place, size and unit"),
        (OWN, changed("action", "joints", mode="delta"), "only an absolute action"),
        (OWN, changed("action", "gripper", mode="delta"), "kind: unknown"),
    ],
)
def test_settings_that_do_not_fit(sources, tmp_path, settings, robot, message):
    with pytest.raises(OctojaxError, match=message):
        converted(sources / "pi0", tmp_path, settings, robot)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {name: x[name] for name in x if name.startswith("PaliGemma")}, "pi0-FAST can't be imported"),
        (lambda x: {"encoder/kernel": np.ones(2)}, "not those of openpi's pi0"),
        (lambda x: x | {f"{LAYERS}mlp/linear_lora_a": np.ones((2, 24, 3))}, "linear_lora_a' has no place"),
        (lambda x: {name: x[name] for name in x if name != "state_proj/bias"}, "lacks 1 of"),
        (lambda x: x | {"state_proj/kernel": x["state_proj/kernel"].T}, "calls for"),
        (lambda x: x | {"state_proj/bias": x["state_proj/bias"] * np.nan}, "holds a NaN"),
    ],
)
def test_weights_that_do_not_fit(tmp_path, change, message):
    source = openpi_files.write(tmp_path, change(openpi_files.arrays()))
    with pytest.raises(OctojaxError, match=message):
        convert(source, "pi0_droid", str(source))


def test_files_that_are_absent_or_damaged(sources, small_t5, tmp_path):
    source = shutil.copytree(sources / "pi05", tmp_path / "step")

    def refused(message, **options):
        with pytest.raises(OctojaxError, match=message):
            octojax.import_checkpoint(
                source, tmp_path / "out", **{"config": "pi05_droid", "tokenizer": source} | options
            )
        assert not (tmp_path / "out").exists()

    refused("--config must name .* pi05_libero", config=None)
    refused("'pi05' is neither a file nor a preset", config="pi05")
    refused("Pass --tokenizer with a folder", tokenizer=None)
    refused("the weights have 300", tokenizer=small_t5)
    refused("openpi, which takes no --t5", t5=small_t5)
    for data in (source / "params").glob("ocdbt.process_0/d/*"):
        data.write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    refused("download it again")
    shutil.copytree(sources / "pi05", source, dirs_exist_ok=True)
    write_statistics(source, "droid", state=spread(8) | {"q99": None}, actions=spread(8))
    refused("no quantiles of 'state'")
    write_statistics(source, "droid", state=spread(8) | {"std": [1]})
    refused("differ in length")
    shutil.rmtree(source / "assets")
    refused(r"no norm_stats\.json")
    (source / "params/_METADATA").write_text(json.dumps({"tree_metadata": {"": {"key_metadata": [{"key": "../x"}]}}}))
    refused("not one of openpi's weights")
    (source / "params/_METADATA").unlink()
    refused("openpi: params/ and assets/")
