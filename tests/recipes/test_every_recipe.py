"""What must hold for every recipe. Published sizes run at a reduced width and depth, on the same code."""

from functools import partial
from itertools import groupby
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import octojax
from octojax.checkpoint import store
from octojax.data.loader import Loader, validation_batches
from octojax.data.mixture import Mixture
from octojax.nn.text_encoder import FrozenEncoder
from octojax.policy import Policy
from octojax.recipes import resolve
from octojax.training.setup import describe
from octojax.types import losses
from tests.recipes.sizes import EVERY, plans, settings
from tests.support import assert_same, raw_step


def descend(gradient, weights, trainable, steps=60):
    """Adam in NumPy, which spares compiling an update. test_workflow.py puts each architecture through the trainer."""
    first, second = (dict.fromkeys(trainable, np.float32(0)) for _ in range(2))
    for step in range(1, steps + 1):
        found = jax.device_get(gradient(weights))
        for name in trainable:
            first[name], second[name] = (
                0.9 * first[name] + 0.1 * found[name],
                0.9 * second[name] + 0.1 * found[name] ** 2,
            )
            weights[name] = weights[name] - 3e-3 * (1 - step / steps) * first[name] / (np.sqrt(second[name]) + 1e-8)
    return jax.device_put(weights)


@pytest.fixture(scope="module", params=EVERY)
def case(request, recordings, chores, small_t5, small_tokenizer):
    data = [f"{(chores if plans(request.param) else recordings)[robot]}=1" for robot in ("gantry", "scara", "picker")]
    config = resolve(request.param, data, settings(request.param, small_t5, small_tokenizer) | {"batch_size": 12})
    mixture = Mixture(config.data)
    encoder = FrozenEncoder.pretrained(small_t5) if config.data.language.encoder else None
    blueprint = (description := describe(config, mixture, encoder)).blueprint("float32")
    batch = Loader(mixture, config.batch_size, seed=0)[0]
    batch = batch._replace(task=encoder(batch.task)) if encoder else batch

    keys = jax.random.split(jax.random.key(0), config.batch_size)

    @jax.jit
    @jax.value_and_grad
    def loss(weights, batch):
        return sum(term.total.sum() for term in losses(blueprint.bind(weights).loss(batch, keys)).values())

    first_loss = float(loss(weights := jax.jit(blueprint.initialize)(jax.random.key(0)), batch)[0])
    weights = descend(lambda weights: loss(weights, batch)[1], jax.device_get(weights), blueprint.trainable)
    return SimpleNamespace(
        mixture=mixture,
        batch=batch,
        first_loss=first_loss,
        trainable=blueprint.trainable,
        arrays={"weights": weights} | ({"text_encoder": encoder.weights} if encoder else {}),
        loss=partial(loss, weights),
        policy=Policy(description, weights, encoder),
    )


def scrambled(x, where=True):
    noise = np.random.default_rng(0).integers(1, 9, x.shape).astype(x.dtype)
    return np.where(np.reshape(where, np.shape(where) + (1,) * (x.ndim - np.ndim(where))), noise, x)


def test_the_loss_falls_on_a_fixed_batch(case):
    assert case.loss(case.batch)[0] < 0.8 * case.first_loss


def test_every_weight_gets_a_gradient(case):
    # A key's bias shifts all of a query's logits alike, so only rounding reaches it.
    gradients = case.loss(case.batch)[1]
    assert [name for name in case.trainable if not (gradients[name].any() or name.endswith("key/bias"))] == []


def test_every_input_changes_the_output(case):
    leaves, tree = jax.tree.flatten_with_path(case.batch)
    unread = {".source", *([".task.tokens"] if case.batch.task.embeddings is not None else [])}
    if getattr(getattr(model := case.policy.description.model, "head", None), "kind", None) in ("fast", "none"):
        unread |= {".actions", ".action_mask"}  # FAST's tokens stand for them, and a planner has none
    assert model.acts or not case.batch.action_mask.any()
    for number, (path, x) in enumerate(leaves):
        if x.size and jax.tree_util.keystr(path) not in unread:
            changed = [leaf for _, leaf in leaves]
            changed[number] = np.zeros_like(x) if x.dtype == bool else scrambled(x)
            assert case.loss(tree.unflatten(changed))[0] != case.loss(case.batch)[0], path


def test_garbage_in_masked_slots_changes_nothing(case):
    batch, (observation, task, *_) = case.batch, case.batch

    def spoil(values, masks):
        return jax.tree.map(lambda x, mask: scrambled(x, ~mask), values, masks)

    spoilt = batch._replace(
        observation=observation._replace(
            images=spoil(observation.images, observation.image_masks),
            depths=spoil(observation.depths, observation.depth_masks),
            state=np.where(observation.state_mask, observation.state, np.nan),
        ),
        task=task._replace(
            tokens=spoil(task.tokens, task.token_mask),
            goals=spoil(task.goals, task.goal_masks),
            embeddings=None if task.embeddings is None else spoil(task.embeddings, task.token_mask),
        ),
        actions=np.where(batch.action_mask, batch.actions, np.nan),
        answer=batch.answer and batch.answer._replace(tokens=spoil(batch.answer.tokens, batch.answer.mask)),
    )
    assert_same(case.loss(spoilt), case.loss(batch))


def test_a_saved_policy_reloads_to_the_same_outputs(case, tmp_path):
    with store.saving(tmp_path, keep=1) as saver:
        store.save(saver, 1, {"description": case.policy.description.model_dump(mode="json")}, case.arrays)
    loaded = octojax.load(tmp_path)
    if not loaded.description.model.acts:
        assert loaded.author.write(case.batch) == case.policy.author.write(case.batch) != [""] * 12
        return
    inputs = case.batch.observation, case.batch.task, case.batch.action_mask[:, -1, 0], np.uint32(0)
    before, after = case.policy.sample(*inputs), loaded.sample(*inputs)
    assert before.shape == case.batch.actions[:, -1].shape
    assert np.isfinite(before).all()
    assert_same(after, before)


@pytest.mark.parametrize("number", range(3))
def test_serving_builds_the_tensors_of_the_evaluation_loader(case, number, monkeypatch):
    source, seen = case.mixture.sources[number], []
    places = source.validation.places
    monkeypatch.setattr(source.validation, "places", lambda x, chance: seen.append(places(x, 0, chance)) or seen[0])
    batch = next(validation_batches(case.mixture, number, frames=4, batch_size=4))
    for row, (step, first) in enumerate(zip(seen[0].step, seen[0].first, strict=True)):
        history = [raw_step(source, at) for at in range(first, step + 1)]
        instruction = source.instructions[source.instruction_ids(np.array([step]))[0]]
        told = instruction if case.mixture.embodiments[number].language else None
        wanted, subtasks = jax.tree.map(lambda x, row=row: x[row : row + 1], batch), [None]
        if planner := case.policy.planner(source.name):
            ids, table = source.dataset.text(source.spec.subtask)
            subtasks = [table[n] for n, _ in groupby(ids[source.steps["stored"][first : step + 1]])]
        if planner and wanted.answer.mask.any():
            # The subtask that is due may or may not have been given when the planner is asked.
            asked = [planner.prepare([history], [told], [earlier]) for earlier in (subtasks, subtasks[:-1])]
            served = next((one for one in asked if np.array_equal(one.task.tokens, wanted.task.tokens)), asked[0])
        else:
            served = case.policy.prepare([history], [told], robot=source.name, subtasks=subtasks[-1:])
        assert_same(served.observation, wanted.observation)
        if wanted.task.token_mask.any():
            assert_same(served.task, wanted.task)
