"""Gato's tokens and decoding, and a policy's use of past actions, demonstrations and text."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from flax import nnx

import octojax
from octojax import Executor, OctojaxError
from octojax.checkpoint.store import Checkpoint
from octojax.codecs.embodiment import VectorCodec
from octojax.codecs.normalizer import Normalizer, Statistics
from octojax.codecs.text import TextCodec
from octojax.data.loader import Loader
from octojax.data.mixture import Mixture
from octojax.models.config.gato import PatchConfig
from octojax.models.gato_tokens import Patches, Run, mu_law
from octojax.policy import Policy
from octojax.policy.past import past_actions
from octojax.recipes import resolve
from octojax.recipes.summary import nominal_description
from octojax.robot import RobotSpec
from octojax.serve.service import Service, Session
from octojax.sim import Tabletop, captions
from octojax.sim.cartpole import record_cartpole
from octojax.training.metrics import read_metrics
from octojax.training.setup import describe
from tests.support import COUNTER, assert_same, raw_step

SMALL = {"model.width": 8, "model.heads": 2, "model.depth": 2, "model.mlp_width": 8, "data.history": 3}
SMALL |= {"data.cameras": {"primary": {"size": (48, 32)}}, "model.text_first": True}
GANTRY, TASK = "tabletop_gantry", "reach the lime"
SEEN = [Tabletop().reset(seed=seed)[0] for seed in range(4)]


@pytest.fixture(scope="module")
def case(recordings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gato")
    data = [recordings["gantry"], record_cartpole(folder / "game", 1), *captions.write_captions(folder, 4)]
    config = resolve("gato-tiny", [f"{path}=1" for path in data], SMALL)
    description = describe(config, mixture := Mixture(config.data), None)
    blueprint, rng = description.blueprint("float32"), np.random.default_rng(0)
    weights = {name: rng.standard_normal(x.shape, "f") * 0.6 for name, x in sorted(blueprint.shapes.items())}
    return SimpleNamespace(
        data=data,
        mixture=mixture,
        batch=Loader(mixture, 16, seed=0)[0],
        model=blueprint.bind(jax.device_put(weights)),
        logits=jax.jit(lambda batch: blueprint.bind(jax.device_put(weights)).logits(batch, None)),
        policy=Policy(description, weights),
    )


def test_the_published_size():
    assert nominal_description(resolve("gato")).blueprint("float32").parameters == 1_131_589_888


def test_mu_law_and_bins():
    x = np.array([-300, -1, 0, 0.004, 256], "f")
    companded = mu_law(x, 100, 256)
    np.testing.assert_allclose(companded, np.sign(x) * np.log(1 + 100 * abs(x)) / np.log(25_601), rtol=1e-5)
    run = Run.of(np.array([True, False, True, True, True]), 4, (0, 0, 3, 0, 0), 1024)
    ids = run.ids(companded)
    assert ids.tolist() == [0, 1024 + 1, 528, 1023]
    np.testing.assert_allclose(run.values(ids, 5), [-1, 0, 0, companded[3], 1], atol=1e-3)
    assert run.allowed(1030).sum(1).tolist() == [1024, 3, 1024, 1024]


def test_a_discrete_action_comes_back_as_a_whole_number():
    statistics, buttons = Statistics.of(np.arange(18, dtype="f")[:, None]), np.arange(18)
    normalizer = Normalizer.fit(statistics, "min-max", np.zeros(1, bool))
    codec = VectorCodec(statistics=statistics, normalizer=normalizer, columns=(0,), width=1, choices=(18,))
    np.testing.assert_array_equal(codec.decode((2 * buttons / 17 - 1).astype("f")[:, None])[:, 0], buttons)


def test_a_patch_takes_the_middle_of_its_levels_or_in_training_any_of_them():
    patches = nnx.eval_shape(lambda: Patches(PatchConfig(), 4, dtype="f", rngs=nnx.Rngs(0)))
    assert [x.tolist() for x in patches.levels((4, 1), 1, None)] == [[16, 48, 80, 112], [64]]
    rows, _ = patches.levels((4, 1), 500, jax.random.split(jax.random.key(0), 1))
    assert np.unique(np.asarray(rows)[..., 1]).tolist() == list(range(32, 64))


def test_cached_actions_are_those_of_the_whole_sequence_and_are_valid(case):
    batch, mask = case.batch, case.batch.action_mask[:, -1, 0]
    sampled = case.policy.sample(batch.observation, batch.task, mask, np.uint32(0))
    actions = np.concatenate([batch.actions[:, :-1], sampled[:, None]], axis=1)
    ids = np.asarray(case.logits(batch._replace(actions=actions))[0])[:, -1].argmax(-1)
    robot, game = batch.source == 0, batch.source == 1
    np.testing.assert_allclose(sampled[robot, 0, :4], np.linspace(-1, 1, 33)[ids[robot]], atol=1e-6)
    assert len(np.unique(ids[robot])) > 2
    assert sampled[game, 0, 4].tolist() == [{33: -1, 34: 1}[number] for number in ids[game, 0]]
    assert not sampled[:, 0][~mask].any()


def test_cached_text_is_that_of_the_whole_sequence(case):
    batch, rows = case.batch, case.batch.source >= 2
    start = batch.answer._replace(mask=batch.answer.mask & (np.arange(20) < 2))
    answer = jax.device_get(jax.jit(lambda *x: case.model.generate(*x))(batch.observation, batch.task, start))
    ids = np.asarray(case.logits(batch._replace(answer=answer))[1]).argmax(-1)[:, :-1]
    np.testing.assert_array_equal(answer.tokens[rows, :2], start.tokens[rows, :2])
    chosen = answer.mask & ~start.mask & rows[:, None]
    assert chosen.sum() > 20
    np.testing.assert_array_equal(answer.tokens[chosen], ids[chosen])


def test_only_actions_and_answers_count(case):
    batch, keys = case.batch, jax.random.split(jax.random.key(0), 16)
    counts = jax.jit(lambda: case.model.loss(batch, keys)["tokens"].weight)()
    np.testing.assert_array_equal(
        counts, batch.action_mask.sum((1, 2, 3)) + batch.answer.mask.sum(1) + batch.answer.ends
    )


def test_a_policy_builds_the_loaders_tensors_of_a_demonstration_and_of_a_caption(case):
    source, policy = case.mixture.sources[0], case.policy
    batch = Loader(case.mixture, 64, seed=0)[0]
    states = case.mixture.embodiments[0].encode_state(source.steps["state"])
    steps = np.abs(batch.observation.state[:, :, None] - states).sum(-1).argmin(-1)
    whole = (batch.source == 0) & batch.observation.step_mask.all(1)
    row = np.flatnonzero(whole & (abs(steps[:, 1] - steps[:, 0]) > 1) & (steps[:, 2] - steps[:, 1] == 1))[0]
    shown, *history = (raw_step(source, step) for step in steps[row])
    served = policy.prepare([[shown, *history]], [TASK], robot=GANTRY, demonstrations=[[history[0], shown]])
    assert_same(served.observation, jax.tree.map(lambda x: x[[row]], batch.observation))

    texts, batch = case.mixture.sources[2].dataset, Loader(case.mixture, 64, seed=0, augment=False)[0]
    step = np.flatnonzero(case.mixture.sources[2].train.episodes)[1]
    served = policy.author.prepare(*([texts.read(field, step)] for field in ("image", "question", "answer")))
    row = np.flatnonzero((batch.answer.tokens == served.answer.tokens).all(1))[0]
    assert_same(served._replace(source=None), jax.tree.map(lambda x: x[[row]], batch._replace(source=None)))


def test_the_executor_and_the_server_supply_the_actions_that_were_taken(case, monkeypatch):
    policy, shown, steps = case.policy, [SEEN[3] | {"action": [0.01, 0, 0, 1]}], []
    executor, session, given = Executor(policy, robot=GANTRY), Session(Service(policy, GANTRY, prompt=TASK)), []
    sample = policy.sample
    monkeypatch.setattr(policy, "sample", lambda *inputs: given.append(inputs[0]) or sample(*inputs))
    executor.reset(TASK, demonstration=shown)
    for seen in SEEN[:3]:
        action = policy.predict([*steps, seen], TASK, demonstration=shown, robot=GANTRY)[0]
        executor.act(seen)
        session.answer(seen | {"demonstration": shown})
        Session(session._service).answer(seen | {"demonstration": shown, "history": steps})
        for other in given[-3:]:
            assert_same(other, given[-4])
        steps.append(seen | {"action": action})
    assert given[-1].past_action_mask[0, :, :4].all()


def test_mistakes(case):
    policy = case.policy
    for call, message in [
        (lambda: policy.predict(SEEN[:2], TASK, robot=GANTRY), "under the key 'action'"),
        (lambda: policy.predict(SEEN[0], TASK, robot=GANTRY, demonstration=SEEN), "under the key 'action'"),
        (lambda: policy.predict([SEEN[0] | {"action": [1]}, SEEN[1]], TASK, robot=GANTRY), "4 finite number"),
        (lambda: policy.predict(SEEN[0], TASK, robot="captions"), "no robot 'captions'"),
        (lambda: Session(Service(policy, GANTRY, prompt=TASK)).answer(SEEN[0] | {"history": SEEN}), "needs 'action'"),
        (lambda: policy.generate(np.zeros((4, 4))), "must be uint8"),
        (lambda: policy.generate(start="the " * 21), "has 21 tokens"),
        (lambda: octojax.score_offline(policy, [case.data[2]]), "holds texts"),
        (lambda: resolve("gato", overrides={"data.horizon": 2}), "one action at a time"),
        (lambda: resolve("gato", overrides={"data.history": 3}), "fill the whole history"),
        (lambda: resolve("gato", overrides={"data.trajectory": None}), "needs data.trajectory"),
    ]:
        with pytest.raises(OctojaxError, match=message):
            call()


def test_a_gripper_that_is_told_to_stay_needs_an_earlier_command():
    gripper = {"field": "action", "columns": [0], "kind": "gripper", "mode": "delta", "open": 1, "closed": -1}
    spec = RobotSpec.parse(COUNTER | {"action": {"gripper": gripper}}, "")
    assert np.ravel(past_actions(spec, [{"action": [x]} for x in (-1, 0, 1, 0)], 3)).tolist() == [0, 1, 1]
    with pytest.raises(OctojaxError, match="no earlier one"):
        past_actions(spec, [{"action": [0]}], 1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:A text is cut off")
def test_from_text_alone_to_a_robot_that_still_writes(case, small_t5, tmp_path):
    quick = {"steps": 2, "batch_size": 4, "validation_frames": 4}
    settings = SMALL | quick | {"data.language.tokenizer": small_t5}
    first = octojax.train("gato-tiny", case.data[2], out=tmp_path / "first", overrides=settings)
    with pytest.raises(OctojaxError, match="text alone"):
        octojax.export(first, tmp_path / "none")
    tuned = octojax.finetune(
        first, case.data[0], out=tmp_path / "tuned", co_train=0.5, overrides=quick | {"data.validate_from": 2}
    )
    assert read_metrics(tuned)[-1].keys() >= {"validation/loss/captions", f"validation/error/{GANTRY}"}
    assert Checkpoint.find(tuned).description.tokenizer == TextCodec.pretrained(small_t5).definition
    policy = octojax.load(exported := octojax.export(tuned, tmp_path / "exported"))
    assert policy.predict(SEEN[0], TASK).shape == (1, 4)
    assert policy.generate(SEEN[0]["image"], start="the lime").startswith("the lime")
    assert "policy.generate" in (exported / "README.md").read_text()
    assert "past actions" in octojax.score_offline(policy, [case.data[0]]).sources[GANTRY].sensitivity.inputs


@pytest.mark.hub
def test_the_published_tokenizer():
    text = TextCodec.pretrained(resolve("gato").data.language.tokenizer)
    assert text.decode(text.pieces([wide := "señor {a} <b> 你好"])[0]) == wide
    assert text.vocabulary == nominal_description(resolve("gato")).layout.vocabulary
    assert text.decode(*text.pieces(["A cat, sitting on Octavia's mat."])) == "A cat, sitting on Octavia's mat."
