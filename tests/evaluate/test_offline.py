import json

import jax
import numpy as np
import pytest
from rich.console import Console
from scipy import stats

import octojax
from octojax import OctojaxError
from octojax.checkpoint.octo import convert
from octojax.codecs.text import TextCodec
from octojax.data.config import DataConfig
from octojax.data.ledger import Ledger
from octojax.data.mixture import Mixture
from octojax.data.rlds import write_rlds
from octojax.evaluate.offline import evaluate
from octojax.nn.text_encoder import FrozenEncoder
from octojax.policy import Policy
from octojax.policy.inputs import InputWriter
from octojax.recipes import resolve
from octojax.robot import RobotSpec
from octojax.training.setup import describe
from tests.checkpoint import octo_files
from tests.support import COUNTER, assert_same, counting_episode, mixture, raw_observation, write_counter

JOINTS = COUNTER["action"]["joints"]


class Scripted(Policy):
    """Described as training would, but acts by a rule: from the state `[B, 2]`, the tensors and the seed."""

    def __init__(self, data, rule=None, base=None, **settings):
        overrides = {f"data.{key.replace('__', '.')}": value for key, value in ({"state": True} | settings).items()}
        self.mixture = Mixture((config := resolve("octo-tiny", data, overrides)).data)
        self.description, self.rule, self.shown = describe(config, self.mixture, None, base), rule or ahead, []

    def sample(self, observation, task, mask, seed):
        self.shown.append((observation, task))
        body = self.mixture.embodiments[0]
        chunks = self.rule(body.state.decode(observation.state[:, -1]), observation, task, seed)
        return body.action.encode(np.broadcast_to(chunks, (len(mask), 4, len(body.action.columns))))


def ahead(state, *_):
    """Exactly right for counting episodes, until they end."""
    return state[:, None] + np.outer(np.arange(4), [0, 1])


def write(path, numbers, spec=None, length=lambda number: 5, edit=lambda episode: {}):
    episodes = [counting_episode(number, length(number)) for number in numbers]
    spec = RobotSpec.parse(COUNTER | (spec or {}), "")
    return write_rlds(path, "counter", [episode | edit(episode) for episode in episodes], spec)


def run_on(policy, *paths, data=None, **options):
    sources = [path if isinstance(path, dict) else {"path": str(path)} for path in paths]
    return evaluate(policy, DataConfig.parse({"sources": sources} | (data or {}), ""), **options)


def found(policy, path, **options):
    (source,) = run_on(policy, path, **options).sources.values()
    return source


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    return write(tmp_path_factory.mktemp("counter"), range(20), length=lambda number: 3 + number % 5)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return write(tmp_path_factory.mktemp("fresh"), range(20, 26), length=lambda number: number - 18)


@pytest.mark.parametrize("settings", [{}, {"filter__split": "train[:12]"}, {"filter__fraction": 0.3}])
def test_the_episodes_are_those_that_training_held_out(counter, settings):
    policy = Scripted([counter], validation_share=0.25, **settings)
    source = found(policy, counter)
    assert sorted(source.episodes) == np.flatnonzero(policy.mixture.sources[0].validation.episodes).tolist()
    assert source.status == "held out"
    assert found(policy, counter, episodes=2, seed=7).episodes == source.episodes[:2]


def test_training_episodes_are_never_passed_off(counter, fresh, tmp_path):
    policy = Scripted([counter], validation_share=0)
    with pytest.raises(OctojaxError, match=r"trained on all 20 episodes.*validation_share"):
        found(policy, counter)
    assert (found(policy, fresh).status, found(policy, fresh).available) == ("unseen", 6)

    def resized(episode):
        return {"observation/image": episode["observation/image"][:, :8, :8]}

    mixed = write(tmp_path, [3, 30, 7, 31, 31], length=lambda number: 3 + number % 5, edit=resized)
    assert sorted(found(policy, mixed).episodes) == [1, 3]


def test_fine_tuning_remembers_what_its_base_saw(counter):
    base = Scripted([counter], validation_share=0.1)
    tuned = Scripted([counter], base=base.description, validation_share=0.5)
    assert found(tuned, counter).episodes == found(base, counter).episodes
    imported = base.description.model_copy(update={"ledgers": (None,)})
    source = found(Scripted([counter], base=imported, validation_share=0.5), counter)
    assert (source.status, source.available) == ("unknown", 10)


def test_a_ledger_of_a_million_episodes_is_small_and_misses_none():
    trained, held_out, new = np.split(np.random.default_rng(0).integers(0, 2**64, 1_020_000, "u8"), [10**6, 1_001_000])
    ledger = Ledger.model_validate_json(stored := Ledger.listing(trained, held_out, {}).model_dump_json())
    assert len(stored) < 720_000
    assert ledger.may_have_trained_on(trained).all()
    assert not ledger.may_have_trained_on(held_out).any()
    assert ledger.may_have_trained_on(new).mean() == pytest.approx(ledger.false_alarms, abs=0.01)
    assert not Ledger.listing(trained[:50_000], held_out, {}).may_have_trained_on(new).any()


def test_errors_and_intervals_count_episodes(counter, fresh):
    policy = Scripted([counter], lambda state, *_: ahead(state) + (state[:, :1, None] - 19))
    errors = found(policy, fresh).errors["joints"]
    means = np.arange(1.0, 7)
    interval = stats.ttest_1samp(means, 0).confidence_interval()
    for extent in (errors.first_step, errors.whole_chunk):  # equal only if steps past the end are masked
        assert [extent.policy.mean, *extent.policy.interval] == pytest.approx([3.5, *interval], abs=1e-4)
    lengths = np.arange(2, 8)
    assert errors.first_step.hold_still.error.mean == 0
    assert errors.first_step.repeat_last.error.mean == pytest.approx(np.mean((lengths - 1) / lengths / 2))
    offsets = [[h for t in range(n) for h in range(4) if t + h < n] for n in lengths]
    assert errors.whole_chunk.hold_still.error.mean == pytest.approx(np.mean([np.mean(h) / 2 for h in offsets]))
    assert errors.first_step.hold_still.policy_is == "worse"
    assert "does not beat 'hold still': it is worse on joints" in json.dumps(run_on(policy, fresh).to_json())

    right = Scripted([counter])
    assert found(right, fresh).errors["joints"].whole_chunk.hold_still.policy_is == "better"
    alone = found(right, fresh, episodes=1)
    assert (
        alone.errors["joints"].whole_chunk.hold_still.policy_is,
        alone.errors["joints"].first_step.policy.interval,
    ) == ("unclear", None)
    assert alone.sensitivity.inputs["state"].verdict == "used"


def test_baselines_suit_each_mode(tmp_path):
    def part(column, **more):
        return {"field": "action", "columns": [column], "kind": "joints"} | more

    action = {
        "delta": part(0, mode="delta", limits=[[-9, 9]]),
        "target": part(1, mode="absolute"),
        "gripper": part(2, kind="gripper", open=80, closed=0),
        "mystery": part(3, kind="unknown"),
    }
    commands = np.array([[1, 10, 80, 5], [3, 20, 80, 5], [3, 40, 0, 5], [5, 40, 0, 5]], "f")

    def data(name, actions):
        return write(tmp_path / name, [0, 1], {"action": action}, lambda _: 4, lambda _: {"action": actions})

    policy = Scripted([data("a", commands)], lambda *_: np.array([100, 0, 1, 0]), validation_share=0)
    errors = found(policy, data("b", commands + np.array([0, 0, 0, 2], "f"))).errors
    first = {name: part.first_step for name, part in errors.items()}
    assert [first[name].hold_still.error.mean for name in ("delta", "target", "gripper")] == [3, 7.5, 20]
    assert [first[name].repeat_last.error.mean for name in action] == [1.25, 7.5, 20, 0]
    assert first["mystery"].hold_still is None
    assert "no state matches" in errors["target"].hold_still_is
    assert first["delta"].policy.mean == 6  # held to its limit
    assert first["mystery"].policy.mean == 2  # though it was constant in training


def test_relative_and_wrapping_actions(tmp_path):
    joints = JOINTS | {"unit": "deg", "wraps": True, "limits": [[0, 360]]}

    def turning(episode):
        angles, ahead = (episode["action"] + 357) % 360, np.array([episode["action"][0, 0] % 3, 1], "f")
        return {"observation/state": angles, "action": (angles + ahead) % 360}

    state = {"state": {"joints": joints | {"field": "observation/state"}}}
    trained = write(
        tmp_path / "a", range(4), state | {"action": {"joints": joints | {"relative_to": "joints"}}}, edit=turning
    )
    policy = Scripted([trained], lambda *_: np.radians(np.outer(np.arange(1, 5), [0, 1]) + 2))
    plain = write(tmp_path / "b", [6, 9], state | {"action": {"joints": joints}}, edit=turning)
    errors = found(policy, plain).errors["joints"]
    assert (errors.unit, errors.whole_chunk.policy.mean) == ("deg", pytest.approx(2, abs=1e-3))
    assert errors.first_step.hold_still.error.mean == pytest.approx(0.5, abs=1e-3)


RULES = {
    "state": ahead,
    "primary camera": lambda _, seen, *rest: seen.images["primary"][:, -1, :1, 0, :2] / 20,
    "instruction": lambda _, seen, task, seed: task.tokens[:, None, :2],
    "goal": lambda _, seen, task, seed: task.goals["primary"][:, :1, 0, :2] / 20,
}


@pytest.mark.parametrize("used", RULES)
def test_ignored_inputs_are_exposed(counter, used):
    def noisy(*inputs):
        return RULES[used](*inputs) + 0.01 * np.random.default_rng(inputs[-1]).standard_normal((32, 4, 2))

    source = found(Scripted([counter], noisy, validation_share=0.3, goal_share=0.5, history=2), counter)
    verdicts = {name: swapped.verdict for name, swapped in source.sensitivity.inputs.items()}
    assert verdicts == dict.fromkeys(RULES, "ignored") | {used: "used"}
    assert [s.change["joints"].mean for name, s in source.sensitivity.inputs.items() if name != used] == [0, 0, 0]
    assert 0.005 < source.sensitivity.new_seed["joints"].mean < 0.02
    assert sum("IGNORES" in line for line in source.warnings()) == 3


def test_an_input_that_never_differs_is_untested(tmp_path):
    def alike(episode):
        return {"language_instruction": np.full(5, "Wave." if episode["action"][0, 0] % 2 else "wave", "U9")}

    data = write(tmp_path, range(6), edit=alike)
    source = found(Scripted([data], validation_share=0.5), data)
    assert source.sensitivity.inputs["instruction"].verdict == "untested"
    assert "no other episode has a different one" in "".join(source.warnings())


@pytest.mark.parametrize("resize", [None, "lanczos", "bicubic"])
def test_the_model_is_shown_what_serving_shows_it(recordings, resize):
    settings = {"depths__primary": (32, 32), "history": 2, "cameras__primary__augment__crop_area": (0.5, 0.7)}
    policy = Scripted([recordings["picker"]], lambda *_: np.zeros(4), goal_share=0.5, **settings)
    policy.description = policy.description.model_copy(update={"resize": resize})
    result, source = found(policy, recordings["picker"], episodes=1), policy.mixture.sources[0]
    step, served = source.steps["lengths"][: result.episodes[0]].sum(), policy.description.layout.blank(1)
    writer = InputWriter(policy.description, policy.mixture.embodiments[0], policy.mixture.text)
    writer.write_history(served, 0, [raw_observation(source, step)])
    writer.write_task(served, 0, source.instructions[source.instruction_ids(np.array([step]))[0]], None)
    assert_same(jax.tree.map(lambda x: x[:1], policy.shown[0]), (served.observation, served.task))
    assert result.sensitivity.inputs["primary depth"].frames == result.frames


def test_data_must_be_of_the_policys_robot(counter, tmp_path):
    policy = Scripted([counter])
    other = write(tmp_path / "a", [40], {"action": {"joints": JOINTS | {"mode": "delta"}}})
    with pytest.raises(OctojaxError, match="'joints' has mode delta in the data, and absolute in the policy"):
        found(policy, other)
    with pytest.raises(OctojaxError, match="has no camera 'primary'"):
        found(policy, write(tmp_path / "b", [40], {"cameras": {}}))
    bare = write_rlds(tmp_path / "c", "bare", [counting_episode(40, 3)])
    assert "no robot spec" in found(policy, bare).notes[0]
    assert "does not know 1 of the words, such as: 40" in found(policy, bare).notes[-1]

    two = Scripted([counter, write_counter(tmp_path / "d", name="second")])
    with pytest.raises(OctojaxError, match="--robot: counter, second"):
        found(two, bare)
    for options, message in [
        ({"robot": "countr"}, "Did you mean 'counter'"),
        ({"episodes": 0}, "from 1 to 1000"),
        ({"data": {"history": 5}}, "data.history can't be set"),
        ({"out": counter / "features.json"}, "Cannot write"),
    ]:
        with pytest.raises(OctojaxError, match=message):
            found(policy, counter, **options)


def test_names_and_instructions_stay_text(counter, tmp_path):
    data = write_counter(tmp_path / "data", [9, 10], instruction=r"pay $\nonsense{$ 拿起 [/bold]")
    named = {"path": str(data), "name": "../../$x^$ [/red]"}
    report = run_on(Scripted([counter]), named, out=(out := tmp_path / "a/b/out"), episodes=1)
    (plot,) = report.sources[named["name"]].plots
    assert {path for path in (tmp_path / "a").rglob("*") if path.is_file()} == {out / plot, out / "offline.json"}
    assert json.loads((out / "offline.json").read_text()) == report.to_json()
    (console := Console(record=True, width=200)).print(*report.tables())
    assert named["name"] in console.export_text()


def test_a_dataset_of_one_task_borrows_anothers_instruction(tmp_path):
    data = [write_counter(tmp_path / name, [n, n + 1, n + 2], instruction=name) for name, n in (("up", 3), ("down", 6))]
    policy = Scripted(data, lambda state, _, task, seed: ahead(state) + task.tokens[:, :1, None])

    def verdicts(*paths):
        return [one.sensitivity.inputs["instruction"].verdict for one in run_on(policy, *paths).sources.values()]

    assert (verdicts(data[0]), verdicts(*data)) == (["untested"], ["used", "used"])


def test_a_trained_run_on_two_robots(run, recordings):
    data = [recordings["gantry"], recordings["scara"]]
    report = run_on(octojax.load(run), *data)
    for source in mixture(data, validation_share=0.05).sources:
        result = report.sources[source.name]
        assert (result.status, result.episodes) == ("held out", tuple(np.flatnonzero(source.validation.episodes)))
        assert result.frames == len(source.validation)
        assert all(part.first_step.policy.mean > 0 for part in result.errors.values())
    assert [part.unit for part in result.errors.values()] == ["deg", "mm", "as stored"]


def test_an_imported_octo_on_bridge(bridge, small_t5, tmp_path):
    arrays = octo_files.narrow_arrays(TextCodec.pretrained(small_t5).vocabulary)
    octo = octo_files.write(tmp_path / "octo", octo_files.config(), {"bridge_dataset": octo_files.statistics()}, arrays)
    description, items = convert(octo, small_t5)
    policy = Policy(description, items["weights"], FrozenEncoder(description.text_encoder, items["text_encoder"]))
    source = found(policy, bridge, episodes=3)
    assert source.status == "unknown"
    assert min(source.episodes) >= 25  # in its own validation split
    assert source.errors["rotation"].whole_chunk.hold_still.policy_is == "worse"  # the weights are random
