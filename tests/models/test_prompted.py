"""Prompts, action tokens and the action expert, on random weights."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

from benchmarks.our_side import random_weights
from octojax import Executor, OctojaxError
from octojax.codecs.fast import FastCodec
from octojax.codecs.script import Turn
from octojax.data.loader import Loader
from octojax.data.mixture import Mixture
from octojax.heads.flow import euler
from octojax.policy import Policy
from octojax.recipes import resolve
from octojax.recipes.summary import nominal_description
from octojax.serve.service import Service, Session
from octojax.sim import Tabletop, captions
from octojax.training.setup import describe

SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
GANTRY, CHORE = "tabletop_gantry", "clear the table"
SEEN = [Tabletop(skill="clear").reset(seed=seed)[0] for seed in range(6)]
KEYS = jax.random.split(jax.random.key(0), 12)
pytestmark = pytest.mark.filterwarnings("ignore:A text is cut off")


def build(recipe, data, **settings):
    narrow = {f"model.backbone.language.{key}": size for key, size in SMALL.items()}
    config = resolve(recipe, [f"{path}=1" for path in data], narrow | settings)
    description = describe(config, mixture := Mixture(config.data), None)
    weights = jax.device_put(random_weights((blueprint := description.blueprint("float32")).shapes))
    batch = Loader(mixture, len(KEYS), seed=0)[0]
    return SimpleNamespace(**locals(), model=blueprint.bind(weights), policy=Policy(description, weights))


@pytest.fixture(scope="module")
def pi05(chores, tmp_path_factory):
    questions = captions.write_questions(tmp_path_factory.mktemp("questions"), 8)
    return build("pi05-tiny", [chores["gantry"], questions], **{"data.dialogue.plan_share": 0.4})


@pytest.fixture(scope="module")
def rt2(recordings):
    return build("rt2-tiny", [recordings["gantry"], recordings["duo"]], **{"data.dialogue.markers": True})


@pytest.mark.parametrize(
    ("name", "count"), [("pi0", 3_238_048_528), ("pi05", 3_353_433_872), ("openvla", 7_498_156_704)]
)
def test_published_sizes(name, count):
    assert nominal_description(resolve(name)).blueprint("float32").parameters == count


def test_oft_has_the_published_head():
    shapes = nominal_description(resolve("openvla-oft")).blueprint("float32").shapes
    assert sum(x.size for name, x in shapes.items() if name.startswith("head/")) == 151_117_831


def test_a_batch_holds_actions_subtasks_and_answers_apart(pi05):
    batch = pi05.batch
    acts, writes, asked = batch.action_mask.any((1, 2, 3)), batch.answer.mask.any(1), batch.source == 1
    assert (acts != writes).all()
    assert (acts == batch.action_tokens.any(1)).all()
    assert writes[asked].all()
    assert 0 < writes[~asked].sum() < (~asked).sum()
    planned = np.flatnonzero(writes & ~asked)[0]
    assert pi05.mixture.text.decode(batch.answer.tokens[planned].tolist()).startswith("put the ")


def reached(case, insulated):
    """The parts of the model that each term's gradient reaches."""
    model = case.description.model.model_copy(update={"insulated": insulated})
    blueprint = case.description.model_copy(update={"model": model}).blueprint("float32")

    def totals(weights):
        return {name: term.total.sum() for name, term in blueprint.bind(weights).loss(case.batch, KEYS).items()}

    gradients = jax.jit(jax.jacrev(totals))(case.weights)
    return {term: {name.split("/")[0] for name, x in found.items() if x.any()} for term, found in gradients.items()}


def test_the_flow_loss_reaches_no_weight_of_an_insulated_backbone(pi05):
    assert reached(pi05, True) == {"flow": {"head"}, "tokens": {"vlm"}, "token_accuracy": set()}
    assert reached(pi05, False)["flow"] == {"head", "vlm"}


def test_the_expert_sees_neither_the_fast_tokens_nor_their_number(pi05):
    loss, tokens = jax.jit(lambda batch: pi05.model.loss(batch, KEYS)), pi05.batch.action_tokens
    before, acting = loss(pi05.batch), tokens[:, :1] > 0
    for other in np.where(tokens > 0, tokens % 7 + 1, 0), acting * np.ones_like(tokens), 0 * tokens:
        after = loss(pi05.batch._replace(action_tokens=other))
        np.testing.assert_array_equal(after["flow"].total, before["flow"].total)
        assert (after["tokens"].total != before["tokens"].total)[acting[:, 0]].all()


def test_sampling_from_the_cache_follows_the_field_that_is_trained(pi05, monkeypatch):
    batch, fields = pi05.batch, []
    monkeypatch.setattr("octojax.models.pi0.flow_loss", lambda field, x, keys: fields.append(field) or x)
    mask = np.ones_like(batch.action_mask[:, -1, 0])

    @jax.jit
    def both():
        pi05.model.loss(batch, KEYS)
        columns = pi05.model._columns(mask)[:, None].repeat(4, 1)
        return pi05.model.sample(batch.observation, batch.task, mask, KEYS), euler(fields[0], columns, KEYS, 10)

    cached, whole = both()
    np.testing.assert_allclose(cached, whole[..., :4], atol=1e-5)


def test_random_weights_still_decode_whole_chunks_of_fast(recordings):
    case = build("pi0-fast-tiny", [recordings["gantry"], recordings["duo"]])
    mask, (observation, task, *_) = case.batch.action_mask[:, -1, 0], case.batch
    chunks = case.policy.sample(observation, task, mask, np.uint32(0))
    assert np.isfinite(chunks).all()
    assert (chunks.any(1) <= mask).all()

    # Forced to say the batch's own tokens, the compiled decoder gives what the codec does.
    ids, codec = case.model.action_tokens.targets(case.batch), FastCodec(case.description.layout.fast)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("octojax.models.action_tokens.greedy", lambda _, __, length, **___: padded(ids, length))
        chunks = np.asarray(case.model.action_tokens.decode(case.model.vlm.decoder, None, mask))
    for chunk, tokens, columns in zip(chunks, case.batch.action_tokens, mask, strict=True):
        wanted = codec.decode(tokens[tokens > 0] - 1, 4, columns.sum())
        np.testing.assert_allclose(chunk[:, columns], wanted, atol=1e-5)


def padded(ids, length):
    return np.pad(ids, [(0, 0), (0, length - ids.shape[1])], constant_values=-1)


def test_decoding_is_held_to_action_tokens_where_words_are_likelier(rt2):
    words = rt2.weights["vlm/decoder/words/embedding"]
    loud = words.at[: rt2.model.action_tokens.ids.start].multiply(100)
    policy = Policy(rt2.description, rt2.weights | {"vlm/decoder/words/embedding": loud})
    mask = rt2.batch.action_mask[:, -1, 0]
    values = policy.sample(rt2.batch.observation, rt2.batch.task, mask, np.uint32(0))[:, 0]
    middles = np.linspace(-1, 1, 31)[1::2]
    assert np.abs(values[mask][:, None] - middles).min(1).max() < 1e-6
    assert {4, 8} == set(mask.sum(1))


def test_each_value_has_the_token_of_its_bin_counted_from_the_vocabularys_end(rt2):
    actions, mask = rt2.batch.actions[:, -1, 0], rt2.batch.action_mask[:, -1, 0]
    for ids, values, own in zip(np.asarray(rt2.model.action_tokens.targets(rt2.batch)), actions, mask, strict=True):
        bins = np.digitize(values[own].clip(-1, 1), np.linspace(-1, 1, 16))
        np.testing.assert_array_equal(ids[ids >= 0], rt2.model.vlm.decoder.words.num_embeddings - bins)


def test_a_marker_moves_an_input_into_the_text(rt2):
    def prompt(text):
        batch = rt2.policy.prepare([SEEN[0]], [text], robot=GANTRY)
        x, valid = rt2.model.prompt(batch.observation, batch.task)
        return np.asarray(x)[np.asarray(valid)]

    plain = prompt("reach the lime")
    primary, wrist, state, words = np.split(plain, [4, 5, 6])
    wanted = np.concatenate([primary, words[:1], state, words[1:], wrist])
    np.testing.assert_array_equal(prompt("reach <state> the lime <wrist>"), wanted)
    with pytest.raises(OctojaxError, match="names one twice"):
        rt2.mixture.text.encode([Turn("<wrist> <wrist>")], 8)


@pytest.fixture
def planned(pi05, monkeypatch):
    """The subtasks that the planner has written, each unlike the one before."""
    written, steps = [], [f"put the {name} on the plate" for name in ("apple", "lime", "plum")]

    def write(batch, rows):
        written.append(steps[len(written) % 3])
        return written[-1:] * len(rows)

    monkeypatch.setattr(pi05.policy.author, "write", write)
    return written


def test_a_policy_acts_on_the_subtask_that_it_writes(pi05):
    subtask = pi05.policy.subtask(SEEN[0], CHORE)
    own = pi05.policy.predict(SEEN[0], CHORE, seed=0)
    np.testing.assert_array_equal(own, pi05.policy.predict(SEEN[0], CHORE, subtask=subtask, seed=0))
    assert (own != pi05.policy.predict(SEEN[0], CHORE, subtask="put the lime on the tray", seed=0)).any()


def test_an_executor_plans_at_its_own_rate_and_can_be_overridden(pi05, planned):
    executor, seen = Executor(pi05.policy), []
    executor.reset(CHORE)
    for step in range(12):
        if step in (6, 8):
            executor.override("put the cube on the tray" if step == 6 else None)
        executor.act(SEEN[step % 6])
        seen.append(executor.subtask.split()[2])
    assert seen == ["apple"] * 4 + ["lime"] * 2 + ["cube"] * 2 + ["plum"] * 4


def test_the_server_returns_the_subtask_and_takes_the_clients(pi05, planned):
    session = Session(Service(pi05.policy, prompt=CHORE))
    planned.clear()
    extras = [{}, {}, {}, {"subtask": "put the cube on the tray"}, {}, {"reset": True}]
    replies = [session.answer(SEEN[0] | {"seed": 0} | extra) for extra in extras]
    assert [reply["subtask"].split()[2] for reply in replies] == ["apple", "apple", "lime", "cube", "plum", "apple"]
    wanted = pi05.policy.predict(SEEN[0], CHORE, subtask="put the cube on the tray", seed=0)
    np.testing.assert_array_equal(replies[3]["actions"], wanted[:2])


def test_real_time_chunking_guides_the_expert(pi05):
    def actions(kind):
        executor = Executor(pi05.policy, kind, execution_horizon=2, delay=1)
        executor.reset(CHORE)
        return np.array([executor.act(SEEN[step]) for step in range(6)])

    free, guided = actions("async"), actions("rtc")
    np.testing.assert_array_equal(guided[:2], free[:2])
    assert np.isfinite(guided).all()
    assert (guided != free).any()


def test_a_planner_leads_another_policy(chores, rt2):
    planner = build("palm-e-tiny", [chores["gantry"]]).policy
    with pytest.raises(OctojaxError, match="This is a planner"):
        planner.predict(SEEN[0], CHORE)
    with pytest.raises(OctojaxError, match="learned no subtasks"):
        rt2.policy.predict(SEEN[0], CHORE, subtask="reach the lime", robot=GANTRY)
    led, subtask = rt2.policy.with_planner(planner), planner.subtask(SEEN[0], CHORE)
    found, wanted = led.predict(SEEN[0], CHORE, robot=GANTRY), rt2.policy.predict(SEEN[0], subtask, robot=GANTRY)
    np.testing.assert_array_equal(found, wanted)
    with pytest.raises(OctojaxError, match="no subtasks for tabletop_duo"):
        led.planner("tabletop_duo")
