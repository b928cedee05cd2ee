"""Whole fine-tuning runs, from a checkpoint of the gantry and the scara."""

import shutil

import numpy as np
import pytest

import octojax
from octojax import OctojaxError
from octojax.checkpoint.store import Checkpoint
from octojax.data.formats import open_dataset
from octojax.data.rlds import write_rlds
from octojax.recipes.finetune import finetuning
from octojax.sim import Tabletop
from octojax.training import loop
from octojax.training.metrics import read_metrics
from octojax.training.setup import Setup
from tests.formats.test_real_files import COUNTS
from tests.support import assert_same, cli, counting_episode, write_counter

DAYS = {"monday": (0, 1), "tuesday": (7, 8, 9)}
QUICK = {"steps": 6, "batch_size": 8, "log_every": 2, "validate_every": 2, "validation_frames": 8}


def test_a_new_robot_gets_a_policy_and_errors_in_its_units(run, recordings, tmp_path, capsys):
    policy = octojax.load(octojax.finetune(run, [recordings["picker"]], out=tmp_path, **QUICK))
    observation, info = Tabletop("picker").reset(seed=0)
    assert policy.predict(observation, info["instruction"]).shape == (4, 4)
    assert list(policy.robots) == ["tabletop_picker"]
    assert 10 < read_metrics(tmp_path)[-1]["validation/error/tabletop_picker/position"] < 400
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines() if " position " in line] == ["mm"]


def test_the_best_step_is_kept_through_retention_and_resuming(run, recordings, tmp_path, monkeypatch):
    errors, summarize = iter([3, 1, 2, 4, 5]), loop.summarize
    monkeypatch.setattr(loop, "summarize", lambda name, *rest: summarize(name, *rest) | {key: next(errors)})
    key, settings = "validation/error/tabletop_picker", QUICK | {"keep_checkpoints": 1, "save_every": 3}
    for steps in (6, 10):
        octojax.finetune(run, [recordings["picker"]], out=tmp_path, **settings | {"steps": steps})
        assert sorted(int(path.name) for path in tmp_path.glob("checkpoints/*")) == [4, steps]
        assert Checkpoint.find(tmp_path).path.name == "4"


def test_too_few_episodes_keep_the_last_step(run, tmp_path, capsys):
    data = write_counter(tmp_path / "data", lengths=[4] * 9)
    out = octojax.finetune(run, [data], out=tmp_path / "run", **QUICK)
    assert "too few episodes" in (said := capsys.readouterr().err)
    assert "36 training and 0 validation steps" in said
    assert "stands for its last step" in said
    assert Checkpoint.find(out).path.name == "6"


def test_lora_resumes_exactly_and_leaves_the_frozen_weights_alone(run, recordings, tmp_path):
    overrides = QUICK | {"finetune.mode": "lora", "optimizer.ema": 0.5, "save_every": 3, "keep_checkpoints": 9}
    whole = octojax.finetune(run, [recordings["picker"]], out=tmp_path / "whole", overrides=overrides)
    shutil.copytree(whole, broken := tmp_path / "broken", ignore=shutil.ignore_patterns("4", "6"))
    octojax.finetune(run, [recordings["picker"]], out=broken, overrides=overrides)
    last, again = (Checkpoint.find(folder / "checkpoints/6") for folder in (whole, broken))
    assert_same(last.arrays("weights"), again.arrays("weights"))

    base, kernel = Checkpoint.find(run).weights(), "transformer/blocks/0/up/kernel"
    assert_same(last.arrays("weights")[kernel], base[kernel])
    assert np.linalg.matrix_rank(last.weights()[kernel] - base[kernel], tol=1e-6) == 16
    exported = Checkpoint.find(octojax.export(last.path, tmp_path / "policy"))
    assert_same(exported.arrays("weights"), last.weights())
    assert not any("lora" in name for name in exported.arrays("weights"))
    assert not any("kernel" in name and "transformer" in name for name in last.arrays("training"))


def test_co_training_finds_the_pretraining_data_from_anywhere(run, recordings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = read_metrics(octojax.finetune(run, [recordings["picker"]], out="run", co_train=0.25, **QUICK))[-1]
    before = Checkpoint.find(run).description.provenance.shares
    wanted = {"tabletop_picker": 0.75} | {name: 0.25 * share for name, share in before.items()}
    assert {name: line[f"share/{name}"] for name in wanted} == pytest.approx(wanted, abs=1 / 48)


def test_two_days_of_one_robot_are_normalized_together(run, tmp_path):
    days = [write_rlds(tmp_path / day, day, [counting_episode(n, 5) for n in numbers]) for day, numbers in DAYS.items()]
    policy = octojax.load(octojax.finetune(run, days, out=tmp_path / "run", **QUICK | {"steps": 1}))
    assert policy.robots["monday"] == policy.robots["tuesday"]
    assert policy.robots["monday"].action.statistics.mean == pytest.approx([5, 2])
    observation = {"image": np.zeros((16, 16, 3), np.uint8), "state": np.zeros(2)}
    assert policy.predict(observation, "task 1").shape == (4, 2)


def test_another_checkpoint_cannot_continue_a_run(run, recordings, tmp_path):
    octojax.finetune(run, [recordings["picker"]], out=tmp_path, **QUICK)
    with pytest.raises(OctojaxError, match="the pretrained checkpoint: was"):
        octojax.finetune(run / "checkpoints/3", [recordings["picker"]], out=tmp_path, **QUICK)
    with pytest.raises(OctojaxError, match="holds a different run"):
        octojax.finetune(run, [recordings["picker"]], out=run, **QUICK)
    with pytest.raises(OctojaxError, match="is a checkpoint"):
        octojax.finetune(run, [recordings["picker"]], out=run / "checkpoints/3", **QUICK)


def test_a_dry_run_prints_the_table_and_writes_nothing(run, recordings, tmp_path):
    options = ["--mode", "lora", "--freeze", "head/mlp/blocks", "--co-train", f"{recordings['duo']}=0.1", "--dry-run"]
    result = cli("finetune", run, "--data", recordings["picker"], "--out", tmp_path / "run", *options)
    rows = {" ".join(line.split()[:-1]) for line in result.stdout.splitlines()}
    assert {"transformer loaded frozen", "transformer new: LoRA trained", "cameras/wrist dropped"} <= rows
    assert {"head loaded frozen", "head loaded trained", "head partly new: matched by slot trained"} <= rows
    assert "tabletop_duo: 10% of samples" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"finetune.freeze": "transformr"}, "matches no pretrained weight. Did you mean 'transformer'"),
        ({"finetune.freeze": "*", "data": "gantry"}, "nothing to train"),
        ({"finetune.mode": "lora", "finetune.lora.layers": "readout"}, "matches no linear layer"),
        ({"finetune.mode": "heads"}, "finetune.mode"),
        ({"finetune.cameras.primary": "top"}, "'top', which the pretrained model lacks"),
        ({"model.depth": 3}, "model.depth cannot change"),
        ({"data.cameras.side.size": (32, 32)}, "'side', which no source has"),
        ({"co_train": 1.5}, "between 0 and 1"),
        ({"co_train": "data"}, "between 0 and 1"),
    ],
)
def test_mistakes(run, recordings, tmp_path, changes, message):
    data, co_train = recordings[changes.pop("data", "picker")], changes.pop("co_train", ())
    with pytest.raises(OctojaxError, match=message):
        octojax.finetune(run, [data], out=tmp_path / "run", co_train=co_train, overrides=changes)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", [name for name in COUNTS if "partial" not in name] + ["rlds/bridge_dataset"])
def test_each_real_dataset_fine_tunes_with_no_spec(run, real_data, tmp_path, name):
    overrides = {"steps": 1, "batch_size": 2, "validation_frames": 2, "finetune.mode": "head", "data.state": False}
    octojax.finetune(run, [real_data / name], out=tmp_path, overrides=overrides)
    assert 0 < read_metrics(tmp_path)[0]["gradient_norm"] < np.inf


def test_the_imported_reference_fine_tunes_on_goal_images(real_data, tmp_path):
    base = octojax.import_checkpoint(real_data / "octo_reference/checkpoint", tmp_path / "octo")
    data, added = real_data / "lerobot/v30_robomind_franka", {"data.cameras.left.size": (32, 48), "data.state": True}
    overrides = added | {"finetune.cameras.left": "wrist", "optimizer.warmup_steps": 0, "optimizer.learning_rate": 3e-3}
    out = octojax.finetune(base, [data], out=tmp_path / "run", steps=40, batch_size=8, log_every=2, overrides=overrides)
    losses = [line["loss"] for line in read_metrics(out)]
    assert np.mean(losses[-5:]) < 0.8 * losses[0]

    dataset, policy = open_dataset(data), octojax.load(out)
    start, end = ({name: dataset.read(name, i) for name in dataset.fields if "observation" in name} for i in (0, 89))
    assert policy.predict(start, goal=end).shape == (4, 8)
    with pytest.raises(OctojaxError, match="not trained with instructions"):
        policy.predict(start, "close the bin")

    # Octo's head writes a gripper from 0 to 1, and goes on doing so.
    body = Setup(finetuning(base, [real_data / "rlds/bridge_dataset"]), tmp_path / "none").mixture.embodiments[0]
    assert (body.action.normalizer.offset[6], body.action.normalizer.scale[6]) == (0, 1)
