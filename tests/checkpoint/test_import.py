import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorstore
from PIL import Image

import octojax
from octojax import OctojaxError
from octojax.checkpoint.octo import convert
from octojax.checkpoint.store import Checkpoint
from octojax.codecs import lanczos
from octojax.codecs.embodiment import slot_name
from octojax.codecs.text import TextCodec
from octojax.data.oxe import MIXTURES, registry_name
from octojax.policy.export import import_checkpoint
from octojax.robot import load_robot
from tests.checkpoint import octo_files
from tests.oxe.test_against_octo import DIFFERENCES
from tests.support import assert_same, cli

SOUP = {name: octo_files.statistics(seed=seed) for seed, name in enumerate(MIXTURES["magic-soup"])}
OXE = {"module": "octo.data.oxe.oxe_standardization_transforms", "name": "a_transform"}
HEAD = "heads_action/diffusion_model/reverse_network/Dense_0/kernel"


@pytest.fixture
def arrays(small_t5):
    return octo_files.narrow_arrays(TextCodec.pretrained(small_t5).vocabulary)


@pytest.fixture
def source(tmp_path, arrays):
    """Pretrained on the magic soup."""
    crop = {"random_resized_crop": {"scale": [0.6, 1.0], "ratio": [0.9, 1.1]}, "random_contrast": [0.9, 1.1]}
    data = {
        "dataset_kwargs_list": [{"name": name, "standardize_fn": OXE, "data_dir": "/their/data"} for name in SOUP],
        "sample_weights": [1.0] * len(SOUP),
        "balance_weights": True,
        "batch_size": 512,
        "frame_transform_kwargs": {"image_augment_kwargs": {"primary": crop | {"augment_order": list(crop)}}},
    }
    training = {"dataset_kwargs": data, "optimizer": {"learning_rate": {"name": "rsqrt", "peak_value": 2e-4}}}
    return octo_files.write(tmp_path / "octo", octo_files.config() | training, SOUP, arrays)


def edit(path, key, value):
    contents = node = json.loads(path.read_text())
    *parents, last = key.split(".")
    for parent in parents:
        node = node[parent]
    node[last] = value
    path.write_text(json.dumps(contents))


def test_from_the_hub_to_a_policy(source, small_t5, tmp_path):
    octo_files.put_in_hub(tmp_path / "hub", {"lab/octo": source, "google-t5/t5-base": small_t5})
    offline = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    result = cli("import", "hf://lab/octo", tmp_path / "out", "--json", **offline)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["robots"] == list(SOUP)
    assert "Octo's own action vector" in result.stderr
    wanted = {"steps": 300, "batch_size": 512, "learning_rate": 2e-4, "text_encoder": "google-t5/t5-base"}
    assert report["provenance"]["origin"] == "Octo 1.5, imported from hf://lab/octo"
    assert wanted.items() <= report["provenance"].items()
    assert report["provenance"]["shares"]["kuka"] == pytest.approx(2 / 325)

    policy, frame = octojax.load(tmp_path / "out"), np.full((48, 64, 3), 9, np.uint8)
    assert policy.description.augmentation["primary"].crop_area == (0.6, 1)
    assert policy.description.augmentation["wrist"].crop_area == (1, 1)
    with pytest.raises(OctojaxError, match="several robots"):
        policy.predict({"image_0": frame}, "push the cube")
    assert policy.predict({"image_0": frame}, "push the cube", robot="bridge_dataset").shape == (4, 7)
    assert policy.predict({"image": frame, "image_wrist": None}, "push the cube", robot="jaco_play").shape == (4, 7)
    noise, seen = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8), np.zeros((32, 32, 3), np.uint8)
    lanczos.prepare(noise, seen, policy.description.augmentation["primary"].centre_box(), bgr=False)
    batch = policy.prepare([{"image_0": noise}], ["push"], robot="bridge_dataset")
    np.testing.assert_array_equal(batch.observation.images["primary"][0, -1], seen)
    task = policy.prepare([{"image_0": frame}] * 2, ["push", None], [None, {"image_0": frame}], "bridge_dataset").task
    task = Checkpoint.find(tmp_path / "out").text_encoder()(task)
    assert task.token_mask.sum(1).tolist() == task.embeddings.any(-1).sum(1).tolist() == [16, 0]


def test_each_robot_gets_octos_numbers(source, small_t5):
    description, declared = convert(source, small_t5)[0], set()
    output = np.random.default_rng(0).uniform(0, 1, (4, 7))
    for name, body in description.robots.items():
        stored = SOUP[name]["action"]
        octo = np.where(stored["mask"], output * stored["std"] + stored["mean"], output)
        assert body.action.mask.all()
        if list(body.spec.action) == ["action"]:
            np.testing.assert_allclose(body.spec.actions_to_robot(body.action.decode(output))["action"], octo, 1e-6)
            continue
        declared.add(name)
        assert body.spec.action == load_robot(name).action
        assert [slot_name(name, *part) for part in body.spec.action.items()] == [
            slot.name for slot in description.layout.action_slots
        ]
        units = [1 / 50] * 3 + [1 / 20] * 3 + [1] if name == "taco_play" else 1
        np.testing.assert_allclose(body.action.decode(output), octo * units)
    assert len(declared) == 11
    # These differ from Octo only in which steps they learn from, in wrapping, or in the unit.
    assert declared & DIFFERENCES.keys() == set(map(registry_name, ["bridge_dataset", "nyu_franka_play", "taco_play"]))
    assert {camera.colour for body in description.robots.values() for camera in body.spec.cameras.values()} == {"rgb"}


def test_fine_tuned_by_octos_script(source, small_t5):
    """Its config.json still describes pretraining. It has one frame, two actions of five numbers and no wrist."""
    cameras, stored = {"primary": 32}, octo_files.statistics(5)
    config = json.loads((source / "config.json").read_text())
    config["model"]["heads"]["action"]["kwargs"] |= {"action_horizon": 2, "action_dim": 5}
    arrays = octo_files.narrow_arrays(TextCodec.pretrained(small_t5).vocabulary, cameras, chunk=10)
    octo_files.write(source, config, stored, arrays, cameras, history=1, step=1000)

    description = convert(source, small_t5)[0]
    assert list(description.robots) == ["robot"]
    assert "z-scores" in description.provenance.notes[-1]
    assert (description.provenance.shares, description.provenance.batch_size) == ({}, None)

    data = {"name": "bridge_dataset", "action_proprio_normalization_type": "bounds", "standardize_fn": None}
    tuning = {"dataset_kwargs": data, "batch_size": 64, "traj_transform_kwargs": {"goal_relabeling_strategy": None}}
    (source / "finetune_config.json").write_text(json.dumps(tuning))
    description = convert(source, small_t5)[0]
    layout, body = description.layout, description.robots["bridge_dataset"]
    assert (layout.history, layout.horizon, layout.action_width, layout.cameras) == (1, 2, 5, {"primary": (32, 32)})
    assert (body.language, body.goals, list(body.spec.action)) == (True, False, ["action"])
    assert body.spec.cameras["primary"].field == "observation/image_primary"
    np.testing.assert_allclose(body.action.decode(np.ones(5)), [*stored["action"]["p99"][:4], 1])
    assert (description.provenance.batch_size, description.provenance.normalization) == (64, "quantile")


def test_a_robot_narrower_than_the_head_is_refused(source, small_t5):
    edit(source / "dataset_statistics.json", "viola", octo_files.statistics(5))
    with pytest.raises(OctojaxError, match="viola has 5 action columns and the head has 7"):
        convert(source, small_t5)


def test_lanczos_equals_pillows():
    """Which has the same filter. Octo's own crop is the oracle in test_against_octo.py."""
    pixels, out = np.random.default_rng(0).integers(0, 256, (90, 20, 3), np.uint8), np.zeros((32, 48, 3), np.uint8)
    lanczos.prepare(pixels, out, np.array([0, 0, 1.0, 1.0]), bgr=True)
    planes = [
        Image.fromarray(x.astype("f")).resize((48, 32), Image.Resampling.LANCZOS) for x in pixels.transpose(2, 0, 1)
    ]
    np.testing.assert_allclose(out, np.stack(planes[::-1], -1).clip(0, 255), atol=0.501)


def test_a_known_name_with_another_transform_or_no_quantiles(source, small_t5):
    stored = {key: x for key, x in SOUP["viola"]["action"].items() if not key.startswith("p")}
    (source / "dataset_statistics.json").write_text(json.dumps({"viola": {"action": stored}}))
    entry = {"name": "viola", "standardize_fn": {"module": "mine", "name": "transform"}}
    edit(source / "config.json", "dataset_kwargs", {"dataset_kwargs_list": [entry]})
    body = convert(source, small_t5)[0].robots["viola"]
    assert list(body.spec.action) == ["action"]
    assert list(body.action.statistics.q99) == stored["max"]


@pytest.mark.parametrize("ocdbt", [True, False])
def test_arrays_outside_the_msgpack_file(source, small_t5, arrays, ocdbt):
    whole, folder, name = convert(source, small_t5)[1], source / "300/default", HEAD.replace("/", ".")
    store = {"driver": "file", "path": f"{folder}/"}
    spec = {"driver": "zarr", "kvstore": {"driver": "ocdbt", "base": store} if ocdbt else store, "path": name}
    stored = tensorstore.open(spec, create=True, dtype="float32", shape=arrays[HEAD].shape).result()
    octo_files.pack(folder / "checkpoint", arrays | {HEAD: f"PLACEHOLDER://{name}"})
    with pytest.raises(OctojaxError, match="Cannot read"):  # and not zeros for the chunk that isn't there
        convert(source, small_t5)
    stored.write(arrays[HEAD]).result()
    assert_same(convert(source / "300", small_t5)[1], whole)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("model.use_correct_attention", False, "1.0's off-by-one"),
        ("model.heads.action.name", "L1ActionHead", "L1ActionHead, and only Octo's DiffusionActionHead"),
        ("model.heads.action.module", "planted", "planted:DiffusionActionHead"),
        ("model.heads.action.kwargs.use_map", True, "use_map=True"),
        ("model.heads.action.kwargs.max_action", 1, "max_action=1"),
        ("model.heads.action.kwargs.novel", 1, "the option 'novel'"),
        ("model.heads.action.kwargs.hidden_dim", 16, "the config calls for"),
        ("model.readouts", {"action": 2}, "readouts="),
        ("model.observation_tokenizers.wrist.name", "LowdimObsTokenizer", "LowdimObsTokenizer"),
        ("model.observation_tokenizers.wrist.kwargs.obs_stack_keys", ["image_.*"], "stacks other inputs"),
        ("model.observation_tokenizers.wrist.kwargs.task_stack_keys", [], "cameras differ"),
        ("model.observation_tokenizers.wrist.kwargs.encoder.kwargs.img_norm_type", "imagenet", "img_norm_type"),
        ("text_processor.kwargs.tokenizer_kwargs.padding", True, "does not pad"),
        ("model.heads", None, "not as Octo 1.5 writes them"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(source, small_t5, tmp_path, monkeypatch, key, value, message):
    (source / "planted.py").write_text("")
    monkeypatch.syspath_prepend(source)
    edit(source / "config.json", key, value)
    with pytest.raises(OctojaxError, match=message):
        import_checkpoint(source, tmp_path / "out", t5=small_t5)
    assert "planted" not in sys.modules
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x | {"heads_value/kernel": np.ones(1)}, "'heads_value/kernel' has no place"),
        (lambda x: {name: array for name, array in x.items() if name != HEAD}, "lacks 1 of"),
        (lambda x: x | {HEAD: x[HEAD].T}, "the config calls for"),
        (lambda x: x | {HEAD: x[HEAD] * np.nan}, "holds a NaN"),
        (lambda x: x | {HEAD: "PLACEHOLDER://../../elsewhere"}, "is not an array"),
    ],
)
def test_arrays_that_do_not_fit(source, small_t5, arrays, change, message):
    octo_files.pack(source / "300/default/checkpoint", change(arrays))
    with pytest.raises(OctojaxError, match=message):
        convert(source, small_t5)


def test_files_that_are_not_a_checkpoint(source, small_t5, tmp_path):
    with pytest.raises(OctojaxError, match=r"(?s)no checkpoint to import.*Octo 1\.5: config\.json"):
        import_checkpoint(tmp_path, tmp_path / "out")
    with pytest.raises(OctojaxError, match="Cannot get hf://"):
        import_checkpoint("hf://not/a/name", tmp_path / "out")
    with pytest.raises(OctojaxError, match=r"Octo 1\.5, which takes no --tokenizer"):
        import_checkpoint(source / "300", tmp_path / "out", tokenizer=small_t5)
    (source / "300/default/checkpoint").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(OctojaxError, match="Git LFS"):
        convert(source, small_t5)
    (source / "config.json").write_text(json.dumps(octo_files.config(t5=small_t5)))
    with pytest.raises(OctojaxError, match="Pass --t5"):  # a checkpoint doesn't get to name a path
        convert(source)
    (source / "dataset_statistics.json").write_text("null")
    with pytest.raises(OctojaxError, match=r"dataset_statistics\.json is empty"):
        convert(source, small_t5)


def test_full_size(real_data, small_t5, tmp_path):
    """Each array is filled with its own number, by which it is found again."""
    shapes = json.loads((real_data / "octo_reference/octo_small_parameter_shapes.json").read_text())
    arrays = {name: np.full(shape, (1 + i) / 2**16, np.float32) for i, (name, shape) in enumerate(shapes.items())}
    wanted = sorted((x.flat[0], x.flat[0], x.size) for x in arrays.values())
    config = octo_files.config(384, 12, 6, 1536, stem={}, head={})
    statistics = {"bridge_dataset": octo_files.statistics()}
    source = octo_files.write(tmp_path / "octo", config, statistics, arrays, {"primary": 256, "wrist": 128})
    del arrays
    t5 = Path(shutil.copytree(small_t5, tmp_path / "t5"))
    sizes = {"vocab_size": 32128, "d_model": 768, "d_kv": 64, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
    (t5 / "config.json").write_text(json.dumps({"model_type": "t5", **sizes}))

    checkpoint = Checkpoint.find(import_checkpoint(source, tmp_path / "out", t5=t5))
    shutil.rmtree(source)
    items = checkpoint.weights(), checkpoint.arrays("text_encoder")
    assert [sum(x.size for x in item.values()) for item in items] == [27_042_060, 109_628_544]
    assert sorted((x.min(), x.max(), x.size) for item in items for x in item.values()) == wanted
