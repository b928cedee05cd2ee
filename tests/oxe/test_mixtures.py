import json
import math

import numpy as np
import pytest

import octojax
from octojax.data.formats import open_dataset
from octojax.data.oxe import MIXTURES, registry_name
from octojax.robot import load_robot

STEPS, BATCH = 8, 128
SHORTENED = {
    "bridge_dataset": 7,
    "kuka": 9,
    "berkeley_fanuc_manipulation": 10,
    registry_name("dlr_edan_shared_control"): 10,
}
"""Those with fewer than a miniature's 13 steps left, after relabelling or dropping failures."""


@pytest.fixture(scope="module")
def soup_run(soup, tmp_path_factory):
    overrides = {"data.data_dir": str(soup), "data.validation_share": 0}
    out = tmp_path_factory.mktemp("soup_run")
    return octojax.train("octo-tiny", ["magic-soup"], out=out, steps=STEPS, batch_size=BATCH, overrides=overrides)


def test_every_source_gets_its_share(soup_run):
    line = json.loads((soup_run / "metrics.jsonl").read_text().splitlines()[-1])
    mass = {name: multiplier * SHORTENED.get(name, 13) for name, multiplier in MIXTURES["magic-soup"].items()}
    expected = {name: STEPS * BATCH * value / sum(mass.values()) for name, value in mass.items()}
    counts = {name: round(line[f"share/{name}"] * STEPS * BATCH) for name in mass}
    bound = math.ceil(math.log2(len(mass))) / 2  # half a sample for each halving of the sources
    assert (line["step"], len(counts), sum(counts.values())) == (STEPS, 25, STEPS * BATCH)
    assert min(expected.values()) > bound  # so a source that is never drawn fails
    assert counts == pytest.approx(expected, abs=bound)
    assert math.isfinite(line["loss"])


def test_the_policy_answers_in_each_robots_own_commands(soup, soup_run):
    policy = octojax.load(soup_run)

    def predict(name, **options):
        dataset = open_dataset(soup / name)
        observation = {field.removeprefix("observation/"): dataset.read(field, 0) for field in dataset.fields}
        return policy.predict(observation, "move thing 0", robot=name, **options)

    def widths(name):
        return {field: chunk.shape[1] for field, chunk in predict(name).items()}

    assert widths("berkeley_fanuc_manipulation") == {"action": 6, "gripper": 1}
    assert widths("bc_z") == {"future/xyz_residual": 3, "future/axis_angle_residual": 3, "future/target_close": 1}
    assert not predict("kuka")["rotation_delta"][:, :2].any()

    def first_command(**options):
        commands = predict("fractal20220817_data", **options)["gripper_closedness_action"]
        assert np.isin(commands, [-1, 0, 1]).all()
        return commands[0, 0]

    opens = bool((told := first_command()) == -1)
    assert told != 0
    assert first_command(grippers_open={"gripper": opens}) == 0
    assert first_command(grippers_open={"gripper": not opens}) == told


def test_everything_mixes(miniatures):
    for name in MIXTURES["everything"]:
        miniatures[name]
    overrides = {"data.data_dir": str(miniatures.root), "data.validation_share": 0}
    batch = next(octojax.batches("octo-tiny", ["everything"], batch_size=256, overrides=overrides))
    assert len(set(batch.source.tolist())) == len(MIXTURES["everything"])
    sizes = np.array([sum(part.model_size for part in load_robot(n).action.values()) for n in MIXTURES["everything"]])
    np.testing.assert_array_equal(batch.action_mask[:, 0, 0].sum(-1), sizes[batch.source])
