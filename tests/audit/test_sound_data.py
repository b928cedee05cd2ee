"""Sound data raises no alarm, and what cannot be checked is not passed."""

import numpy as np
import pytest

from octojax.data.audit import audit, episodes, footage, sample
from octojax.data.formats import open_dataset
from octojax.data.robots import find_robot
from octojax.data.steps import prepare_steps
from octojax.sim import ROBOTS
from octojax.sim.record import record
from octojax.sim.tasks import SKILLS
from tests.audit.faults import FAULTS, IMAGE, STATE, TEXT, Recording, alarms, change, only, recorded


def opened(path):
    return (dataset := open_dataset(path)), find_robot(dataset)


def test_the_built_in_robots_pass_alone_and_pooled(recordings):
    report = audit({robot: opened(path) for robot, path in recordings.items()})
    assert alarms(report) == []
    assert {row.check for row in report.unchecked} == {"shared-episodes"}


@pytest.mark.parametrize("robot", ROBOTS)
@pytest.mark.parametrize(("count", "skills"), [(200, SKILLS), *((24, (skill,)) for skill in SKILLS)])
def test_other_sizes_and_single_skills_pass(robot, count, skills, tmp_path):
    assert alarms(recorded(robot, count, 11, skills).blind().audit(tmp_path)) == []


@pytest.mark.parametrize(("robot", "count", "seed"), [("duo", 24, 504), ("gantry", 24, 911)])
def test_a_few_long_episodes_do_not_make_a_camera_lag(robot, count, seed, tmp_path):
    assert alarms(audit({robot: opened(record(tmp_path, robot, count, seed=seed))})) == []


def test_a_command_that_only_holds_a_height_is_not_taken_for_an_ignored_one(tmp_path):
    assert alarms(audit({"duo": opened(record(tmp_path, "duo", 24, ["reach"], seed=1004))})) == []


def test_bridge_shares_its_episodes_and_has_no_other_fault(bridge):
    report = audit({"bridge": opened(bridge)})
    (finding,) = report.findings
    assert (finding.severity, finding.check, finding.subject) == ("error", "shared-episodes", "split val")
    assert finding.message.startswith("25 of its 25 episodes")
    assert {"action-state", "action-lag", "gripper", "camera-lag", "wrap"} <= {row.check for row in report.passed}


def test_a_camera_that_sees_one_of_two_arms_is_not_frozen(tmp_path):
    def rest_the_left_arm(episode):
        if episode["action"][:, 4:6].any():
            episode[STATE][:, :3], episode["action"][:, :3], episode[IMAGE][:] = (
                episode[STATE][0, :3],
                0,
                episode[IMAGE][0],
            )

    report = recorded("duo").edited(rest_the_left_arm).audit(tmp_path)
    assert only(report, "camera-frozen").severity == "passed"


def test_the_idle_share_is_the_one_that_training_drops(tmp_path):
    dataset, spec = FAULTS["pauses"](recorded("duo").blind())[0].write(tmp_path)
    kept = len(prepare_steps(dataset, spec, moving=True)["stored"]) / dataset.starts[-1]
    assert only(audit({"duo": (dataset, spec)}), "idle").message.startswith(f"{1 - kept:.0%} of steps")


@pytest.mark.parametrize(
    ("changes", "unchecked"),
    [
        ({"mode": "unknown"}, "action-state"),
        ({"frame": "tool"}, "action-state"),
        ({"unit": "unknown"}, "action-scale"),
        ({"kind": "unknown", "unit": "unknown"}, "action-state"),
    ],
)
def test_a_missing_declaration_leaves_a_check_unmade(changes, unchecked, tmp_path):
    report = recorded("gantry").blind().declared("action", "position", **changes).audit(tmp_path)
    assert (only(report, unchecked, "action position").severity, alarms(report)) == ("unchecked", [])
    if "frame" not in changes:
        assert next(iter(changes)) in only(report, "unknown").message


@pytest.mark.parametrize(("robot", "mode"), [("gantry", "delta"), ("picker", "absolute")])
def test_an_unknown_mode_is_inferred(robot, mode, tmp_path):
    report = recorded(robot).blind().declared("action", "position", mode="unknown").audit(tmp_path)
    assert f"acts as {mode}" in only(report, "action-mode").message


def test_without_a_state_nothing_that_needs_one_passes(tmp_path):
    report = recorded("scara").respecified(state={}).audit(tmp_path)
    needy = {"action-state", "gripper", "camera-lag"}
    assert needy <= {row.check for row in report.unchecked}
    assert not (needy | {"action-lag"}) & {row.check for row in report.passed}


@pytest.mark.parametrize("lengths", [(0, 99, 1, 99, 0) * 7, (1,) * 36, (1,), (0, 2, 0)])
def test_episodes_of_no_or_one_step(lengths, tmp_path):
    whole = recorded("gantry")
    cut = [{f: x[:n] for f, x in episode.items()} for episode, n in zip(whole.episodes, lengths, strict=False)]
    report = Recording(cut, whole.spec).audit(tmp_path)
    assert {check for check, _ in alarms(report)} <= ({"constant"} if max(lengths) < 3 else set())
    assert ("empty" in {row.check for row in report.findings}) == (0 in lengths)
    assert only(report, "action-state").severity == ("passed" if 99 in lengths else "unchecked")


def test_every_step_is_scanned_while_costly_checks_see_a_bounded_sample(tmp_path, monkeypatch):
    recording = recorded("gantry", 200, 11).edited(lambda _: None)
    recording.episodes[-1]["action"][-1, 0] = np.nan
    dataset, spec = recording.write(tmp_path)
    monkeypatch.setattr("octojax.data.steps.CHUNK", 100)
    monkeypatch.setattr(sample, "SAMPLE_STEPS", 800)
    requests, read = [], dataset.frames
    dataset.frames = lambda field, steps: requests.append(steps) or read(field, steps)

    report = audit({"large": (dataset, spec)})
    assert alarms(report) == [("nan", "action position")]
    assert 750 < report.coverage["large"].sampled_steps <= 800
    assert report.coverage["large"].sampled_frames == sum(map(len, requests)) <= 2 * footage.MOST_FRAMES
    assert len(requests) <= 2 * footage.MOST_CLIPS
    assert all((np.diff(steps) == 1).all() for steps in requests)
    assert report.to_json() == audit({"large": (dataset, spec)}).to_json()


def test_with_very_many_instructions_only_the_sample_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "MOST_TEXTS", 3)
    report = recorded("scara").blind().edited(change(TEXT, ..., lambda _: ""), every=2).audit(tmp_path)
    assert "sampled steps" in only(report, "language").message
