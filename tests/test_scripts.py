"""Runs the files outside the package at a tiny size."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import octojax
from benchmarks import bridge as bridge_workload
from benchmarks import gpu, scale
from benchmarks.sides import Side, race, relay
from octojax.ablate.plan import Plan
from octojax.ablate.study import read
from octojax.recipes import resolve
from octojax.robot import load_robot
from octojax.training.metrics import read_metrics

ROOT = Path(__file__).parent.parent
TINY = ROOT / "configs/tiny_flow.py"


def script(name, *arguments):
    return subprocess.check_output([sys.executable, ROOT / name, *map(str, arguments)], text=True)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    script("data/record_tabletop.py", out := tmp_path_factory.mktemp("data"), "--episodes", 9, "--robots", "picker")
    return out


def test_pretraining(recorded, tmp_path):
    printed = script("train/pretrain_tabletop.py", recorded, tmp_path, "--recipe", TINY, "--steps", 2, "--scenes", 2)
    assert printed.startswith("picker: ")
    assert json.loads((tmp_path / "metrics.jsonl").read_text())["step"] == 2


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/octo_*.py")), ids=lambda path: path.name)
def test_each_large_config_trains_once_shrunk(recorded, small_t5, config, tmp_path):
    shrunk = {"model.width": 24, "model.heads": 2, "model.depth": 1, "model.mlp_width": 16}
    shrunk |= {"model.stem.features": [32], "model.stem.width": 8, "model.head.width": 8, "model.head.blocks": 0}
    shrunk |= {"data.cameras.primary.size": [8, 8], "data.cameras.wrist.size": [8, 8], "data.validation_share": 0}
    shrunk |= {"data.language.encoder": small_t5, "steps": 2, "batch_size": 2}
    assert read_metrics(octojax.train(config, [recorded / "picker"], out=tmp_path, overrides=shrunk))[-1]["step"] == 2


@pytest.mark.parametrize(("size", "width"), [("small", 384), ("base", 768)])
def test_the_published_runs(size, width):
    config = resolve(ROOT / f"configs/octo_{size}.py")
    optimizer, data = config.optimizer, config.data
    assert (config.model.width, config.steps, config.batch_size, config.seed) == (width, 300_000, 512, 42)
    assert (optimizer.learning_rate, optimizer.warmup_steps, optimizer.timescale) == (3e-4, 2000, 10_000)
    assert (optimizer.schedule, optimizer.weight_decay, optimizer.clip_norm) == ("rsqrt", 0.1, 1)
    assert ([source.path for source in data.sources], data.history, data.horizon) == (["magic-soup"], 2, 4)


@pytest.mark.slow
def test_the_fine_tuning_study(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=0")
    sizes = ["--pretraining-episodes", 9, "--pretraining-steps", 1, "--demonstrations", 3, "--steps", 1]
    assert "gain: " in script("train/finetune_tabletop.py", tmp_path, *sizes, "--seeds", 1, "--scenes", 2)
    rates = json.loads((tmp_path / "success.json").read_text())
    assert {name: len(found) for name, found in rates.items()} == {"fine-tuned": 1, "from scratch": 1}


@pytest.mark.slow
def test_the_comparison_of_executors(tmp_path):
    printed = script(
        "train/compare_executors.py", tmp_path, "--demonstrations", 3, "--steps", 1, "--scenes", 2, "--delays", 2
    )
    rows = [line.split(" | ") for line in printed.splitlines()[2:]]
    assert [row[1] for row in rows] == ["receding", "receding", "async", "ensemble", "rtc"]
    assert len({row[4] for row in rows}) == 5


@pytest.mark.slow
def test_the_paraphrase_experiment(small_t5, tmp_path):
    sizes = "--demonstrations", 3, "--steps", 1, "--scenes", 1
    rows = script("train/paraphrases.py", tmp_path, "--encoder", small_t5, *sizes).splitlines()[2:]
    assert [row.count("0/1 (") for row in rows] == [2] * 7 + [0]
    assert rows[-1].count("0/6 (") == 2
    assert (tmp_path / "paraphrases.png").stat().st_size


@pytest.mark.slow
def test_meta_world_from_recording_to_rollouts(renderer, tmp_path):
    script("data/record_metaworld.py", tmp_path / "data", "--episodes", 2, "--tasks", "reach")
    sizes = "--steps", 1, "--episodes", 2, "--max-steps", 5
    assert "reach (seen)" in script("train/pretrain_metaworld.py", tmp_path / "data", tmp_path / "run", *sizes)
    assert len(list(tmp_path.glob("run/rollouts/videos/reach-?-failure.mp4"))) == 2


@pytest.mark.slow
def test_the_push_t_comparison(real_data, tmp_path):
    sizes = "--steps", 1, "--episodes", 2, "--max-steps", 9
    assert "inconclusive" in script("train/pusht_heads.py", real_data / "zarr/pusht.zarr", tmp_path, "corner", *sizes)


@pytest.mark.slow
def test_recording_cartpole(tmp_path):
    folder = script("data/record_cartpole.py", tmp_path, "--episodes", 2).strip()
    assert len(list(Path(folder).glob("*.tfrecord*"))) == 2


@pytest.mark.slow
def test_the_price_of_a_chunk(tmp_path):
    script("train/chunk_price.py", tmp_path, "--demonstrations", 4, "--steps", 200, "--episodes", 3, "--seeds", 1)
    returns = {name: found["0"][0] for name, found in json.loads((tmp_path / "returns.json").read_text()).items()}
    assert returns["expert"] == 500
    assert returns["1"] > returns["8"]
    assert (tmp_path / "chunk_price.png").exists()


@pytest.mark.slow
def test_two_ways_round_an_obstacle(tmp_path):
    sizes = "--starts", 2, "--steps", 1, "--episodes", 2, "--seeds", 1
    rows = script("train/obstacle.py", tmp_path, *sizes, "--heads", "cvae").splitlines()[2:]
    assert [row.split(" | ")[0] for row in rows] == ["| cvae", "| cvae, sampled"]
    assert (tmp_path / "obstacle.png").exists()


@pytest.mark.slow
def test_the_generalist(tmp_path):
    assert "captions.parquet" in script("data/write_captions.py", tmp_path / "data", "--scenes", 4)
    sizes = "--demonstrations", 3, "--games", 1, "--steps", 1, "--scenes", 2, "--episodes", 1
    assert "standard suite: 0/2" in script("train/generalist.py", tmp_path, *sizes)
    assert 0 < json.loads((tmp_path / "scores.json").read_text())["cartpole"]["mean_return"] < 475


@pytest.mark.slow
def test_a_planner_with_its_controller(tmp_path):
    sizes = "--demonstrations", 3, "--questions", 8, "--steps", 1, "--scenes", 1
    lines = script("train/plan_and_act.py", tmp_path, *sizes).splitlines()
    assert [line.partition(": ")[2][:3] for line in lines[:2]] == ["0/2", "0/2"]
    assert lines[2].startswith("Questions: ")


@pytest.mark.slow
def test_co_fine_tuning(tmp_path):
    sizes = "--demonstrations", 3, "--questions", 40, "--pretraining-steps", 1, "--steps", 1, "--scenes", 2
    rows = [line for line in script("train/co_finetune.py", tmp_path, *sizes).splitlines() if line.startswith("| Then")]
    assert [row.count("/2 (") for row in rows] == [3, 3]
    assert read_metrics(tmp_path / "share-0.00")[-1]["share/questions"] == 0
    assert read_metrics(tmp_path / "share-0.33")[-1]["share/questions"] == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.slow
def test_the_arms_of_the_study_of_pi05(tmp_path):
    script("data/record_chores.py", tmp_path, "--episodes", 6, "--questions", 8)
    study = read(ROOT / "configs/studies/hierarchy.py", {"base.data.data_dir": str(tmp_path), "seeds": [0]})
    assert len(Plan(study, tmp_path).runs) == 4


@pytest.mark.parametrize("path", sorted(ROOT.glob("data/robots/*.yaml")), ids=lambda path: path.name)
def test_example_specs(path):
    assert load_robot(path).name == path.stem


def test_the_loader_benchmark(bridge, tmp_path):
    bridge_workload.enlarge(bridge, tmp_path, shards=2)
    settings = {"data_dir": str(tmp_path), "batch_size": 2, "batches": 1, "augment": True}
    assert len(race({"ours": Side(sys.executable, "benchmarks.our_side", "loader", settings)}, rounds=3)["ours"]) == 3


@pytest.mark.slow
def test_the_gpu_benchmark_runs_on_a_cpu_and_claims_nothing(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    rows = gpu.gpu(None)
    assert rows.pop("device")["platform"] == "cpu"
    assert rows.keys() > {
        "attention's errors",
        "errors in bfloat16",
        "learning",
        "a step, plain",
        "from files",
        "predict",
    }
    assert all(row == {"measured": False} for row in rows.values())


def test_a_relay_goes_on_without_a_side_that_fails_or_hangs(tmp_path):
    (tmp_path / "runners.py").write_text(
        "import time\nfrom benchmarks.sides import serve\n"
        "def fails(_): raise ValueError\n"
        "def hangs(_): time.sleep(600)\n"
        "def works(_): return lambda: {'answer': 42}\n"
        "serve(fails, hangs, works)"
    )
    path = {"PYTHONPATH": str(tmp_path)}
    sides = {name: Side(sys.executable, "runners", name, {"rounds": 2}, path) for name in ("fails", "hangs", "works")}
    found = relay(sides, patience=3)
    assert {name: [each["answer"] for each in rounds] for name, rounds in found.items()} == {"works": [42, 42]}


def test_the_scale_benchmark():
    result = scale.million(None, sizes=(400,))
    assert 0 < result["400 warm"]["peak_gb"] < result["400 cold"]["peak_gb"] + 1
