from itertools import groupby

import numpy as np
import pytest

from octojax import OctojaxError
from octojax.sim import Tabletop, captions
from octojax.sim.scene import distance


def subtasks(env, seed):
    """Those that the expert goes through on its way to success."""
    info, seen, over = env.reset(seed=seed)[1], [], False
    while not over:
        seen.append(info["subtask"])
        _, _, terminated, truncated, info = env.step(env.expert_action())
        over = terminated or truncated
    assert info["success"]
    return [text for text, _ in groupby(seen)]


@pytest.mark.parametrize("seed", range(5))
def test_clearing_puts_fruit_on_the_plate_and_the_rest_on_the_tray(seed):
    steps = subtasks(env := Tabletop(skill="clear"), seed)
    homes = {target.name: target for target in env.scene.targets}
    for thing in env.scene.objects:
        home = "tray" if thing.name in ("cube", "sponge") else "plate"
        assert distance(thing, homes[home]) <= 0.04
        assert f"put the {thing.name} on the {home}" in steps


@pytest.mark.parametrize("seed", range(5))
def test_an_object_that_is_moved_back_has_to_be_placed_again(seed):
    steps = subtasks(Tabletop(skill="gather", meddling=1), seed)
    assert steps[:3] == [steps[0], steps[1], steps[0]]
    assert len(set(steps)) == 3


def test_a_tablecloth_changes_the_frames_and_not_the_scene():
    plain, few, unseen = (Tabletop(skill="clear", backgrounds=name) for name in (None, "few", "unseen"))
    frames = [env.reset(seed=3)[0]["image"] for env in (plain, few, unseen)]
    assert plain.scene.objects == few.scene.objects == unseen.scene.objects
    assert len({frame.tobytes() for frame in frames}) == 3
    with pytest.raises(OctojaxError, match="Did you mean 'unseen'"):
        Tabletop(backgrounds="unsen")
    with pytest.raises(OctojaxError, match="only for clear and gather"):
        Tabletop(meddling=0.5)


def test_questions_are_answered_from_the_scene():
    scene = (env := Tabletop(), env.reset(seed=0))[0].scene
    for thing, (x, y) in zip(scene.objects, [(-0.1, 0.1), (0, 0), (0.1, -0.1)], strict=True):
        thing.x, thing.y = x, y
    scene.targets[0].x, scene.targets[0].y, scene.targets[1].x, scene.targets[1].y = 0, 0, 0.1, 0.1
    rng, (first, second, third) = np.random.default_rng(0), (thing.name for thing in scene.objects)
    answers = dict(captions.question(scene, rng) for _ in range(2000))
    assert answers[f"where is the {first}?"] == "top left"
    assert answers[f"where is the {captions.SPANISH[third]}?"] == "bottom right"
    assert answers[f"what is under the {second}?"] == scene.targets[0].name
    assert answers[f"what is under the {first}?"] == "table"
    assert list(answers.values()).count("nowhere") == 6
