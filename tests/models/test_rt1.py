from types import SimpleNamespace

import jax
import numpy as np
import pytest

import octojax
from octojax.checkpoint.store import Checkpoint
from octojax.models.rt1 import sentence_embedding
from octojax.recipes import resolve
from octojax.recipes.summary import nominal_description
from tests.sharding.partitioned import draw

QUICK = {"steps": 2, "batch_size": 4, "data.validation_share": 0}


def test_a_sentence_is_the_mean_of_its_words_at_unit_length():
    words = np.float32([[[1, 8], [5, 0], [np.nan, 1]]]).repeat(2, axis=0)
    found = jax.jit(sentence_embedding)(words, np.array([[True, True, False], [False] * 3]))
    np.testing.assert_allclose(found, [[0.6, 0.8], [0, 0]], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "parameters"), [("rt1", 34_053_016), ("rt1-x", 55_810_776)])
def test_published_sizes(name, parameters):
    assert nominal_description(resolve(name)).blueprint("float32").parameters == parameters


@pytest.fixture(scope="module")
def case():
    description = nominal_description(resolve("rt1-x-tiny", overrides={"data.history": 3, "model.bins": 5}))
    blueprint, rng = description.blueprint("float32"), np.random.default_rng(0)
    batch = jax.tree.map(lambda x: ~x if x.dtype == bool else draw(x), description.layout.blank(2))
    weights = {name: 0.2 * rng.standard_normal(x.shape, "f") for name, x in blueprint.shapes.items()}
    keys = jax.random.split(jax.random.key(0), 2)

    @jax.jit
    def outputs(batch):
        model, (observation, task, *_) = blueprint.bind(weights), batch
        sample = model.sample(observation, task, batch.action_mask[:, -1, 0], keys)
        return model.logits(observation, task), sample, model.loss(batch, keys)["action"].total

    return SimpleNamespace(batch=batch, outputs=outputs)


@pytest.mark.slow
def test_a_step_sees_no_later_frame_and_no_action(case):
    images = {name: x.copy() for name, x in case.batch.observation.images.items()}
    images["wrist"][:, 1] //= 2
    changed = case.batch._replace(
        observation=case.batch.observation._replace(images=images), actions=-case.batch.actions
    )
    differs = case.outputs(changed)[0] != case.outputs(case.batch)[0]
    assert differs.any((0, 2, 3, 4)).tolist() == [False, True, True]


@pytest.mark.slow
def test_actions_go_to_the_nearest_bin_and_come_back_as_its_centre(case):
    actions = np.broadcast_to(np.float32([-3, -0.76, -0.74, 0.24, 0.26, 0.99, 1]), case.batch.actions.shape)
    logits, sample, loss = case.outputs(case.batch._replace(actions=actions))
    np.testing.assert_allclose(sample, np.linspace(-1, 1, 5)[logits[:, -1].argmax(-1)])
    wanted = -jax.nn.log_softmax(logits)[..., np.arange(7), np.array([0, 0, 1, 2, 3, 4, 4])].sum((1, 2, 3))
    np.testing.assert_allclose(loss, wanted, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["full", "head"])
def test_fine_tuning_keeps_the_tokens_of_slots_that_both_robots_have(mode, pretrained, recordings, tmp_path):
    settings = QUICK | {"finetune.mode": mode, "data.history": 3}
    tuned = Checkpoint.find(octojax.finetune(pretrained, recordings["scara"], out=tmp_path, overrides=settings))
    old, new = Checkpoint.find(pretrained).arrays("weights"), tuned.arrays("weights")
    gaps = np.abs(new["readout"].reshape(3, 4, -1)[:2] - old["readout"].reshape(2, 4, -1)).max((0, 2))
    assert (gaps < 1e-4).tolist() == [False, False, False, True]  # joints are not positions, and both have a gripper
    moved = {name: (new[name] != old[name]).any() for name in ("head/kernel", "cameras/primary/narrow/kernel")}
    assert list(moved.values()) == [True, mode == "full"]


@pytest.fixture(scope="module")
def pretrained(recordings, tmp_path_factory):
    return octojax.train("rt1-tiny", recordings["gantry"], out=tmp_path_factory.mktemp("rt1"), overrides=QUICK)
