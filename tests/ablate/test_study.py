"""What a study's arms are and what they share. Nothing is trained here."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from octojax.ablate import aspects
from octojax.ablate.plan import Plan
from octojax.ablate.study import new, read
from octojax.data import order
from octojax.data.config import DataConfig
from octojax.data.heritage import for_co_training
from octojax.data.loader import Loader, validation_batches
from octojax.data.mixture import Mixture
from octojax.errors import OctojaxError
from octojax.training.setup import Setup, describe
from tests.support import assert_same, mixture, write_counter

ROOT = Path(__file__).parent.parent.parent


@pytest.fixture
def plan(recordings, tmp_path):
    def make(*arms, **overrides):
        named = [("gantry", "gantry", "train[:16]"), ("twin", "gantry", "train[16:]"), ("duo", "duo", "train")]
        study = new("octo-tiny", [{"name": n, "path": recordings[r], "filter": {"split": s}} for n, r, s in named])
        study.arms, study.seeds, study.base.steps = list(arms), [0], 1000
        return Plan(read(study, overrides), tmp_path)

    return make


def mixtures(plan):
    return {name: Mixture(design.config.data) for name, design in plan.designs.items()}


PARTS = (
    {"kind": "leave-out"},
    {"kind": "alone", "by": "robot"},
    {"kind": "fraction", "values": [0.25, 0.5]},
    {"kind": "tasks", "values": [0.5]},
)


def test_arms_share_all_that_they_leave_unchanged(plan):
    made = plan(*PARTS, {"kind": "temperature", "values": 3}, {"kind": "weights", "shares": {"duo": [0, 0.9]}})
    base, *others = mixtures(made).values()
    assert len(others) == 12
    for other, design in zip(others, list(made.designs.values())[1:], strict=True):
        assert (other.layout, other.embodiments) == (base.layout, base.embodiments)
        assert other.text.definition == base.text.definition
        differing = dict(aspects.of(other).items() - aspects.of(base).items())
        assert set() < differing.keys() <= set(design.arm.may_differ)
        assert_same(*(list(validation_batches(one, 2, 4, 4)) for one in (base, other)))


def test_co_training_keeps_to_the_subsets_and_a_robot_with_no_share_is_marked(plan):
    made = plan({"kind": "fraction", "values": 0.25}, {"kind": "leave-out", "names": "duo"})
    _, fraction, without = mixtures(made).values()
    stored = for_co_training(fraction.config, fraction.sources, fraction.shares)
    sources = [one | {"reserved": None} for one in stored["sources"]]
    again = Mixture(DataConfig.parse(stored | {"sources": sources, "state": True}, ""))
    assert [len(source.train) for source in again.sources] == [len(source.train) for source in fraction.sources]
    assert describe(made.study.base, without, None).untrained == ("duo",)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"base.data.shares": {"duo": 1}}, "temperature does nothing"),
        ({"base.data.shares": {"duo": 1}, "base.data.sources.0.reserved": 0.3}, "gantry's reserved share"),
        ({"base.data.subsets": {"duo": {"episodes": 2}}}, "for the arms to set"),
        ({"errors": ["due"]}, "Did you mean 'duo'"),
    ],
)
def test_settings_that_would_be_lost_are_refused(plan, overrides, message):
    with pytest.raises(OctojaxError, match=message):
        plan({"kind": "temperature", "values": 3}, **overrides)


def test_arms_start_from_the_same_weights(plan, tmp_path):
    small = {"base.model.depth": 1, "base.model.head.blocks": 0, "base.data.cameras.wrist": None}
    runs = plan({"kind": "alone", "names": "twin"}, {"kind": "reseed"}, **small).runs.values()
    base, alone, reseeded = (Setup(run.config, tmp_path).trainer.initialize().weights for run in runs)
    assert_same(base, alone)
    assert any((base[name] != reseeded[name]).any() for name in base)


def test_a_source_that_is_left_out_is_never_drawn(plan):
    found = mixtures(plan({"kind": "leave-out", "by": "robot"}))
    assert set(Loader(found["without tabletop_duo"], 32, 0)[0].source) == {0, 1}
    assert set(Loader(found["without tabletop_gantry"], 32, 0)[0].source) == {2}
    kept = np.array(found["base"].shares) * [1, 1, 0]
    np.testing.assert_allclose(found["without tabletop_duo"].shares, kept / kept.sum())


@pytest.mark.parametrize("stages", [{}, {"base.data.stages": 400, "base.data.temperature": [1, 5]}])
def test_fixed_exposure_keeps_the_epochs_of_what_remains(plan, stages):
    made = plan(*PARTS, fixed="exposure", **stages)

    def drawn(name, mixture):
        lengths = np.diff([*(stage.start for stage in mixture.stages), made.designs[name].config.steps])
        return np.sum([order.counts(64 * n, s.shares) for n, s in zip(lengths, mixture.stages, strict=True)], axis=0)

    (_, base), *others = mixtures(made).items()
    epochs = drawn("base", base) / [len(source.train) for source in base.sources]
    for name, other in others:
        assert made.designs[name].config.steps < 1000
        np.testing.assert_allclose(drawn(name, other), epochs * [len(s.train) for s in other.sources], atol=64)


def test_smaller_fractions_lie_within_larger_and_keep_their_shares(plan):
    whole, quarter, half = mixtures(plan({"kind": "fraction", "values": [0.25, 0.5], "sources": "duo"})).values()
    masks = [one.sources[2].train.episodes for one in (quarter, half, whole)]
    assert [mask.sum() for mask in masks] == [6, 12, 23]
    assert (np.diff(np.array(masks, int), axis=0) >= 0).all()
    assert quarter.shares == whole.shares


def test_fewer_tasks_are_matched_by_as_few_episodes(plan):
    _, few, varied = mixtures(plan({"kind": "tasks", "instructions": "Reach *", "sources": "duo"})).values()
    few, varied = (one.sources[2].tasks()[one.sources[2].train.episodes] for one in (few, varied))
    assert len(few) == len(varied) > 4
    assert {task.split()[0] for task in few} == {"reach"} < {task.split()[0] for task in varied}


def test_a_share_of_the_tasks(tmp_path):
    path = write_counter(tmp_path, lengths=[2, 3, 1, 4])
    [source] = mixture([path], subsets={"counter": {"tasks": 0.5}}).sources
    assert (source.tasks().tolist(), source.train.episodes.sum()) == ([f"task {n}" for n in range(4)], 2)


def test_a_grid_leaves_the_rest_in_proportion(plan):
    base, _, most = (one.shares for one in mixtures(plan({"kind": "weights", "shares": {"duo": [0.1, 0.8]}})).values())
    assert (most[2], most[0] / most[1]) == pytest.approx((0.8, base[0] / base[1]))


def test_runs_are_named_by_what_they_are(plan):
    def results(*arms, **overrides):
        return [run.result for run in plan(*arms, **overrides).runs.values()]

    arms = {"kind": "leave-out", "names": "duo"}, {"kind": "alone", "by": "robot", "names": "tabletop_gantry"}
    base, without, alone = results(*arms)
    assert base != without == alone
    assert len(plan(*arms).unfinished()) == 2
    assert results(arms[0], title="Another", base_name="other") == [base, without]
    for edit in ({"base.steps": 999}, {"base.optimizer.learning_rate": 1}, {"base.data.validation_share": 0.3}):
        assert not {base.parent, without.parent} & {result.parent for result in results(arms[0], **edit)}
    measured, _ = results(arms[0], rollouts={"env": "tabletop", "robot": "duo"})
    assert (measured.parent, measured.name == base.name) == (base.parent, False)


def test_errors_in_other_units_are_left_out(plan):
    made = plan({"kind": "set", "name": "fewer", "overrides": {"data.sources.2.filter.fraction": 0.5}})
    assert aspects.STATISTICS + "duo" in made.designs["fewer"].arm.may_differ
    assert [note[:29] for note in made.findings({}).notes] == ["'fewer' has no error on duo: "]


@pytest.mark.parametrize(
    ("arm", "overrides", "message"),
    [
        ({"kind": "leave-one"}, {}, "leave-out"),
        ({"kind": "alone", "names": "dou"}, {}, "Did you mean 'duo'"),
        ({"kind": "fraction", "value": 0.5}, {}, "Did you mean 'values'"),
        ({"kind": "fraction", "values": [0.5, 0.5]}, {}, "Two arms"),
        ({"kind": "weights", "shares": {"duo": 2}}, {}, "more than 1"),
        ({"kind": "tasks"}, {}, "need values"),
        ({"kind": "tasks", "instructions": "fold *"}, {}, "No instruction of gantry matches"),
        ({"kind": "set", "name": "x", "overrides": {"model.dept": 1}}, {}, "arm 'x'.*Did you mean 'depth'"),
        ({"kind": "set", "name": "x", "overrides": {"seed": 1}}, {}, "holds equal"),
        ({"kind": "uniform"}, {"fixed": "exposure"}, "Set fixed to 'steps'"),
        ({"kind": "uniform"}, {"seeds": [1, 1]}, "listed twice"),
        ({"kind": "uniform"}, {"baseline": "uniform"}, "Did you mean 'uniform weights'"),
        ({"kind": "uniform"}, {"skip": "base"}, "keep its baseline"),
        ({"kind": "uniform"}, {"base.data.validation_share": 0}, "nothing would be measured"),
        ({"kind": "uniform"}, {"base.data.shares": {"dou": 1}}, "data.shares names 'dou'"),
        ({"kind": "uniform"}, {"rollouts": {"env": "tabletop"}}, "name as robot"),
        ({"kind": "uniform"}, {"rollouts": {"env": "tabletop/psh", "robot": "duo"}}, "Did you mean 'push'"),
    ],
)
def test_mistakes_are_refused_before_any_training(plan, arm, overrides, message):
    with pytest.raises(OctojaxError, match=message):
        plan(arm, **overrides)


def test_a_recipe_is_not_a_study():
    with pytest.raises(OctojaxError, match="is not a study"):
        read(ROOT / "configs/tiny_flow.py")


def test_the_studies_in_configs(tmp_path, monkeypatch, capsys):
    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(ROOT / name))

    script("data/record_studies.py", tmp_path, "--episodes", 4)
    monkeypatch.setattr("octojax.ablate.cost.model_flops", lambda _: 1e6)  # tracing each study's model is slow
    monkeypatch.setattr("octojax.ablate.cost.Trainer", lambda *_: None)
    with pytest.raises(SystemExit, match="0"):
        script("train/ablate_tabletop.py", tmp_path, tmp_path / "out", "--dry-run")
    assert "18 of 18 runs are left" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()

    made = Plan(read(ROOT / "configs/studies/conventions.py", {"base.data.data_dir": str(tmp_path)}), tmp_path)
    audited, naive, apart = (np.abs(one.sources[1].steps["action"][:, :3]).max() for one in mixtures(made).values())
    assert (audited, naive, apart) == pytest.approx((0.04, 4, 4), rel=0.1)
    _, naive, apart = (one.embodiments[0].action.normalizer.scale[0] for one in mixtures(made).values())
    assert apart < 0.1 < naive
