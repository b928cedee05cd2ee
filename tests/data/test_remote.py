"""Real clients against servers on loopback, with 30 ms of delay and injected 503s."""

import itertools
import json
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import fsspec
import numpy as np
import pytest

import octojax
from benchmarks.servers import BUCKET, Gate, client_environment, s3_server
from octojax import OctojaxError
from octojax.data.download import download, plan_downloads
from octojax.data.formats import open_dataset
from octojax.data.loader import Loader
from octojax.data.rlds import write_rlds
from octojax.data.storage import Folder
from tests.support import QUICK, assert_same, cli, mixture, snapshot, write_counter

SPANS = {"history": 2, "goal_share": 0.5, "open_spans": 16}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A data root with one dataset in several shards: two cameras, and a third that nothing reads."""
    rng, root = np.random.default_rng(0), tmp_path_factory.mktemp("root")

    def episode(length):
        views = {f"observation/{name}": rng.integers(256, size=(length, 48, 48, 3), dtype=np.uint8) for name in "abc"}
        return views | {"action": rng.normal(size=(length, 2)), "instruction": np.full(length, "go")}

    spec = {
        "name": "arm",
        "instruction": "instruction",
        "action": {"a": {"field": "action", "columns": [0, 1], "kind": "unknown"}},
    }
    spec["cameras"] = {"primary": {"field": "observation/a"}, "wrist": {"field": "observation/c"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("octojax.data.rlds.writer._SHARD_BYTES", 8 << 20)
        folder = write_rlds(root / "arm", "arm", map(episode, rng.integers(20, 60, 90)))
    (folder / "robot.yaml").write_text(json.dumps(spec))
    return root


@pytest.fixture(scope="module")
def server(root):
    with s3_server("moto") as server:
        server.upload(root, "data")
        yield server


@pytest.fixture
def gate(server, monkeypatch):
    with Gate(server.port, refusals=0.05).open() as gate:
        for name, value in client_environment(gate.port).items():
            monkeypatch.setenv(name, value)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        yield gate


def test_s3_gives_the_batches_of_the_disk_in_few_requests_over_four_hosts(root, gate, monkeypatch):
    remote, local = mixture([f"s3://{BUCKET}/data"], **SPANS), mixture([root], span=32, **SPANS)
    assert (remote.span, mixture([root]).span) == (32, 1)
    gate.requests = gate.sent = gate.refused = 0
    hosts = [Loader(remote, 8, seed=0, rows=range(2 * host, 2 * host + 2)) for host in range(4)]
    parts = list(zip(*(list(host.stream(0, 400)) for host in hosts), strict=True))

    whole, used = Loader(local, 8, seed=0), set()
    decode = octojax.codecs.images.decode
    monkeypatch.setattr("octojax.codecs.images.decode", lambda frame, **size: used.add(frame) or decode(frame, **size))
    for step, pieces in enumerate(parts):
        assert_same(octojax.data.loader._concatenate(pieces), whole[step])
    assert gate.refused > 0
    assert gate.requests <= 0.25 * 8 * 400
    assert gate.sent <= 2 * sum(map(len, used))


def test_a_run_keeps_its_span_when_its_data_moves(root, gate, tmp_path):
    settings = QUICK | {"optimizer.schedule": "constant", "data.state": False}
    octojax.train("octo-tiny", [f"s3://{BUCKET}/data/arm"], out=tmp_path / "moved", overrides=settings | {"steps": 3})
    octojax.train("octo-tiny", [root], out=tmp_path / "moved", overrides=settings)
    octojax.train("octo-tiny", [root], out=tmp_path / "local", overrides=settings | {"data.span": 32})
    moved, local = (
        json.loads((tmp_path / run / "metrics.jsonl").read_text().splitlines()[-1]) for run in ("moved", "local")
    )
    assert moved["validation/loss/arm"] == local["validation/loss/arm"]
    with pytest.raises(OctojaxError, match=r"data\.span: was 32, now 1"):
        octojax.train("octo-tiny", [root], out=tmp_path / "moved", overrides=settings | {"data.span": 1})


def same_frames(url, root):
    remote, local, steps = open_dataset(url), open_dataset(root), np.arange(0, 2000, 40)
    assert remote.fingerprint == local.fingerprint
    assert remote.frames("observation/b", steps) == local.frames("observation/b", steps)


def test_check_and_convert_read_from_s3(root, gate, tmp_path):
    remote, local = (json.loads(cli("data", "check", at, "--json").stdout) for at in (f"s3://{BUCKET}/data", root))
    assert [row["check"] for row in remote["passed"]] == [row["check"] for row in local["passed"]] != []
    cli("data", "convert", f"s3://{BUCKET}/data", tmp_path).check_returncode()
    assert open_dataset(tmp_path).fingerprint == open_dataset(root).fingerprint  # small JPEGs are copied as they are


def test_http_with_retries(root, gate):
    gate.refusals = 0.2
    same_frames(f"http://127.0.0.1:{gate.port}/{BUCKET}/data/arm/1.0.0", root)
    assert gate.refused > 5


class CloudStorage(SimpleHTTPRequestHandler):
    """The two calls of Cloud Storage's JSON API that reading needs."""

    def do_GET(self):
        url = urlsplit(self.path)
        name = unquote(url.path.partition("/o/")[2])
        if not (path := self.server.root / name).is_file():
            status, body = (404, b"{}") if name else (200, b'{"kind": "storage#objects"}')
        elif "alt=media" in url.query:
            start, _, end = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
            status, body = 200, path.read_bytes()[int(start) : int(end) + 1 if end else None]
        else:
            about = {"kind": "storage#object", "name": name, "bucket": BUCKET, "size": str(path.stat().st_size)}
            status, body = 200, json.dumps(about).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def serve():
    servers = []

    def start(handler, root):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), handler))
        server.root = root
        threading.Thread(target=server.serve_forever).start()
        return server.server_port

    yield start
    for server in servers:
        server.shutdown()


def test_cloud_storage(root, serve, monkeypatch):
    with Gate(serve(CloudStorage, root), refusals=0.05).open() as gate:
        options = {"token": "anon", "project": "none", "endpoint_url": f"http://127.0.0.1:{gate.port}"}
        for protocol in ("gs", "gcs"):
            monkeypatch.setitem(fsspec.config.conf, protocol, options)
        same_frames(f"gs://{BUCKET}/arm/1.0.0", root)


def test_a_server_that_ignores_ranges(root, serve):
    port = serve(lambda *request: SimpleHTTPRequestHandler(*request, directory=root), root)
    with pytest.raises(OctojaxError, match="range requests"):
        open_dataset(f"http://127.0.0.1:{port}/arm/1.0.0").frames("observation/a", np.array([3]))


def test_a_server_that_stays_down_is_not_taken_for_a_missing_dataset(gate, monkeypatch):
    gate.refusals = 1
    monkeypatch.setattr("tenacity.nap.time.sleep", lambda _: None)
    with pytest.raises(OctojaxError, match=r"Cannot read http.*503"):
        open_dataset(f"http://127.0.0.1:{gate.port}/{BUCKET}/data/arm/1.0.0")


def test_bad_urls(gate):
    with pytest.raises(OctojaxError, match="not an RLDS dataset"):
        open_dataset(f"s3://{BUCKET}/nothing")
    with pytest.raises(OctojaxError, match="password"):
        Folder("http://me:secret@127.0.0.1/data")
    with pytest.raises(OctojaxError, match="Cannot open s4://"):
        Folder("s4://bucket")


def contents(folder):
    return {path.relative_to(folder): data for path, data in snapshot(folder).items() if path.name != ".origin"}


def test_download_states_the_size_first_and_copies_exactly(root, gate, tmp_path):
    size = sum(path.stat().st_size for path in root.rglob("*.tfrecord-*"))
    stated = cli("data", "download", f"s3://{BUCKET}/data", tmp_path / "out", "--dry-run").stdout
    assert f"In all: {size / 1e6:.1f} MB" in stated
    assert not (tmp_path / "out").exists()
    assert cli("data", "download", f"s3://{BUCKET}/data", tmp_path / "out").returncode == 0
    assert contents(tmp_path / "out") == contents(root)


def test_download_resumes_and_mends(root, gate, tmp_path):
    url, folder = f"s3://{BUCKET}/data/arm", tmp_path / "arm/1.0.0"
    download(plan_downloads(url, tmp_path))
    halted, garbled, flipped = sorted(folder.glob("*.tfrecord-*"))[:3]
    sizes = [path.stat().st_size for path in (halted, garbled, flipped)]
    os.truncate(halted.rename(folder / f".{halted.name}.partial"), sizes[0] - 1000)
    assert plan_downloads(url, tmp_path)[0].remaining == 1000
    gate.sent = 0
    download(plan_downloads(url, tmp_path))
    assert gate.sent < 100_000

    garbled.rename(folder / f".{garbled.name}.partial").write_bytes(b"not a record")
    flipped.write_bytes(flipped.read_bytes()[:-9] + bytes(9))
    download(plan_downloads(url, tmp_path))
    assert contents(tmp_path) == contents(root)


def test_download_keeps_another_copy_and_refuses_a_damaged_source(gantry_copy, tmp_path):
    (target := tmp_path / "out/copy").mkdir(parents=True)
    (target / "features.json").write_text("{}")
    with pytest.raises(OctojaxError, match="holds another copy"):
        download(plan_downloads(str(gantry_copy), tmp_path / "out"))
    assert contents(target).keys() == {(target / "features.json").relative_to(target)}

    os.truncate(shard := next(gantry_copy.glob("*.tfrecord*")), shard.stat().st_size - 5)
    with pytest.raises(OctojaxError, match="damaged twice, at episode 23"):
        download(plan_downloads(str(gantry_copy), tmp_path / "other"))
    assert not list(itertools.chain(tmp_path.glob("other/*/dataset_info.json"), tmp_path.glob("other/*/*.tfrecord*")))


def test_download_never_passes_off_another_datasets_shards(tmp_path):
    first, second = write_counter(tmp_path / "a/lab", [3, 4]), write_counter(tmp_path / "b/lab", [8, 9])
    download(plan_downloads(str(first), tmp_path / "out"))
    for lost in ("dataset_info.json", ".origin"):
        (tmp_path / "out/lab/1.0.0" / lost).unlink()
        with pytest.raises(OctojaxError, match="another copy"):
            download(plan_downloads(str(second), tmp_path / "out"))
