"""TensorFlow and TFDS as the oracle for reading and writing."""

import numpy as np
import pytest

from octojax.codecs import images
from octojax.data.formats import open_dataset
from octojax.data.rlds import write_rlds
from octojax.sim import Tabletop
from octojax.sim.record import demonstrate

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
