import importlib.util
import os
import pickle
import zipfile
from contextlib import closing

import numpy as np
import pytest

from octojax.errors import OctojaxError
from octojax.robot.registry import load_robot
from octojax.sim.adapters import adapter, layouts, libero_files
from octojax.sim.record import EVALUATION_SEEDS
from tests.sim.specs import changed, drafted, example

FILES, RLDS = example("libero"), load_robot("libero_goal_no_noops")
UPRIGHT = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)


class Still(layouts.Simulated):
    def _shoot(self, camera):
        return UPRIGHT + (camera != "agentview")


def observe(spec):
    env = Still(layouts.fit("LIBERO", spec, layouts.LIBERO), "agentview", (2, 2), 20)
    seen = env._observe(np.arange(15))
    assert seen in env.observation_space
    np.testing.assert_array_equal(env.render(), UPRIGHT)
    return seen


def test_each_dataset_gets_its_own_fields_and_orientation():
    raw = UPRIGHT[::-1]  # as robosuite renders
    fields = {"ee_pos": [0, 1, 2], "ee_ori": [3, 4, 5], "gripper_states": [6, 7]}
    np.testing.assert_equal(observe(FILES), {"agentview_rgb": raw, "eye_in_hand_rgb": raw + 1, **fields})
    turned, fields = np.rot90(raw, 2), {"state": np.arange(8), "joint_state": np.arange(8, 15)}
    np.testing.assert_equal(observe(RLDS), {"image": turned, "wrist_image": turned + 1, **fields})


def test_the_draft_of_its_files_is_served(tmp_path):
    sizes = {"ee_pos": (3,), "ee_ori": (3,), "ee_states": (6,), "gripper_states": (2,), "joint_states": (7,)}
    shapes = {f"data/demo_0/obs/{name}": shape for name, shape in (sizes | {"agentview_rgb": (32, 32, 3)}).items()}
    seen = observe(drafted(tmp_path, shapes | {"data/demo_0/actions": (7,)}))
    np.testing.assert_array_equal(seen["agentview_rgb"], UPRIGHT[::-1])


def action(name, **keys):
    return changed(RLDS, action=RLDS.action | {name: RLDS.action[name].model_dump() | keys})


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        (action("gripper", open=1, closed=0), "opens at its lower end"),
        (action("rotation", form="euler_xyz"), "no 'rotation' of form euler_xyz"),
        (changed(FILES, cameras={"primary": {"field": "observation/agentview_rgb"}}), "upside_down: true"),
        (load_robot("bridge_dataset"), "no image_0"),
    ],
)
def test_other_conventions_are_refused(spec, reason):
    with pytest.raises(OctojaxError, match=reason):
        observe(spec)


def test_initial_states_load_without_running_anything(tmp_path):
    def saved(value):
        with zipfile.ZipFile(path := tmp_path / "task.pruned_init", "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps(value, 2).replace(b"numpy._core", b"numpy.core"))
        return path

    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.testing.assert_array_equal(libero_files.initial_states(saved(np.eye(3))), np.eye(3))
    with pytest.raises(OctojaxError, match=r"it calls \w+\.mkdir"):
        libero_files.initial_states(saved(Call()))
    assert not (tmp_path / "ran").exists()


def test_instructions_leave_out_the_scene():
    assert libero_files.instruction("KITCHEN_SCENE10_close_the_top_drawer") == "close the top drawer"
    assert libero_files.instruction("turn_on_the_stove") == "turn on the stove"


@pytest.fixture
def tasks(monkeypatch, tmp_path):
    if not importlib.util.find_spec("libero"):
        pytest.skip("hf-libero is not installed")
    monkeypatch.setenv("LIBERO_CONFIG_PATH", str(tmp_path))
    try:
        adapter("libero")._require_assets()
    except OctojaxError as error:
        pytest.skip(str(error))
    return adapter("libero").tasks


def test_suites_and_tasks_are_selected(tasks):
    assert [len(tasks(selection, FILES)) for selection in ("", "90", "10,object")] == [40, 90, 20]
    assert list(tasks("", RLDS)) == list(tasks("goal", RLDS))
    assert list(tasks("goal/7,goal/turn_on_the_stove", RLDS)) == ["goal/turn_on_the_stove"]
    with pytest.raises(OctojaxError, match="Did you mean 'spatial'"):
        tasks("spacial", RLDS)


def test_an_episode_is_liberos_own_whatever_came_before(tasks, capfd):
    (maker,) = tasks("goal/turn_on_the_stove", RLDS, height=64).values()
    actions = np.random.default_rng(0).uniform(-1, 1, (3, 7))
    with closing(pickle.loads(pickle.dumps(maker))()) as env:
        env.reset(seed=EVALUATION_SEEDS + 57)
        drawn, _ = env._world.get_sim_state(), env.step(np.ones(7))
        env._world.sim.data.set_joint_qpos("flat_stove_1_button", 1.0)
        assert env.step(np.ones(7))[2:] == (True, False, {"success": True})
        assert env.reset(seed=EVALUATION_SEEDS + 7)[1] == {"instruction": "turn on the stove", "success": False}
        assert np.abs(env._world.get_sim_state() - drawn)[10:].max() > 1e-3
        seen, state = [env.step(action)[0] for action in actions][-1], env._world.get_sim_state()
    assert not capfd.readouterr().out

    from libero.libero.envs import OffScreenRenderEnv

    file = adapter("libero")._ROOT / "bddl_files/libero_goal/turn_on_the_stove.bddl"
    with closing(OffScreenRenderEnv(bddl_file_name=str(file), camera_heights=64, camera_widths=64)) as oracle:
        oracle.seed(7)
        oracle.reset()
        oracle.set_init_state(env._starts[7])
        expected = [oracle.step(action)[0] for action in [[0, 0, 0, 0, 0, 0, -1]] * 10 + list(actions)][-1]
        np.testing.assert_array_equal(state, oracle.get_sim_state())
        np.testing.assert_allclose(seen["state"][:3], expected["robot0_eef_pos"], rtol=1e-6)
        expected = oracle.env._get_observations(force_update=True)  # its own frames are one step of physics old
    for ours, theirs in (("image", "agentview_image"), ("wrist_image", "robot0_eye_in_hand_image")):
        assert np.abs(seen[ours].astype(int) - expected[theirs][::-1, ::-1]).mean() < 0.01
