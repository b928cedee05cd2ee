import json
import shutil

import numpy as np
import pytest

import octojax
from octojax import OctojaxError
from octojax.checkpoint.store import Checkpoint
from octojax.policy import Policy
from octojax.sim import Tabletop
from tests.support import QUICK

SCARA = {"instruction": "reach the lime", "robot": "tabletop_scara"}


@pytest.fixture(scope="module")
def policy(run):
    return octojax.load(run)


@pytest.fixture
def observation():
    return Tabletop("scara").reset(seed=0)[0]


def test_actions_come_in_the_robots_units_and_limits(policy, observation):
    chunk = policy.predict(observation, **SCARA)
    assert chunk.shape == (4, 4)
    assert all(Tabletop("scara").action_space.contains(action) for action in chunk)
    assert chunk[:, 1].min() > 10  # degrees


def test_a_step_folder_moved_elsewhere_gives_the_same_actions(policy, run, observation, tmp_path):
    moved = octojax.load(shutil.copytree(run / "checkpoints/6", tmp_path / "copy"))
    np.testing.assert_array_equal(moved.predict(observation, **SCARA), policy.predict(observation, **SCARA))
    assert (
        octojax.load(run / "checkpoints/3").predict(observation, **SCARA) != moved.predict(observation, **SCARA)
    ).any()


def test_a_checkpoint_carries_its_text_encoder(recordings, small_t5, observation, tmp_path):
    t5 = shutil.copytree(small_t5, tmp_path / "t5")
    overrides = QUICK | {"data.language.encoder": str(t5), "model.head.kind": "flow"}
    octojax.train("octo-tiny", [recordings["scara"]], out=tmp_path / "run", overrides=overrides)
    shutil.rmtree(t5)
    policy = octojax.load(tmp_path / "run")
    chunks = [
        policy.predict(observation, text, seed=seed)
        for text, seed in [("lime", 0), ("lime", 0), ("cube", 0), ("lime", 1)]
    ]
    assert [np.array_equal(chunk, chunks[0]) for chunk in chunks] == [True, True, False, False]


def test_a_batch_equals_its_rows_and_history_counts(policy, observation):
    histories = [[observation], [Tabletop("scara").reset(seed=1)[0], observation]]
    chunks = policy.predict_batch(histories, [SCARA["instruction"]] * 2, robot=SCARA["robot"])
    np.testing.assert_allclose(chunks, [policy.predict(history, **SCARA) for history in histories], atol=1e-3)
    assert np.abs(chunks[0] - chunks[1]).max() > 0.01


def test_bfloat16_stays_close(policy, run, observation):
    rough, exact = (p.predict(observation, **SCARA) for p in (octojax.load(run, "bfloat16"), policy))
    assert 0 < np.abs(rough - exact).max() < 1  # degrees and millimetres


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": np.zeros((64, 64, 3))}, "must be uint8"),
        ({"image": np.zeros((3, 64, 64), np.uint8)}, r"\[height, width, 3\]"),
        ({"image": None}, "not None"),
        ({"state": [0, 1, np.nan, 0]}, "NaN"),
        ({"state": [0, 1]}, "4 numbers"),
    ],
)
def test_bad_observations_give_no_action(policy, observation, change, message):
    with pytest.raises(OctojaxError, match=message):
        policy.predict(observation | change, **SCARA)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"robot": None}, "several robots"),
        ({"robot": "tabletop_gantry"}, "no 'wrist_image'"),
        ({"instruction": " "}, "Say what to do"),
        ({"instruction": "the " * 9}, "9 tokens"),
        ({"goal": {}}, "not trained with goal images"),
    ],
)
def test_bad_requests_give_no_action(policy, observation, change, message):
    with pytest.raises(OctojaxError, match=message):
        policy.predict(observation, **SCARA | change)


def test_unknown_words_are_named(policy, observation):
    with pytest.warns(UserWarning, match="banana"):
        policy.predict(observation, **SCARA | {"instruction": "Reach the banana"})


def test_broken_weights_give_no_action(run, observation):
    checkpoint = Checkpoint.find(run)
    weights = checkpoint.arrays("weights")
    with pytest.raises(OctojaxError, match="not a valid action"):
        Policy(checkpoint.description, weights | {"readout": weights["readout"] * np.nan}).predict(observation, **SCARA)
    del weights["readout"]
    with pytest.raises(OctojaxError, match=r"'readout'.*absent"):
        Policy(checkpoint.description, weights)


def test_checkpoints_that_cannot_be_read(run, tmp_path):
    with pytest.raises(OctojaxError, match="no checkpoint"):
        octojax.load(tmp_path)
    step = shutil.copytree(run / "checkpoints/6", tmp_path / "step")
    largest = max((step / "weights").rglob("*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:1000])
    with pytest.raises(OctojaxError, match="weights is damaged"):
        octojax.load(step)
    stored = step / "description/metadata"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"format_version": 99}))
    with pytest.raises(OctojaxError, match="format version 99"):
        octojax.load(step)


def test_a_flipped_byte_in_the_weights(run, tmp_path):
    step = shutil.copytree(run / "checkpoints/6", tmp_path / "step")
    largest = max((step / "weights").rglob("*"), key=lambda path: path.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    largest.write_bytes(data)
    with pytest.raises(OctojaxError, match="weights is damaged"):
        octojax.load(step)


def test_a_changed_digit_in_the_statistics(run, tmp_path):
    stored = shutil.copytree(run / "checkpoints/6", tmp_path / "step") / "description/metadata"
    description = json.loads(stored.read_text())
    description["robots"]["tabletop_gantry"]["action"]["normalizer"]["scale"][0] += 1
    stored.write_text(json.dumps(description))
    with pytest.raises(OctojaxError, match="description is damaged"):
        octojax.load(tmp_path / "step")
