"""Each registry entry, as TensorFlow Datasets writes and reads it."""

import numpy as np
import pytest

import octojax
from octojax.data.formats import open_dataset
from octojax.data.loader import Loader
from octojax.data.oxe import DATASETS
from octojax.robot import load_robot
from tests.support import mixture

tf = pytest.importorskip("tensorflow")
tfds = pytest.importorskip("tensorflow_datasets")

pytestmark = pytest.mark.parametrize("name", DATASETS)


def flatten(tree, prefix=""):
    for key, value in tree.items():
        yield from flatten(value, f"{prefix}{key}/") if isinstance(value, dict) else [(prefix + key, value)]


def read_with_tfds(folder):
    """Each field's values, for every step or, under `episode/`, every episode."""
    found = {}
    for episode in tfds.as_numpy(tfds.builder_from_directory(folder).as_dataset(split="train")):
        rows = [*map(flatten, episode.pop("steps")), flatten(episode, "episode/")]
        for field, value in (pair for row in rows for pair in row):
            found.setdefault(field, []).append(value)
    return found


def test_every_value_reads_back(miniatures, name):
    dataset, theirs = open_dataset(miniatures[name]), read_with_tfds(miniatures[name])
    assert dataset.fields.keys() == theirs.keys()
    assert dataset.starts.tolist() == [0, 6, 10, 13]
    for key, field in dataset.fields.items():
        for row, expected in enumerate(theirs[key]):
            value = dataset.read(key, row)
            if field.kind == "text":
                text = expected if isinstance(expected, bytes) else bytes(expected.tolist()).rstrip(b"\0")
                assert value == text.decode(), key
                continue
            if field.encoding == "jpeg":  # TensorFlow defaults to a quicker, rougher inverse DCT
                (frame,) = dataset.frames(key, np.array([row]))
                assert np.array_equal(tf.io.decode_image(frame), expected), key
                expected = tf.io.decode_jpeg(frame, dct_method="INTEGER_ACCURATE").numpy()
            assert np.array_equal(value, expected), key
            assert np.asarray(value).dtype == expected.dtype, key


def test_batches_hold_all_that_the_spec_declares(miniatures, name):
    spec = load_robot(name)
    overrides = {
        "data.data_dir": str(miniatures.root),
        "data.cameras": {camera: {"size": [32, 32]} for camera in spec.cameras},
        "data.depths": dict.fromkeys(spec.depths, (16, 16)),
        "data.validation_share": 0,
    }
    miniatures[name]
    batch = next(octojax.batches("octo-tiny", [name], batch_size=4, augment=False, overrides=overrides))
    seen = batch.observation
    assert (seen.images.keys(), seen.depths.keys()) == (spec.cameras.keys(), spec.depths.keys())
    for camera, pixels in seen.images.items():
        assert (pixels.mean((1, 2, 3)).argmax(-1) == (2 if spec.cameras[camera].colour == "bgr" else 0)).all()
    assert all((depth > 0).all() for depth in seen.depths.values())
    assert (seen.state_mask.sum(-1) == sum(part.model_size for part in spec.state.values())).all()
    assert (batch.action_mask[:, 0, 0].sum(-1) == sum(part.model_size for part in spec.action.values())).all()
    assert batch.task.token_mask.any(-1).tolist() == [bool(spec.instruction)] * 4
    assert np.isfinite(batch.actions).all()
    assert np.ptp(batch.actions) > 1


@pytest.mark.filterwarnings("ignore:Gimbal lock")
def test_actions_go_to_the_robot_and_back(miniatures, name):
    mixed = mixture([miniatures[name]], horizon=2)
    batch, (body,) = Loader(mixed, 8, seed=0)[0], mixed.embodiments
    whole = batch.action_mask[:, 0].any(-1).all(-1)
    chunks = batch.actions[whole, 0]
    assert len(chunks) > 1
    commands = body.spec.actions_to_robot(body.action.decode(chunks))
    assert {field: values.shape[-1] for field, values in commands.items()} == body.spec.command_fields
    again = body.action.encode(body.spec.actions_to_model(commands))
    np.testing.assert_allclose(again, chunks, atol=2e-4)
