import shutil
import signal

import jax
import numpy as np
import pytest
from filelock import FileLock

import octojax
from octojax import OctojaxError
from octojax.checkpoint.store import Checkpoint
from octojax.data.loader import Loader, validation_batches
from octojax.training.config import OptimizerConfig
from octojax.training.metrics import read_metrics
from octojax.training.optimizer import schedule
from tests.support import QUICK, mixture, raw_observation, snapshot


@pytest.fixture
def again(run, recordings, tmp_path):
    """Repeats the finished run's command, with changes, on a copy of its folder."""
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)

    def train(data=("gantry", "scara"), **changes):
        return octojax.train("octo-tiny", [recordings[name] for name in data], out=tmp_path, overrides=QUICK | changes)

    return train


def test_what_is_logged(run):
    lines = read_metrics(run)
    assert [line["step"] for line in lines] == [2, 4, 6]
    for name in ("tabletop_gantry", "tabletop_scara"):
        assert {f"{key}/{name}" for key in ("loss", "share", "validation/loss", "validation/error")} <= lines[-1].keys()
    assert lines[-1]["share/tabletop_gantry"] + lines[-1]["share/tabletop_scara"] == pytest.approx(1)
    assert 0 < lines[-1]["input_wait_share"] < 1
    assert b"samples_per_second" in next(run.glob("tensorboard/events*")).read_bytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "seed: was 0, now 1"),
        ({"model.depth": 1}, "model.depth: was 2, now 1"),
        ({"data": ["gantry"]}, "the sources: was"),
        ({"steps": 3}, "already at step 6"),
    ],
)
def test_a_different_run_is_refused_and_nothing_changes(again, tmp_path, changes, message):
    before = snapshot(tmp_path)
    with pytest.raises(OctojaxError, match=message):
        again(**changes)
    assert snapshot(tmp_path) == before


def test_a_finished_run_is_left_alone_and_can_be_lengthened(again, tmp_path):
    before = snapshot(tmp_path)
    assert snapshot(again()) == before
    assert [line["step"] for line in read_metrics(again(steps=8))] == [2, 4, 6, 8]


def test_utilization_is_logged_where_the_peak_is_known(again, run, monkeypatch):
    monkeypatch.setattr("octojax.training.loop.seconds_at_peak", lambda _: 1e-3)
    line = read_metrics(again(steps=8))[-1]
    assert line["flop_utilization"] == pytest.approx(1e-3 * line["samples_per_second"] / QUICK["batch_size"])
    assert "flop_utilization" not in read_metrics(run)[-1]


def test_steps_that_were_kept_for_good_outlive_the_setting(again, tmp_path, capsys):
    again(steps=8, keep_every=7, keep_checkpoints=1)
    again(steps=10, keep_checkpoints=1)
    assert sorted(int(path.name) for path in tmp_path.glob("checkpoints/*")) == [7, 10]
    assert "keep_every: was 7, now None" in capsys.readouterr().err


def test_sigterm_cuts_validation_short_and_saves(again, tmp_path, monkeypatch):
    def signalling(*arguments):
        signal.raise_signal(signal.SIGTERM)
        return validation_batches(*arguments)

    monkeypatch.setattr("octojax.training.loop.validation_batches", signalling)
    with pytest.raises(SystemExit, match="143"):
        again(steps=20, validate_every=8)
    assert Checkpoint.find(tmp_path).path.name == "8"
    assert not any("validation" in key for key in read_metrics(tmp_path)[-1])


def test_running_out_of_memory_is_explained_and_leaves_the_folder_free(recordings, tmp_path, monkeypatch):
    def too_large(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes.")

    monkeypatch.setattr("octojax.training.step.Trainer._update", too_large)
    for size in (8, 4):
        with pytest.raises(OctojaxError, match="ran out of memory"):
            octojax.train("octo-tiny", [recordings["scara"]], out=tmp_path, batch_size=size)


def test_files_that_another_program_wrote_are_kept(again, tmp_path):
    (tmp_path / "run.json").unlink()
    before = snapshot(tmp_path)
    with pytest.raises(OctojaxError, match="did not write"):
        again()
    assert snapshot(tmp_path) == before


def test_two_jobs_cannot_share_a_folder(again, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(OctojaxError, match="Another job"):
        again(steps=8)


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_checkpoint(again, tmp_path, monkeypatch):
    def poisoned(self, step, build=Loader.__getitem__):
        return (batch := build(self, step))._replace(actions=batch.actions * (np.nan if step == 10 else 1))

    monkeypatch.setattr(Loader, "__getitem__", poisoned)
    with pytest.raises(OctojaxError, match=r"not finite at step 11.*step 9 is kept"):
        again(steps=20)
    assert (checkpoint := Checkpoint.find(tmp_path)).path.name == "9"
    assert all(np.isfinite(x).all() for x in checkpoint.arrays("weights").values())


def test_the_policy_gets_the_moving_average(recordings, tmp_path):
    changes = {"steps": 3, "save_every": 1, "optimizer.ema": 0.1, "optimizer.warmup_steps": 0}
    octojax.train("octo-tiny", [recordings["scara"]], out=tmp_path, overrides=QUICK | changes)
    first, second = (Checkpoint.find(tmp_path / "checkpoints" / step) for step in "23")
    wanted = 0.1 * first.arrays("weights")["readout"] + 0.9 * second.arrays("training")["weights/readout"]
    np.testing.assert_allclose(second.arrays("weights")["readout"], wanted, atol=1e-7)


@pytest.mark.parametrize(("kind", "halfway"), [("rsqrt", 0.5), ("cosine", 0.5), ("linear", 0.5), ("constant", 1)])
def test_schedules(kind, halfway):
    rate = schedule(OptimizerConfig(learning_rate=1, schedule=kind, warmup_steps=9, timescale=100), steps=609)
    assert [float(rate(count)) for count in (0, 9, 309)] == pytest.approx([0.1, 1, halfway], abs=1e-6)


def bridge_errors(policy, bridge):
    """The policy's and the mean action's absolute errors `[7]`, in Bridge's units, on the training episodes."""
    source = mixture([bridge], validation_share=0.05).sources[0]
    steps = source.train.places(np.arange(len(source.train))).step
    instructions = [source.instructions[i] for i in source.instruction_ids(steps)]
    stored, states = source.steps["stored"][steps], source.dataset.array("observation/state")
    moved = (states[stored + 1] - states[stored])[:, :6]
    told = np.array([bool(text) for text in instructions])
    observations = [raw_observation(source, step) for step in steps[told]]
    predicted = policy.predict_batch(observations, [text for text in instructions if text])[:, 0, :6]
    return np.abs(predicted - moved[told]).mean(0), np.abs(moved.mean(0) - moved[told]).mean(0)


def test_octo_tiny_fits_bridge_in_its_own_units(bridge, tmp_path):
    error, baseline = bridge_errors(
        octojax.load(octojax.train("octo-tiny", [bridge], out=tmp_path, steps=800, batch_size=32)), bridge
    )
    assert (error < baseline / 3).all()


@pytest.mark.hub
def test_octo_small_trains_on_bridge(bridge, tmp_path):
    policy = octojax.load(
        octojax.train("octo-small", [bridge], out=tmp_path, steps=2, batch_size=2, validation_frames=2)
    )
    chunk = policy.predict({"image_0": np.full((480, 640, 3), 90, np.uint8)}, "put the carrot on the plate")
    assert chunk.shape == (4, 7)
    assert np.abs(chunk[:, :3]).max() < 0.1  # metres
    assert ((chunk[:, 6] >= 0) & (chunk[:, 6] <= 1)).all()
