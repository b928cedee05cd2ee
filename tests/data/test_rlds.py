import json
import os
import subprocess
import sys

import numpy as np
import pytest

from octojax import OctojaxError
from octojax.codecs import images
from octojax.data.formats import open_dataset, summarize
from octojax.data.rlds import example, write_rlds
from tests.support import counting_episode, snapshot, write_counter


def shard(folder):
    return next(folder.glob("*.tfrecord*"))


def test_what_is_written_reads_back(tmp_path):
    rng = np.random.default_rng(0)
    episodes = [
        {
            "action": rng.normal(size=(n, 2, 3)).astype(np.float32),
            "count": rng.integers(-(2**62), 2**62, n),
            "flag": rng.random(n) < 0.5,
            "observation/depth": rng.integers(2**16, size=(n, 4, 6, 1), dtype=np.uint16),
            "note": np.full(n, "pose la tasse là 杯"),
        }
        for n in (3, 0, 1)
    ]
    dataset = open_dataset(write_rlds(tmp_path / "données de test", "odd", episodes))
    whole = {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}
    assert dataset.starts.tolist() == [0, 3, 3, 4]
    for name in ("action", "count", "flag"):
        np.testing.assert_array_equal(dataset.array(name), whole[name], strict=True)
    ids, strings = dataset.text("note")
    assert [strings[i] for i in ids] == whole["note"].tolist()
    depths = [images.decode_depth(frame) for frame in dataset.frames("observation/depth", np.array([3, 1]))]
    np.testing.assert_array_equal(depths, whole["observation/depth"][[3, 1], ..., 0])


def test_bridge_counts(bridge):
    summary = summarize(open_dataset(bridge))
    assert (summary["episodes"], summary["steps"]) == (50, 500)
    assert summary["splits"]["val"] == {"episodes": 25, "steps": 250}


def test_opening_writes_nothing_and_a_second_time_reads_no_shard(gantry_copy, monkeypatch):
    before = snapshot(gantry_copy)
    first = open_dataset(gantry_copy)
    monkeypatch.delattr("octojax.data.rlds.tfrecord.read_records")
    assert open_dataset(gantry_copy).fingerprint == first.fingerprint
    assert snapshot(gantry_copy) == before


def test_loading_imports_neither_tensorflow_nor_a_device_runtime(gantry_copy):
    script = f"""
import sys, octojax
next(octojax.batches("octo-tiny", [{str(gantry_copy)!r}], batch_size=2))
assert "tensorflow" not in sys.modules
assert "jax" not in sys.modules or not sys.modules["jax"]._src.xla_bridge.backends_are_initialized()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("cut", [1, 7, 5000])
def test_truncated_shard(gantry_copy, cut):
    os.truncate(path := shard(gantry_copy), path.stat().st_size - cut)
    with pytest.raises(OctojaxError, match=f"{path.name}.*episode 23.*truncated"):
        open_dataset(gantry_copy)


def test_shard_cut_between_two_episodes(gantry_copy):
    path = shard(gantry_copy)
    os.truncate(path, int.from_bytes(path.read_bytes()[:8], "little") + 16)
    with pytest.raises(OctojaxError, match=r"truncated.*1 episodes.*lists 24"):
        open_dataset(gantry_copy)


@pytest.mark.parametrize("offset", [0, 9, 500, -1])
def test_flipped_byte(gantry_copy, offset):
    open_dataset(gantry_copy)
    data = bytearray(shard(gantry_copy).read_bytes())
    data[offset] ^= 4
    shard(gantry_copy).write_bytes(data)
    with pytest.raises(OctojaxError, match=f"{shard(gantry_copy).name}.*checksum"):
        open_dataset(gantry_copy)


def test_damage_that_leaves_the_size_and_date_is_caught_when_the_frame_is_read(gantry_copy):
    frame = open_dataset(gantry_copy).frames("observation/image", np.array([2]))[0]
    path = shard(gantry_copy)
    data, stat = bytearray(path.read_bytes()), path.stat()
    data[data.index(frame) + 700] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    with pytest.raises(OctojaxError, match=f"step 2 of episode 0.*{path.name}.*checksum"):
        open_dataset(gantry_copy).frames("observation/image", np.array([2]))


def test_missing_shard(gantry_copy):
    open_dataset(gantry_copy)
    (path := shard(gantry_copy)).unlink()
    with pytest.raises(OctojaxError, match=f"missing.*{path.name}"):
        open_dataset(gantry_copy)


def test_shard_names_stay_inside_the_folder(gantry_copy):
    info = json.loads((path := gantry_copy / "dataset_info.json").read_text())
    info["splits"][0]["filepathTemplate"] = "../{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
    path.write_text(json.dumps(info))
    with pytest.raises(OctojaxError, match="outside its own folder"):
        open_dataset(gantry_copy)


def test_what_is_not_a_dataset(tmp_path, gantry_copy):
    with pytest.raises(OctojaxError, match="no dataset at"):
        open_dataset(tmp_path / "absent")
    (tmp_path / "empty").mkdir()
    with pytest.raises(OctojaxError, match="not an RLDS dataset"):
        open_dataset(tmp_path / "empty")
    (gantry_copy / "features.json").write_text("{")
    with pytest.raises(OctojaxError, match=r"features\.json"):
        open_dataset(gantry_copy)


@pytest.mark.parametrize("data", [b"\x0a", b"\x0a\x05abc", b"\x08\x01", b"\x0a" + b"\xff" * 12])
def test_malformed_example(data):
    with pytest.raises(ValueError, match=r"cut short|past the end|not a tf"):
        example.features(data)


def test_the_writer_replaces_nothing_and_leaves_nothing_half_written(tmp_path):
    before = snapshot(write_counter(tmp_path / "a"))
    with pytest.raises(OctojaxError, match="already exists"):
        write_counter(tmp_path / "a")
    assert snapshot(tmp_path / "a") == before
    with pytest.raises(OctojaxError, match="Episode 1 differs"):
        write_rlds(tmp_path / "b", "b", [counting_episode(0, 2), counting_episode(1, 2) | {"action": np.zeros((2, 3))}])
    assert not list((tmp_path / "b").iterdir())
