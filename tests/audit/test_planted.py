"""Each fault, planted in a built-in robot's recording, raises its own finding and no other."""

import numpy as np
import pytest

from octojax.data.audit import audit
from octojax.data.dataset import SEPARATOR
from octojax.sim import ROBOTS
from tests.audit.faults import FAULTS, IMAGE, STATE, TEXT, alarms, change, delayed, only, recorded

PICTURED = [name for name in FAULTS if "camera" in name or "episodes" in name]
# Cameras take most of the time, so each fault is tried with them on one robot, and the others without them on all.
CASES = [
    (name, robot, turn == number % len(ROBOTS))
    for number, name in enumerate(FAULTS)
    for turn, robot in enumerate(ROBOTS)
    if name not in PICTURED or turn == number % len(ROBOTS)
]


@pytest.mark.parametrize(("name", "robot", "cameras"), CASES)
def test_a_planted_fault_raises_its_own_finding_alone(name, robot, cameras, tmp_path):
    recording = recorded(robot) if cameras else recorded(robot).blind()
    faulty, check, subjects = FAULTS[name](recording)
    report = faulty.audit(tmp_path)
    assert alarms(report) == sorted((check, subject) for subject in subjects)
    assert ("Every step" if check == "constant" else f" in {tmp_path}") in report.findings[0].message


def test_a_nan_is_counted_and_located(tmp_path):
    recording = recorded("gantry").blind().edited(lambda _: None)
    recording.episodes[5]["action"][2, 1] = recording.episodes[9]["action"][0, 0] = np.nan
    report = recording.audit(tmp_path)
    message = only(report, "nan").message
    assert report.failed
    assert "2 steps of" in message
    assert "step 2 of episode 5 in" in message


def test_a_nan_in_a_step_that_training_drops_is_a_note(tmp_path):
    recording = recorded("gantry").blind().respecified(relabel=[{"op": "drop_first_step"}])
    assert (
        only(recording.edited(change("action", 0, lambda _: np.nan)).audit(tmp_path), "nan", "action position").severity
        == "note"
    )


@pytest.mark.parametrize("field", [STATE, "action"])
def test_a_field_of_nothing_but_nans_is_reported(field, tmp_path):
    report = recorded("gantry").edited(change(field, ..., lambda _: np.nan)).audit(tmp_path)
    assert {check for check, _ in alarms(report)} == {"nan"}
    assert {"action-state", "gripper"} <= {row.check for row in report.unchecked}


def test_joints_that_wrap(tmp_path):
    def wrap(episode):
        for field in (STATE, "action"):
            episode[field][:, 0] = (episode[field][:, 0] + 150 + 180) % 360 - 180

    report = recorded("scara").declared("action", "joints", limits=None).edited(wrap).audit(tmp_path)
    assert alarms(report) == [("wrap", "action joints"), ("wrap", "state joints")]


def test_commands_beyond_the_limits(tmp_path):
    report = recorded("duo").blind().declared("action", "left_position", limits=[[-4, 4]]).audit(tmp_path)
    assert alarms(report) == [("limits", "action left_position")]


def test_a_column_that_the_state_ignores(tmp_path):
    rng = np.random.default_rng(0)
    edit = change("action", (..., 1), lambda x: rng.uniform(-0.04, 0.04, len(x)))
    report = recorded("gantry").blind().edited(edit).audit(tmp_path)
    assert alarms(report) == [("action-state", "action position")]
    assert "column 1 of 'action'" in only(report, "action-state").message


def test_goals_that_are_copies_of_the_state(tmp_path):
    report = recorded("scara").blind().edited(lambda episode: episode.update(action=episode[STATE])).audit(tmp_path)
    assert "1 step (0.2 s) before" in only(report, "action-lag", "action joints").message
    assert not {"action-mode", "action-sign", "action-state"} & {check for check, _ in alarms(report)}


def test_a_gripper_that_the_state_ignores(tmp_path):
    rng = np.random.default_rng(0)
    edit = change("action", (..., 3), lambda x: rng.integers(2, size=len(x)))
    assert alarms(recorded("gantry").blind().edited(edit).audit(tmp_path)) == [("gripper", "action gripper")]


def test_a_relative_gripper_is_judged_by_the_opening_that_it_holds(tmp_path):
    edit = change("action", (..., 3), lambda x: np.diff(x, prepend=1 - x[0]))
    recording = recorded("gantry").blind().edited(edit).declared("action", "gripper", mode="delta", open=1, closed=-1)
    assert only(recording.audit(tmp_path / "sound"), "gripper").severity == "passed"
    report = recording.declared("action", "gripper", open=-1, closed=1).audit(tmp_path / "inverted")
    assert alarms(report) == [("gripper", "action gripper")]


def test_a_lag_that_the_spec_repairs_is_no_fault(tmp_path):
    repair = {"op": "actions_from_next_step", "components": ["position", "gripper"]}
    recording = FAULTS["late_actions"](recorded("gantry").blind())[0].respecified(relabel=[repair])
    assert only(recording.audit(tmp_path), "action-lag").severity == "passed"


def test_commands_are_still_judged_where_training_takes_the_states_changes(tmp_path):
    relabel = [{"op": "actions_from_states", "components": ["position"]}]
    recording = recorded("gantry").blind().declared("action", "position", limits=None).respecified(relabel=relabel)
    assert only(FAULTS["flipped_sign"](recording)[0].audit(tmp_path), "action-sign").severity == "warning"


def test_a_gripper_inverted_in_both_state_and_action(tmp_path):
    recording = recorded("picker").blind()
    for role in ("state", "action"):
        recording = recording.declared(role, "gripper", open=0, closed=80)
    report = recording.audit(tmp_path)
    assert alarms(report) == [("gripper", "action gripper")]
    assert "both" in only(report, "gripper").message


@pytest.mark.parametrize(("role", "blamed"), [("state", "of the state"), ("action", "of the action")])
def test_an_inverted_gripper_names_the_likelier_side(role, blamed, tmp_path):
    report = recorded("scara").blind().declared(role, "gripper", open=1, closed=0).audit(tmp_path)
    assert blamed in only(report, "gripper").message


@pytest.mark.parametrize(
    ("field", "steps", "check", "subject", "severity", "words"),
    [
        ("action", -1, "action-lag", "action position", "note", "1 step (0.1 s) after"),
        ("action", -3, "action-lag", "action position", "warning", "3 steps (0.3 s) after"),
        (IMAGE, 1, "camera-lag", "camera primary", "note", "1 step (0.1 s) after"),
        ("observation/wrist_image", 2, "camera-lag", "camera wrist", "warning", "2 steps (0.2 s) after"),
    ],
)
def test_a_lag_is_measured_and_one_step_is_ordinary(field, steps, check, subject, severity, words, tmp_path):
    report = recorded("gantry").edited(change(field, ..., lambda x: delayed(x, steps))).audit(tmp_path)
    finding = only(report, check, subject)
    assert (finding.severity, words in finding.message) == (severity, True)


def test_a_frozen_depth_camera(tmp_path):
    report = recorded("picker").edited(change("observation/depth", ..., lambda x: x[0])).audit(tmp_path)
    assert alarms(report) == [("camera-frozen", "depth primary")]


def test_a_frozen_camera_is_found_from_the_actions_where_there_is_no_state(tmp_path):
    report = FAULTS["frozen_camera"](recorded("duo").respecified(state={}))[0].audit(tmp_path)
    assert alarms(report) == [("camera-frozen", "camera primary")]


def test_black_frames_of_an_optional_camera_are_a_note(tmp_path):
    recording = recorded("scara").edited(change(IMAGE, ..., lambda _: 0), every=3)
    assert only(recording.audit(tmp_path / "needed"), "camera-blank").severity == "warning"
    report = recording.declared("cameras", "primary", optional=True).audit(tmp_path / "optional")
    assert (only(report, "camera-blank").severity, alarms(report)) == ("note", [])


def test_a_frame_that_cannot_be_decoded(tmp_path):
    dataset, spec = recorded("scara").write(tmp_path)
    dataset.frames = lambda field, steps: [b"not a picture"] * len(steps)
    assert alarms(audit({"cut": (dataset, spec)})) == [("camera-unreadable", "camera primary")]


def test_language_that_is_stored_once_for_each_episode(tmp_path):
    dataset, spec = recorded("scara").respecified(instruction="episode/task").write(tmp_path)
    dataset.text = lambda field: ((np.arange(36) == 7).astype(int), [f"{SEPARATOR}reach", SEPARATOR])
    message = only(audit({"scara": (dataset, spec)}), "language").message
    assert message.startswith(f"{np.diff(dataset.starts)[7]} of")
    assert "step 0 of episode 7 in" in message


def test_language_may_be_in_any_of_several_fields_and_placeholders_are_not_language(tmp_path):
    def move(episode):
        episode["other"], episode[TEXT] = episode[TEXT], np.full(len(episode[TEXT]), "")

    recording = recorded("scara").blind().edited(move).respecified(instruction=[TEXT, "other"])
    assert alarms(recording.audit(tmp_path / "whole")) == []
    recording.episodes[4]["other"][:] = "N/A"
    message = only(recording.audit(tmp_path / "holed"), "language").message
    assert message.startswith(f"{len(recording.episodes[4]['other'])} of")
    assert "placeholder" in message
    assert "step 0 of episode 4 in" in message
