"""Each architecture on the shared parts around training: the mesh, fine-tuning, export, evaluation and the server."""

import numpy as np
import pytest

import octojax
from benchmarks.planning import on_cpu_devices
from octojax.checkpoint.store import Checkpoint
from octojax.recipes import resolve
from octojax.serve.service import Service, Session
from octojax.sim import Tabletop
from tests.recipes.sizes import TINY, plans

pytestmark = pytest.mark.slow
OTHERS = [name for name in TINY if name != "octo-tiny"]  # tests/training and tests/sharding have it in more detail
QUICK = {"steps": 2, "batch_size": 4, "data.validation_share": 0}


@pytest.mark.parametrize("name", OTHERS)
def test_sharded_equals_unsharded(name):
    assert on_cpu_devices("-m", "tests.recipes.sharded", name)[name] < 1e-4


@pytest.mark.parametrize("name", OTHERS)
def test_lora_carries_it_to_another_robot_which_is_exported_evaluated_and_served(name, recordings, chores, tmp_path):
    recordings = chores if plans(name) else recordings
    first = octojax.train(name, recordings["gantry"], out=tmp_path / "first", overrides=QUICK)
    tuned = octojax.finetune(
        first, recordings["duo"], out=tmp_path / "tuned", overrides=QUICK | {"finetune.mode": "lora"}
    )
    old, new = (Checkpoint.find(run).arrays("weights") for run in (first, tuned))
    adapted = [key.removesuffix("lora_up") for key, x in new.items() if key.endswith("lora_up") and x.any()]
    assert adapted
    for layer in adapted:
        np.testing.assert_array_equal(new[layer + "kernel"], old[layer + "kernel"])

    assert Checkpoint.find(tuned).description.provenance.ema == resolve(name).optimizer.ema
    policy = octojax.load(octojax.export(tuned, tmp_path / "exported"))
    if not policy.description.model.acts:
        observation = Tabletop("duo").reset(seed=0)[0]
        assert policy.subtask(observation, "clear the table") == octojax.load(tuned).subtask(
            observation, "clear the table"
        )
        return
    results = octojax.roll_out(policy, "tabletop", 1, max_steps=3)
    assert results.execution["kind"] == resolve(name).execution.kind
    assert results.trials[0].steps == 3

    observation, info = Tabletop("duo").reset(seed=0)
    prompt = info["instruction"] if resolve(name).data.instructions else None
    executed = resolve(name).execution.execution_horizon
    reply = Session(Service(policy, prompt=prompt)).answer(observation | {"step": 0})
    np.testing.assert_allclose(reply["actions"], policy.predict(observation, prompt, seed=0)[:executed], atol=1e-6)
