"""TensorFlow and TFDS as the oracle for reading and writing."""

import json
import shutil

import numpy as np
import pytest

from octojax import OctojaxError
from octojax.codecs import images
from octojax.data.formats import open_dataset
from octojax.data.rlds import write_rlds
from octojax.sim import Tabletop
from octojax.sim.record import demonstrate
from tests.support import cli

tf = pytest.importorskip("tensorflow")
tfds = pytest.importorskip("tensorflow_datasets")


def flatten(tree, prefix=""):
    for key, value in tree.items():
        yield from flatten(value, f"{prefix}{key}/") if isinstance(value, dict) else [(prefix + key, value)]


def read_with_tfds(folder, split):
    """Every field over all steps, in stored order."""
    order = tfds.ReadConfig(interleave_cycle_length=1)
    episodes = tfds.builder_from_directory(folder).as_dataset(split=split, read_config=order)
    return dict(flatten(next(episodes.flat_map(lambda episode: episode["steps"]).batch(10**6).as_numpy_iterator())))


def test_tfds_reads_what_we_write(tmp_path, monkeypatch):
    monkeypatch.setattr("octojax.data.rlds.writer._SHARD_BYTES", 50_000)
    episodes = [demonstrate(Tabletop("picker"), np.random.default_rng(seed)) for seed in range(4)]
    folder = write_rlds(tmp_path, "picker", episodes)
    assert len(list(folder.glob("*.tfrecord-*"))) > 1
    theirs = read_with_tfds(folder, "train")
    assert theirs.pop("is_first").sum() == theirs.pop("is_last").sum() == 4
    assert theirs.keys() == episodes[0].keys()
    for name, values in theirs.items():
        ours = np.concatenate([episode[name] for episode in episodes])
        if name == "observation/image":
            assert np.abs(values.astype(int) - ours).mean() < 2  # JPEG
        else:
            np.testing.assert_array_equal(values.astype(ours.dtype), ours)


@pytest.mark.parametrize("split", ["train", "val"])
def test_we_read_bridge_as_tfds_does(bridge, split):
    dataset = open_dataset(bridge)
    theirs, episodes = read_with_tfds(dataset.folder.url, split), dataset.splits[split]
    steps = np.arange(dataset.starts[episodes.start], dataset.starts[episodes.stop])
    fields = {name: field for name, field in dataset.fields.items() if not name.startswith("episode/")}
    assert theirs.keys() == fields.keys()
    for name, field in fields.items():
        if field.kind == "image":
            frames = dataset.frames(name, steps)
            np.testing.assert_array_equal([tf.io.decode_image(frame) for frame in frames], theirs[name])
            # TensorFlow defaults to a quicker, rougher inverse DCT.
            exact = [tf.io.decode_jpeg(frame, dct_method="INTEGER_ACCURATE") for frame in frames]
            np.testing.assert_array_equal([images.decode(frame) for frame in frames], exact)
        elif field.kind == "text":
            ids, strings = dataset.text(name)
            assert [strings[i].encode() for i in ids[steps]] == theirs[name].tolist()
        else:
            np.testing.assert_array_equal([dataset.read(name, step) for step in steps], theirs[name], strict=True)


def test_float_depth(tmp_path):
    depth = np.random.default_rng(0).random((5, 7, 1), np.float32)
    feature = tfds.features.Image(shape=depth.shape, dtype=np.float32)
    np.testing.assert_array_equal(images.decode_depth(feature.encode_example(depth)), depth[..., 0])


def every_kind():
    features = tfds.features
    step = {
        "png": features.Image(shape=(20, 40, 3), encoding_format="png"),
        "depth": features.Image(shape=(20, 40, 1), dtype=np.uint16),
        "float_depth": features.Image(shape=(20, 40, 1), dtype=np.float32),
        "tensor_depth": features.Tensor(shape=(20, 40), dtype=np.float32),
        "integer_depth": features.Tensor(shape=(20, 40, 1), dtype=np.int32),
        "zlib": features.Tensor(shape=(3, 3), dtype=np.float32, encoding="zlib"),
        "large_zlib": features.Tensor(shape=(30, 30), dtype=np.uint16, encoding="zlib"),
        "bytes": features.Tensor(shape=(None, 2), dtype=np.float64, encoding="bytes"),
        "half": features.Tensor(shape=(300,), dtype=np.float16),
        "double": features.Tensor(shape=(2,), dtype=np.float64),
        "flags": features.Tensor(shape=(2, 2), dtype=np.bool_),
        "text": features.Text(),
        "texts": features.Tensor(shape=(3,), dtype=np.str_),
        "list": features.Sequence(features.Tensor(shape=(2,), dtype=np.int64)),
        "text_list": features.Sequence(features.Text()),
        "image_list": features.Sequence(features.Image(shape=(8, 8, 3), encoding_format="png")),
    }
    whole = {"success": features.Scalar(np.bool_), "path": features.Text(), "marks": features.Sequence(np.float32)}
    return features.FeaturesDict({"steps": features.Dataset(step), "about": whole})


def invent(feature, rng):
    if isinstance(feature, tfds.features.FeaturesDict):
        return {name: invent(child, rng) for name, child in feature.items()}
    if isinstance(feature, tfds.features.Sequence):
        return [invent(feature.feature, rng) for _ in range(rng.integers(1, 4))]
    shape, dtype = [n or rng.integers(1, 4) for n in feature.shape], np.dtype(feature.np_dtype)
    if dtype.kind in "OSU":
        return rng.choice(["pose là", "lift", "杯"], shape).tolist()
    return np.asarray(rng.normal(0, 1000, shape) if dtype.kind == "f" else rng.integers(-9999, 9999, shape)).astype(
        dtype
    )


@pytest.fixture(scope="module", params=["tfrecord", "array_record"])
def kinds(request, tmp_path_factory):
    """The folder, and its episodes as TensorFlow parses them."""
    rng, features, root = np.random.default_rng(0), every_kind(), tmp_path_factory.mktemp("kinds")
    records = [features.serialize_example(invent(features, rng)) for _ in range(4)]
    (folder := root / "kinds/1.0.0").mkdir(parents=True)
    adapter = tfds.core.file_adapters.ADAPTER_FOR_FORMAT[tfds.core.FileFormat(request.param)]
    for number in range(2):
        path = folder / f"kinds-train.{request.param}-0000{number}-of-00002"
        adapter.write_examples(path, enumerate(records[2 * number : 2 * number + 2]))
    features.save_config(str(folder))
    info = {"name": "kinds", "version": "1.0.0", "fileFormat": request.param}
    (folder / "dataset_info.json").write_text(
        json.dumps(info | {"splits": [{"name": "train", "shardLengths": [2, 2]}]})
    )
    return folder, [features.deserialize_example(record) for record in records]


def assert_value(ours, theirs):
    theirs = np.asarray(theirs)
    if theirs.dtype.kind in "OS":
        assert ours == np.char.decode(theirs.astype(bytes), "utf-8").tolist()
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_every_kind_of_feature_reads_as_in_tensorflow(kinds):
    dataset, episodes = open_dataset(kinds[0]), kinds[1]
    steps = [step for episode in episodes for step in episode["steps"]]
    assert len(steps) == dataset.starts[-1]
    for number, step in enumerate(steps):
        for name, value in step.items():
            assert_value(dataset.read(name, number), value)
    for number, episode in enumerate(episodes):
        for name, value in episode["about"].items():
            assert_value(dataset.read(f"episode/about/{name}", number), value)


def test_a_damaged_shard_of_either_format_is_named(kinds, tmp_path):
    shard = sorted(shutil.copytree(kinds[0], tmp_path / "copy").glob("kinds-*"))[1]
    data = bytearray(shard.read_bytes())
    data[500] ^= 1
    for damaged in (data, data[:300]):
        shard.write_bytes(damaged)
        with pytest.raises(OctojaxError, match=f"{shard.name} is damaged at episode 0"):
            open_dataset(shard.parent)


def test_tfds_reads_what_we_convert(kinds, tmp_path):
    assert cli("data", "convert", kinds[0], tmp_path, "--size", 24).returncode == 0
    builder = tfds.builder_from_directory(tmp_path / "kinds/1.0.0")
    converted = builder.as_dataset(split="train", read_config=tfds.ReadConfig(interleave_cycle_length=1))
    for before, after in zip(kinds[1], converted, strict=True):
        for was, now in zip(before["steps"], after["steps"], strict=True):
            assert (now["png"].shape, now["depth"].shape) == ((20, 24, 3), (20, 24, 1))
            assert np.isin(now["float_depth"], was["float_depth"]).all()
            assert len(now["image_list"]) == len(was["image_list"])
            for name in (name for name, field in open_dataset(kinds[0]).fields.items() if field.kind != "image"):
                assert name.startswith("episode/") or np.array_equal(now[name], was[name])
