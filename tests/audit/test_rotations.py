"""An arm that behaves as real ones do: smooth commands, followed late, in part and with noise. It also turns."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from octojax.data.audit import audit
from octojax.robot import RobotSpec, rotations
from tests.audit.faults import STATE, Recording, alarms, change, delayed, only

STEPS = 60


def arm(state_form="quaternion_xyzw", form="axis_angle", mode="delta", frame="base", rate=10, gain=0.5, yaw=(1, 3)):
    rng, episodes = np.random.default_rng(0), []
    for _ in range(12):
        wish = gaussian_filter1d(rng.normal(0, 1, (STEPS, 6)), rate / 5, axis=0) * np.repeat([0.03, 0.1], 3)
        moves = gain * delayed(wish, 1) + rng.normal(0, 0.1, wish.shape) * wish.std(axis=0)
        # The tool points down, where roll wraps, and is turned about the vertical.
        facing = [Rotation.from_euler("xyz", [np.pi, 0, rng.uniform(*yaw)])]
        for turn in Rotation.from_rotvec(moves[:-1, 3:]):
            facing.append(facing[-1] * turn if frame == "tool" else turn * facing[-1])
        place = np.cumsum(moves[:, :3], axis=0) - moves[:, :3] + rng.normal(0, 0.1, 3)
        facing, turns = Rotation.concatenate(facing), Rotation.from_rotvec(wish[:, 3:])
        turn = rotations.convert((turns * facing if mode == "absolute" else turns).as_rotvec(), "axis_angle", form)
        command = np.hstack([wish[:, :3] + place * (mode == "absolute"), turn]) * (rate if mode == "velocity" else 1)
        episodes.append(
            {
                STATE: np.hstack([place, rotations.convert(facing.as_rotvec(), "axis_angle", state_form)]),
                "action": command,
            }
        )

    def parts(field, form, mode, frame):
        columns = list(range(3, 3 + rotations.SIZES[form]))
        return {
            "position": {
                "field": field,
                "columns": [0, 1, 2],
                "kind": "position",
                "mode": mode,
                "unit": "m",
                "frame": "base",
            },
            "rotation": {
                "field": field,
                "columns": columns,
                "kind": "rotation",
                "mode": mode,
                "unit": "rad",
                "frame": frame,
                "form": form,
            },
        }

    spec = {
        "name": "arm",
        "rate_hz": rate,
        "state": parts(STATE, state_form, None, "base"),
        "action": parts("action", form, mode, frame),
    }
    return Recording(episodes, RobotSpec.parse(spec, "a test"))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gain": 0.25, "rate": 50},
        {"state_form": "euler_xyz", "form": "euler_xyz"},
        {"state_form": "six_d", "form": "quaternion_wxyz", "frame": "tool"},
        {"state_form": "euler_xyz", "form": "euler_xyz", "yaw": (3.1, 3.1), "gain": 0.2},
        {"mode": "velocity"},
        {"mode": "absolute", "state_form": "euler_zyx", "form": "euler_xyz"},
    ],
)
def test_a_sound_arm_passes_and_a_reversed_turn_does_not(settings, tmp_path):
    recording = arm(**settings)
    report = recording.audit(tmp_path / "sound")
    assert alarms(report) == []
    assert [only(report, "action-state", f"action {name}").severity for name in recording.spec.action] == ["passed"] * 2
    reversed_turn = recording.edited(change("action", (..., 5), np.negative)).audit(tmp_path / "reversed")
    assert {subject for _, subject in alarms(reversed_turn)} == {"action rotation"}
    if settings.get("mode") != "absolute":
        assert alarms(reversed_turn) == [("action-sign", "action rotation")]


def test_the_gain_and_the_lag_are_measured(tmp_path):
    report = arm(gain=0.5).audit(tmp_path)
    for subject in ("action position", "action rotation"):
        assert float(only(report, "action-state", subject).message.split()[-1][:-1]) == pytest.approx(0.5, abs=0.03)
        assert "1 step (0.1 s) after" in only(report, "action-lag", subject).message


def test_euler_angles_subtracted_without_wrapping(tmp_path):
    def subtract(episode):
        episode["action"][:-1, 3:] = np.diff(episode[STATE][:, 3:], axis=0)

    report = arm("euler_xyz", "euler_xyz").edited(subtract).audit(tmp_path)
    assert alarms(report) == [("wrap", "action rotation")]
    assert report.failed


def test_an_orientation_wraps_only_while_its_form_is_unknown(tmp_path):
    report = arm("euler_xyz").declared("state", "rotation", form="unknown").audit(tmp_path)
    assert ("wrap", "state rotation") in alarms(report)


def test_degrees_declared_as_radians_are_a_wrong_scale_and_no_wrap(tmp_path):
    report = arm("euler_xyz", "euler_xyz").edited(change("action", (..., slice(3, 6)), np.degrees)).audit(tmp_path)
    assert alarms(report) == [("action-scale", "action rotation")]


def test_a_few_steps_are_too_few_to_judge_an_orientation(tmp_path):
    recording = arm(mode="absolute")
    report = recording._replace(episodes=[{f: x[:1] for f, x in e.items()} for e in recording.episodes]).audit(tmp_path)
    assert only(report, "action-state", "action rotation").severity == "unchecked"


def test_a_zero_quaternion_is_no_rotation(tmp_path):
    report = arm().edited(change(STATE, (7, slice(3, 7)), lambda _: 0), every=6).audit(tmp_path)
    assert alarms(report) == [("nan", "state rotation")]


def test_a_pool_notes_forms_that_are_converted(tmp_path):
    members = {form: arm(form=form).write(tmp_path / form) for form in ("axis_angle", "quaternion_xyzw")}
    assert only(audit(members), "pool-form").severity == "note"
