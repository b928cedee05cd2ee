"""Runs the files outside the package at a tiny size."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import bridge as bridge_workload
from benchmarks import scale
from benchmarks.sides import Side, race
from octojax.robot import load_robot

ROOT = Path(__file__).parent.parent


def script(name, *arguments):
    return subprocess.check_output([sys.executable, ROOT / name, *map(str, arguments)], text=True)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    script("data/record_tabletop.py", out := tmp_path_factory.mktemp("data"), "--episodes", 9, "--robots", "picker")
    return out


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.py")), ids=lambda path: path.name)
def test_pretraining_with_each_config(recorded, config, tmp_path):
    printed = script("train/pretrain_tabletop.py", recorded, tmp_path, "--recipe", config, "--steps", 2, "--scenes", 2)
    assert printed.startswith("picker: ")
    assert json.loads((tmp_path / "metrics.jsonl").read_text())["step"] == 2


@pytest.mark.parametrize("path", sorted(ROOT.glob("data/robots/*.yaml")), ids=lambda path: path.name)
def test_example_specs(path):
    assert load_robot(path).name == path.stem


def test_the_loader_benchmark(bridge, tmp_path):
    bridge_workload.enlarge(bridge, tmp_path, shards=2)
    settings = {"data_dir": str(tmp_path), "batch_size": 2, "batches": 1, "augment": True}
    assert len(race({"ours": Side(sys.executable, "benchmarks.our_side", "loader", settings)}, rounds=3)["ours"]) == 3


def test_the_scale_benchmark():
    result = scale.million(None, sizes=(400,))
    assert 0 < result["400 warm"]["peak_gb"] < result["400 cold"]["peak_gb"] + 1
