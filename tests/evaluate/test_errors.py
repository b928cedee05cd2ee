import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from octojax.data.rlds import write_rlds
from octojax.evaluate.errors import component_errors, distances, unit
from octojax.robot import RobotSpec
from tests.support import COUNTER, counting_episode, mixture

TURN = {"kind": "rotation", "mode": "delta"}
ACTION = {
    "position": {"field": "action", "columns": [0, 1], "kind": "position", "mode": "delta", "unit": "cm", "axes": "xy"},
    "rotation": {"field": "action", "columns": [2, 3, 4], "kind": "rotation", "mode": "absolute", "unit": "deg"},
    "gripper": {"field": "action", "columns": [5], "kind": "gripper", "open": 80, "closed": 0},
}


def test_errors_are_in_the_units_that_the_robot_stores(tmp_path):
    spec = RobotSpec.parse(COUNTER | {"action": ACTION | {"rotation": ACTION["rotation"] | {"form": "euler_xyz"}}}, "")
    actions = np.random.default_rng(0).uniform(0, 80, (9, 6))
    body = mixture([write_rlds(tmp_path, "arm", [counting_episode(0, 9) | {"action": actions}], spec)]).embodiments[0]
    a, b = np.array([[1, 2, 10, 20, 179, 70]]), np.array([[2, 5, 10, 20, -179, 50]])
    errors = component_errors(body, *(body.action.encode(spec.actions_to_model({"action": x})) for x in (a, b)))
    turn = (
        Rotation.from_euler("xyz", a[0, 2:5], degrees=True) * Rotation.from_euler("xyz", b[0, 2:5], degrees=True).inv()
    )
    assert np.hstack(list(errors.values())) == pytest.approx([2, np.degrees(turn.magnitude()), 20], abs=1e-3)
    assert [unit(part) for part in spec.action.values()] == ["cm", "deg", "as stored"]


@pytest.mark.parametrize(
    ("part", "a", "b", "error", "measure"),
    [
        ({"kind": "joints", "unit": "deg", "wraps": True, "limits": [[0, 360]]}, [359], [2], 3, "deg"),
        ({"kind": "joints", "unit": "deg"}, [359], [2], 357, "deg"),
        ({"kind": "position", "mode": "delta", "unit": "cm", "scale": 5}, [1, 1], [0, 0.5], 3.75, "cm"),
        ({"kind": "joints", "mode": "velocity", "unit": "rad"}, [1], [3], 2, "rad/s"),
        (TURN | {"form": "axis_angle", "unit": "deg"}, [3, 4, 0], [0, 0, 0], 5, "deg"),
        (TURN | {"form": "euler_xyz", "unit": "rad"}, [0, 0, 2 * np.pi - 0.1], [0, 0, 0.1], 0.2, "rad"),
        (TURN | {"form": "quaternion_xyzw"}, [0, 0.6, 0, 0.8], [0, -0.6, 0, -0.8], 0, "rad"),
        (TURN | {"form": "euler_xyz"}, [30, 60, 90], [0, 0, 0], 60, "as stored"),
        ({"kind": "rotation", "form": "six_d"}, [0] * 6, [1, 0, 0, 0, 1, 0], np.pi, "rad"),
    ],
)
def test_each_kind_of_component_has_its_distance(part, a, b, error, measure):
    part = {"field": "action", "columns": list(range(len(a))), "mode": "absolute"} | part
    spec = RobotSpec.parse({"name": "arm", "action": {"part": part}}, "")
    found = distances(spec, *(spec.actions_to_model({"action": np.array([x])}) for x in (a, b)))
    assert found["part"] == pytest.approx([error], abs=1e-9)
    assert unit(spec.action["part"]) == measure
