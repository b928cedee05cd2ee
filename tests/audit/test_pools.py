"""Episodes in two places, and sources that disagree."""

import pytest

from octojax.data.audit import audit
from tests.audit.faults import STATE, TEXT, alarms, change, only, recorded


def split(recording, path, held):
    dataset, spec = recording._replace(episodes=recording.episodes + held).write(path)
    count = len(recording.episodes)
    dataset.splits = {"train": range(count), "test": range(count, count + len(held))}
    return audit({"split": (dataset, spec)})


def test_held_out_episodes_that_are_also_trained_on(tmp_path):
    train, fresh = recorded("gantry").blind(), recorded("gantry", seed=1).blind().episodes[:4]
    assert only(split(train, tmp_path / "apart", fresh), "shared-episodes").severity == "passed"
    finding = only(split(train, tmp_path / "shared", fresh + train.episodes[3:5]), "shared-episodes")
    assert (finding.severity, finding.subject) == ("error", "split test")
    assert finding.message.startswith("2 of its 6 episodes")
    assert "step 0 of episode 40 in" in finding.message


def test_the_same_motion_under_another_instruction(tmp_path):
    train = recorded("gantry").blind()
    retold = train.edited(change(TEXT, ..., lambda _: "do it")).episodes[:3]
    nearly = train.edited(change(STATE, (0, 0), lambda x: x + 1e-3)).episodes[3:6]
    finding = only(split(train, tmp_path, retold + nearly), "shared-episodes")
    assert (finding.severity, finding.message[:19]) == ("warning", "3 of its 6 episodes")


def test_repeats_within_the_training_split(tmp_path):
    recording = recorded("scara").blind()
    report = recording._replace(episodes=recording.episodes + recording.episodes[:5]).audit(tmp_path)
    assert only(report, "repeated-episodes").message.startswith("5 of its 41 episodes")


def both(recording, name, **changes):
    return recording.declared("state", name, **changes).declared("action", name, **changes)


def in_centimetres(recording):
    for field in (STATE, "action"):
        recording = recording.edited(change(field, (..., slice(3)), lambda x: 100 * x))
    return both(recording, "position", unit="cm", limits=None)


def as_velocity(recording):
    edit = change("action", (..., slice(3)), lambda x: x * recording.spec.rate_hz)
    return recording.edited(edit).declared("action", "position", mode="velocity", limits=None)


@pytest.mark.parametrize(
    ("robot", "alter", "check", "severity"),
    [
        ("gantry", lambda r: r, "pool-scale", "passed"),
        ("gantry", as_velocity, "pool-scale", "passed"),
        ("gantry", in_centimetres, "pool-unit", "note"),
        ("gantry", lambda r: both(in_centimetres(r), "position", unit="mm"), "pool-scale", "warning"),
        ("gantry", lambda r: both(r, "position", unit="unknown"), "pool-scale", "unchecked"),
        ("picker", lambda r: both(r, "position", unit="m"), "pool-scale", "warning"),
        ("gantry", lambda r: both(r, "position", frame="camera"), "pool-frame", "warning"),
        ("gantry", lambda r: both(r, "position", frame="base"), "pool-frame", "note"),
        ("gantry", lambda r: both(r, "position", frame="unknown"), "pool-frame", "unchecked"),
        ("gantry", lambda r: r.respecified(rate_hz=30), "pool-rate", "warning"),
        ("gantry", lambda r: r.respecified(rate_hz=15), "pool-rate", "note"),
        ("gantry", lambda r: recorded("picker").blind(), "pool-mode", "note"),
        ("scara", lambda r: both(r, "lift", unit="deg"), "pool-unit", "warning"),
        (
            "gantry",
            lambda r: r._replace(episodes=r.episodes + recorded("gantry").blind().episodes[:2]),
            "pool-episodes",
            "warning",
        ),
    ],
)
def test_conventions_across_a_pool(robot, alter, check, severity, tmp_path):
    odd = alter(recorded(robot, seed=1).blind())
    report = audit({"usual": recorded(robot).blind().write(tmp_path / "usual"), "odd": odd.write(tmp_path / "odd")})
    subject = "slot lift joints" if robot == "scara" else None
    assert only(report, check, subject).severity == severity
    expected = {check, "pool-scale"} if robot == "scara" else {check} if severity == "warning" else set()
    assert {check for check, _ in alarms(report)} == expected
