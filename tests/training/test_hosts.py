"""Jobs of real processes on loopback, with four devices in all."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import octojax
from octojax.checkpoint.store import Checkpoint
from octojax.data.rlds import writer
from octojax.sim.record import record
from octojax.training.metrics import read_metrics
from tests.support import command, job

SETTINGS = {"steps": 12, "batch_size": 8, "log_every": 1, "save_every": 99, "validation_frames": 10}
SETTINGS |= {"model.width": 16, "model.depth": 3, "model.mlp_width": 32, "model.head.kind": "flow"}
SETTINGS |= {"model.head.width": 16, "model.head.blocks": 0, "optimizer.ema": 0.9, "optimizer.warmup_steps": 0}
SETTINGS |= {"data.cameras.primary.size": [16, 16], "data.cameras.primary.augment.crop_area": [0.8, 1]}
MESHES = {"data": {}, "fsdp": {"mesh.fsdp": 4, "remat": "layers"}, "tensor": {"mesh.tensor": 4}}
PROCESSES = pytest.param(1, marks=pytest.mark.slow), 2, pytest.param(4, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "_SHARD_BYTES", 50_000)
        return record(tmp_path_factory.mktemp("data"), "scara", episodes=24)


def train(processes, data, runs, caches=None):
    """`runs` maps each run folder to its changes. Gives each process's exit status and messages."""
    runs = [
        {"out": str(out), "data": [str(data)], "signal_at": more.pop("signal_at", None), "overrides": SETTINGS | more}
        for out, more in ((out, dict(more)) for out, more in runs.items())
    ]
    line = [sys.executable, Path(__file__).with_name("host.py"), json.dumps(runs)]
    own = [{"OCTOJAX_CACHE": str(caches / str(rank))} if caches else {} for rank in range(processes)]
    return job([line] * processes, 4 // processes, own)


def notes(out, rank=0):
    return json.loads(Path(f"{out}-{rank}.json").read_text())


def figures(out):
    names = "step", "loss", "gradient_norm"
    lines = read_metrics(out)
    return [line[name] for line in lines for name in names] + [x for k, x in lines[-1].items() if "validation" in k]


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    return octojax.train("octo-tiny", [data], out=tmp_path_factory.mktemp("unbroken"), overrides=SETTINGS)


@pytest.fixture(scope="module", params=PROCESSES)
def runs(request, data, tmp_path_factory):
    """A run on each mesh, by hosts that each have a cache of their own."""
    folder = tmp_path_factory.mktemp("hosts")
    results = train(request.param, data, {folder / name: mesh for name, mesh in MESHES.items()}, folder / "caches")
    assert [result.returncode for result in results] == [0] * request.param, results
    return folder, results


@pytest.mark.parametrize("mesh", MESHES)
def test_every_mesh_logs_the_figures_of_one_device(runs, unbroken, mesh):
    np.testing.assert_allclose(figures(runs[0] / mesh), figures(unbroken), rtol=2e-4)


@pytest.mark.parametrize(
    ("mesh", "up", "down", "stem"),
    [("data", [16, 32], [32, 16], 32), ("fsdp", [4, 32], [32, 4], 8), ("tensor", [16, 8], [8, 16], 32)],
)
def test_weights_and_optimizer_state_are_created_divided(runs, mesh, up, down, stem):
    shards = notes(runs[0] / mesh)["shards"]
    for tree in ("weights", "average", "optimizer/1/0/mu", "optimizer/1/0/nu"):
        assert [shards[f"{tree}/transformer/blocks/1/{layer}/kernel"] for layer in ("up", "down")] == [up, down]
        assert shards[f"{tree}/cameras/primary/stem/stages/0/kernel"] == [4, 4, 3, stem]


def test_hosts_divide_the_rows_and_the_indexing_and_one_speaks(runs, data):
    folder, results = runs
    ranks = range(len(results))
    assert [notes(folder / "fsdp", rank)["rows"] for rank in ranks] == [8 // len(ranks)] * len(ranks)
    indexed = [notes(folder / "tensor", rank)["indexed"] for rank in ranks]
    assert all(indexed)
    assert sorted(name for names in indexed for name in names) == sorted(path.name for path in data.glob("*.tfrecord*"))
    assert ["step 12" in result.stderr for result in results] == [rank == 0 for rank in ranks]
    assert len(list(folder.glob("fsdp/tensorboard/*"))) == 1


@pytest.fixture(scope="module")
def stopped(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("stopped") / "run"
    results = train(2, data, {out: MESHES["fsdp"] | {"signal_at": 3, "log_every": 1, "data.processes": 1}})
    assert [result.returncode for result in results] == [143, 143], results
    return out, results


@pytest.mark.parametrize(
    ("processes", "mesh", "up"), [(1, "tensor", [16, 8]), pytest.param(4, "fsdp", [4, 32], marks=pytest.mark.slow)]
)
def test_a_job_stopped_on_one_host_resumes_on_other_hosts(stopped, unbroken, data, tmp_path, processes, mesh, up):
    assert "Stopped by SIGTERM, and saved step 4." in stopped[1][0].stderr
    out = shutil.copytree(stopped[0], tmp_path / "run")
    assert "Resuming from step 4" in train(processes, data, {out: MESHES[mesh]})[0].stderr
    np.testing.assert_allclose(figures(out), figures(unbroken), rtol=2e-4)
    assert notes(out)["shards"]["optimizer/1/0/nu/transformer/blocks/1/up/kernel"] == up
    ours, theirs = (Checkpoint.find(run).weights()["transformer/blocks/0/up/kernel"] for run in (out, unbroken))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_hosts_that_were_told_different_things_all_say_so(data, tmp_path):
    line = command("train", "octo-tiny", "--data", data, "--out", tmp_path / "run", "--save-every")
    for result in job([[*line, "5"], [*line, "6"]], devices=1):
        assert result.returncode == 1
        assert "Host 1 was given another run than host 0:\n  save_every: was 5, now 6" in result.stderr
        assert "Traceback" not in result.stderr
    assert not (tmp_path / "run").exists()


def test_hosts_that_each_have_a_copy_of_the_folder_are_refused(unbroken, data, tmp_path):
    copies = [shutil.copytree(unbroken, tmp_path / str(rank)) for rank in range(2)]
    script = "from octojax import cli; from octojax.training import folder; folder._SHARED_SECONDS = 0; cli.main()"
    settings = [f"--set={key}={json.dumps(value)}" for key, value in SETTINGS.items()]
    line = [sys.executable, "-c", script, "train", "octo-tiny", "--data", data, *settings]
    for result in job([[*line, "--out", copy] for copy in copies], devices=1):
        assert (result.returncode, "Host 1 does not share" in result.stderr) == (1, True)
