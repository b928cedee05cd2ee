import itertools
import json

import jax
import numpy as np
import pytest

import octojax
from octojax import OctojaxError
from octojax.data.loader import Loader, validation_batches
from tests.support import assert_same, loader, mixture, places, write_counter

LENGTHS = (5, 3, 8, 1, 6)
EVERY_STEP = [(episode, step) for episode, length in enumerate(LENGTHS) for step in range(length)]


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    return write_counter(tmp_path_factory.mktemp("counter"), LENGTHS)


def step_shown(frames):
    return ((frames.mean((-3, -2, -1)) - 10) / 20).round().astype(int)


def test_an_epoch_holds_every_step_once(counter):
    epochs = loader([counter], len(EVERY_STEP))
    first, second = places(epochs, epochs[0]), places(epochs, epochs[1])
    assert sorted(first) == sorted(second) == EVERY_STEP
    assert first != second


def test_windows_chunks_and_masks(counter):
    epochs = loader([counter], len(EVERY_STEP), history=2)
    batch, body = epochs[0], epochs.mixture.embodiments[0]
    for row, (episode, step) in enumerate(places(epochs, batch)):
        assert batch.observation.step_mask[row].tolist() == [step > 0, True]
        assert batch.observation.image_masks["primary"][row].tolist() == [step > 0, True]
        for t, now in enumerate((step - 1, step)):
            real = [now >= 0 and now + ahead < LENGTHS[episode] for ahead in range(4)]
            assert batch.action_mask[row, t, :, 0].tolist() == real
            wanted = np.array([(episode, now + ahead) for ahead in range(4)])
            np.testing.assert_allclose(body.action.decode(batch.actions[row, t])[real], wanted[real], atol=1e-5)
            assert now < 0 or step_shown(batch.observation.images["primary"][row, t]) == now


def test_goals_lie_ahead_in_the_same_episode_and_end_the_chunk(counter):
    epochs = loader([counter], 2300, goal_share=0.5, goal_and_language_share=0.2)
    batch = epochs[0]
    has_goal, has_language = batch.task.goal_masks["primary"], batch.task.token_mask.any(1)
    assert (has_goal | has_language).all()
    assert (has_goal.mean(), has_language.mean()) == pytest.approx((0.7, 0.5), abs=0.04)
    assert not batch.task.goals["primary"][~has_goal].any()
    episode, step = np.array(places(epochs, batch))[has_goal].T
    goal, last = step_shown(batch.task.goals["primary"][has_goal]), np.array(LENGTHS)[episode] - 1
    assert ((goal <= last) & ((goal > step) | (step == last))).all()
    assert set(goal[(episode == 2) & (step == 0)]) == set(range(1, 8))
    np.testing.assert_array_equal(batch.action_mask[has_goal, -1, :, 0].sum(1), np.minimum(goal - step + 1, 4))


def test_a_source_without_language_always_gets_a_goal(counter, tmp_path):
    batch = loader([counter, write_counter(tmp_path, name="mute", instruction=" ")], 40)[0]
    np.testing.assert_array_equal(batch.task.goal_masks["primary"], batch.source == 1)
    np.testing.assert_array_equal(batch.task.token_mask.any(1), batch.source == 0)


def test_changing_a_weight_or_adding_a_source_reorders_no_other(recordings):
    def gantry_rows(*data):
        batch = loader(data, 200, goal_share=0.5, cameras__primary__augment__hue=0.1)[0]
        rows = np.flatnonzero(batch.source == 0)[:30]
        return batch.observation.images["primary"][rows], batch.task.goals["primary"][rows]

    gantry, scara, duo = (recordings[name] for name in ("gantry", "scara", "duo"))
    assert_same(gantry_rows(gantry), gantry_rows(f"{gantry}=1", f"{scara}=3"))
    assert_same(gantry_rows(gantry), gantry_rows(f"{gantry}=2", f"{duo}=1", f"{scara}=0.5"))


@pytest.mark.parametrize("workers", [{"data.threads": 1}, {"data.threads": 3}, {"data.processes": 2}])
def test_a_batch_depends_on_its_step_and_not_on_the_workers(recordings, workers):
    data = list(recordings.values())
    stream = octojax.batches("octo-tiny", data, batch_size=8, seed=5, start=7, overrides=workers)
    direct = loader(data, seed=5, validation_share=0.05)
    for step, batch in enumerate(itertools.islice(stream, 5), 7):
        assert_same(batch, direct[step])
    stream.close()


def test_rows_can_be_built_apart_and_the_seed_matters(recordings):
    mixed = mixture(list(recordings.values()), goal_share=0.5, cameras__primary__augment__crop_area=(0.5, 1))
    whole = Loader(mixed, 12, seed=1)[3]
    assert_same(Loader(mixed, 12, seed=1, rows=range(4, 8))[3], jax.tree.map(lambda x: x[4:8], whole))
    assert (Loader(mixed, 12, seed=2)[3].actions != whole.actions).any()


def test_what_a_robot_lacks_is_masked(recordings):
    epochs = loader([f"{path}=1" for path in recordings.values()], 40, depths={"primary": (32, 32)})
    batch = epochs[0]
    assert np.bincount(batch.source).tolist() == [10] * 4
    np.testing.assert_array_equal(batch.observation.image_masks["wrist"][:, 0], batch.source == 0)
    np.testing.assert_array_equal(batch.observation.depth_masks["primary"][:, 0], batch.source == 3)
    assert np.median(batch.observation.depths["primary"][batch.source == 3]) == 0.5
    np.testing.assert_array_equal(batch.action_mask[:, 0, 0].sum(1), np.array([4, 4, 8, 4])[batch.source])
    assert not batch.actions[~batch.action_mask].any()
    gantry, _, _, picker = (set(body.action.columns) for body in epochs.mixture.embodiments)
    assert len(gantry & picker) == 1  # the gripper, and not deltas with absolute positions


def test_validation_holds_out_whole_episodes(tmp_path):
    epochs = loader([write_counter(tmp_path, [4] * 20)], 64, validation_share=0.2)
    (held_out,) = validation_batches(epochs.mixture, 0, frames=100, batch_size=16)
    trained, validated = ({episode for episode, _ in places(epochs, batch)} for batch in (epochs[0], held_out))
    assert (len(trained), len(validated), trained & validated) == (16, 4, set())
    assert epochs.mixture.embodiments[0].action.statistics.mean[0] == pytest.approx(np.mean(list(trained)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paraphrases(counter, tmp_path, encoding):
    (path := tmp_path / "wordings.json").write_text(json.dumps({"Task 2.": ["job two", "chore two"]}), encoding)
    epochs = loader([counter], 2300, language__paraphrases=str(path))
    batch, chosen = epochs[0], np.array(places(epochs, epochs[0]))[:, 0] == 2
    wordings = epochs.mixture.text.encode(["task 2", "job two", "chore two"], batch.task.tokens.shape[1])[0]
    matches = (batch.task.tokens[:, None] == wordings).all(-1)
    assert matches[chosen].mean(0) == pytest.approx([0.5, 0.25, 0.25], abs=0.06)
    assert not matches[~chosen].any()


@pytest.mark.parametrize(
    ("text", "message"), [("other: [x]", "occurs in the data"), ("- a", "must map"), ("a: [1]", "'a'")]
)
def test_bad_paraphrases(counter, tmp_path, text, message):
    (path := tmp_path / "wordings.yaml").write_text(text)
    with pytest.raises(OctojaxError, match=message):
        mixture([counter], language__paraphrases=str(path))


def test_the_prompt_fits_the_data_and_a_cut_is_reported(tmp_path, capsys):
    data = [write_counter(tmp_path, instruction="word " * 30)]
    assert mixture(data).layout.prompt_length == 30
    assert mixture(data, language__max_tokens=20).layout.prompt_length == 20
    assert "cut to 20 tokens" in capsys.readouterr().err
