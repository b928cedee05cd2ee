"""Octo's own transforms as the oracle for the magic soup. OCTOJAX_OCTO_PYTHON names an interpreter that has Octo."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from octojax.codecs.embodiment import slot_name
from octojax.data.oxe import MIXTURES, registry_name
from octojax.robot import load_robot
from tests.support import mixture

PYTHON = os.environ.get("OCTOJAX_OCTO_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="OCTOJAX_OCTO_PYTHON does not name an interpreter that has Octo")


@pytest.fixture(scope="module")
def octo(soup, tmp_path_factory):
    out = tmp_path_factory.mktemp("octo") / "actions.json"
    script = Path(__file__).with_name("octo_side.py")
    subprocess.run([PYTHON, "-I", script, soup, out], check=True, cwd=out.parent)
    return json.loads(out.read_text())


def deltas(position, rotation, gripper):
    return {"position delta": position, "rotation delta": rotation, "gripper": gripper}


def pose(position, rotation, gripper):
    columns = rotation.as_matrix().transpose(0, 2, 1)[:, :2].reshape(-1, 6)
    return {"position": position, "rotation": columns, "gripper": gripper}


def wrapped(angles):
    return np.arctan2(np.sin(angles), np.cos(angles))


def scalar_first(angles):
    """The rotation whose wxyz quaternion gives these angles when it is read as xyzw."""
    return Rotation.from_quat(Rotation.from_euler("xyz", angles).as_quat(), scalar_first=True)


DIFFERENCES = {
    "bridge_dataset": lambda p, r, g: deltas(p[1:], wrapped(r[1:]), g[1:]),
    "nyu_franka_play": lambda p, r, g: deltas(p, wrapped(r), g),
    "taco_play": lambda p, r, g: deltas(p / 50, r / 20, g),
    "bc_z": lambda p, r, g: deltas(p, Rotation.from_rotvec(r).as_euler("xyz"), g),
    "dlr_edan_shared_control": lambda p, r, g: deltas(
        p[:-1], Rotation.from_euler("zxy", r[:-1]).as_euler("xyz"), g[1:]
    ),
    "berkeley_fanuc_manipulation": lambda p, r, g: deltas(p[:-1], r[:-1], g[1:]),
    "toto": lambda p, r, g: {"position": p, "rotation of toto": r, "gripper": g},
    "ucsd_kitchen": lambda p, r, g: pose(p / 1000, Rotation.from_euler("xyz", r, degrees=True), g),
    "iamlab_cmu_pickup_insert": lambda p, r, g: pose(p, scalar_first(r), g),
}
"""From one episode of Octo's position, rotation and gripper to our slots, as docs/oxe.md lists the differences."""
DIFFERENCES = {registry_name(name): change for name, change in DIFFERENCES.items()}


def largest_difference(source, episodes, change):
    """Over every value that we learn. What we mask is checked against the published statistics instead."""
    expected = [change(*np.split(np.array(episode), [3, 6], axis=1)) for episode in episodes]
    parts, columns = source.spec.action, []
    for name, part in parts.items():
        if (slot := slot_name(source.name, name, part)) not in expected[0]:
            return np.inf
        columns.append(np.concatenate([episode[slot][:, part.places] for episode in expected]))
    theirs, ours = np.concatenate(columns, axis=1), source.steps["action"]
    return np.abs(theirs - ours).max() if theirs.shape == ours.shape else np.inf


@pytest.mark.parametrize("name", MIXTURES["magic-soup"])
def test_actions_agree(octo, soup, name):
    (source,), episodes = mixture([soup / name]).sources, octo[name]["actions"]
    assert largest_difference(source, episodes, DIFFERENCES.get(name, deltas)) < 1e-5
    if name in DIFFERENCES:
        assert largest_difference(source, episodes, deltas) > 1e-3


def test_cameras_and_weights_agree(octo):
    assert octo["mixtures"] == {"rtx": MIXTURES["rt-x"], "oxe_magic_soup": MIXTURES["magic-soup"]}
    for name in MIXTURES["magic-soup"]:
        ours = {slot: camera.field.removeprefix("observation/") for slot, camera in load_robot(name).cameras.items()}
        assert {slot: ours.get(slot) for slot in octo[name]["cameras"]} == octo[name]["cameras"]
