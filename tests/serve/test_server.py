import asyncio
import contextlib
import re
import socket
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import msgpack
import numpy as np
import pytest
from openpi_client.msgpack_numpy import packb
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from typer.testing import CliRunner
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import octojax
from octojax import OctojaxError
from octojax.cli.main import app
from octojax.robot.client import Client
from octojax.serve import access
from octojax.serve.server import Server
from octojax.serve.service import Service, Session
from octojax.sim import Tabletop

ROOT = Path(__file__).parents[2]
ROBOT, PROMPT, KEY = "tabletop_gantry", "reach the lime", "a-key-of-twenty-signs"
SEEN = [Tabletop("gantry").reset(seed=seed)[0] for seed in range(3)]
GOOD = SEEN[0] | {"prompt": PROMPT}
ARRAY = {b"__ndarray__": True, b"data": bytes(48), b"dtype": "|u1", b"shape": [4, 4, 3]}

# openpi's client opens its connection outside a `with`.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:openpi_client")


@pytest.fixture(scope="module")
def service(run):
    """Its policy sees two frames."""
    return Service(octojax.load(run), ROBOT)


@contextlib.contextmanager
def serving(service, key=None, connections=64):
    with access.reserve("127.0.0.1", 0, key) as bound, ThreadPoolExecutor(1) as thread:
        url, stop = access.listen(bound), threading.Event()

        async def serve():
            async with Server(service, key, 1 << 20, connections).running(bound):
                await asyncio.to_thread(stop.wait)

        served = thread.submit(asyncio.run, serve())
        try:
            yield url
        finally:
            stop.set()
            served.result()


@pytest.fixture(scope="module")
def url(service):
    with serving(service) as url:
        yield url


def direct(service, history, prompt=PROMPT):
    return service.policy.predict(history, prompt, robot=ROBOT, seed=0)


def status(url, **options):
    try:
        with connect(url, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def health(url):
    with contextlib.closing(HTTPConnection(url.removeprefix("ws://"), timeout=30)) as http:
        http.request("GET", "/healthz")
        return http.getresponse().status


def test_the_script_drives_an_episode_through_the_command(run):
    printed = subprocess.check_output([sys.executable, ROOT / "train/serve_tabletop.py", run], text=True)
    assert "in this process: 0\nthe server stopped with status 0" in printed


def test_the_documented_client_needs_no_jax(url):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)[1]
    code = code.replace("ws://127.0.0.1:8000", url) + "import sys; assert not {'jax', 'octojax'} & set(sys.modules)"
    metadata, actions = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert "'rate_hz': 10.0, 'history': 2, 'horizon': 4, 'inputs': ['image', 'wrist_image', 'state']" in metadata
    assert len(actions.strip("[]").split()) == 4


def test_each_connection_has_its_own_history_and_seeds(service, url, monkeypatch):
    predict = service.policy.predict
    monkeypatch.setattr(service.policy, "predict", lambda *a, **k: predict(*a, **k) + k["seed"])

    def drive(number):
        client = WebsocketClientPolicy(url)
        return [client.infer(SEEN[(number + n) % 3] | {"prompt": PROMPT})["actions"] for n in range(3)]

    with ThreadPoolExecutor(16) as pool:
        for number, actions in enumerate(list(pool.map(drive, range(16)))):
            wanted = [direct(service, [SEEN[(number + i) % 3] for i in range(n + 1)])[:1] + n for n in range(3)]
            np.testing.assert_array_equal(actions, wanted)
    assert (WebsocketClientPolicy(url).infer(GOOD | {"seed": 7})["actions"] == direct(service, SEEN[0])[0] + 7).all()


@pytest.mark.parametrize(
    ("first", "second", "idle", "seen", "steps"),
    [
        ({}, {}, 4, [0, 1], 1),
        ({}, {}, 6, [1], 1),
        ({}, {"reset": True}, 0, [1], 1),
        ({"prompt": "reach the cube"}, {}, 0, [1], 1),
        ({"step": 3}, {"step": 4}, 60, [0, 1], 4),
        ({"step": 3}, {"step": 7}, 0, [1], 4),
        ({"step": 3}, {"step": 0}, 0, [1], 4),
        ({"step": 3}, {}, 0, [1], 1),
        ({}, {"history": [SEEN[0], SEEN[2]]}, 0, [2, 1], 4),
        ({}, {"history": []}, 0, [1], 4),
        ({"history": []}, {}, 0, [1], 1),
    ],
)
def test_the_policy_sees_consecutive_frames_alone(service, first, second, idle, seen, steps):
    (session := Session(service)).answer(GOOD | first)
    reply = session.answer(GOOD | SEEN[1] | second, idle)
    np.testing.assert_array_equal(reply["actions"], direct(service, [SEEN[i] for i in seen])[:steps])
    assert reply["frames"] == len(seen)


def test_choices_at_the_start(service):
    client = Client.parse({"inputs": {"observation/state": "arm/pose"}}, "test")
    session = Session(Service(service.policy, ROBOT, client, prompt=PROMPT, keep_history=False))
    for one in SEEN:
        request = {"observation": one | {"state": None}, "arm": {"pose": one["state"].tolist()}}
        np.testing.assert_array_equal(session.answer(request)["actions"], direct(service, one))
    with pytest.raises(OctojaxError, match="Pass --robot, one of"):
        Service(service.policy)
    with pytest.raises(OctojaxError, match="Shorten it"):
        Service(service.policy, ROBOT, prompt="lime " * 99)


BAD = [
    ({"image": SEEN[0]["image"] / 255}, "must be uint8"),
    ({"image": SEEN[0]["image"].transpose(2, 0, 1)}, "must be uint8"),
    ({"state": np.zeros(5)}, "must be 4 numbers"),
    ({"state": np.full(4, np.nan)}, "NaN"),
    ({"state": [b"a", 1]}, "flat list of numbers"),
    ({"image": ARRAY | {b"dtype": "|O"}}, "booleans, integers or floats"),
    ({"image": ARRAY | {b"dtype": "|V1"}}, "booleans, integers or floats"),
    ({"image": ARRAY | {b"shape": [4, -1, 3]}}, "list of up to 8 sizes"),
    ({"image": ARRAY | {b"shape": [4, 2, 3]}}, "must come with 24 bytes"),
    ({"image": msgpack.ExtType(1, b"")}, "extension"),
    ({"prompt": 3}, "must be text"),
    ({"prompt": None}, "Say what to do"),
    ({"prompt": "a" * 5000}, "past a limit"),
    ({"spare": [[[]] * 999] * 20}, "past a limit"),
    ({"seed": 2**40}, "from 0 to"),
    ({"step": "1"}, "whole number"),
    ({"history": [1]}, "must be a map"),
    ({"goal": SEEN[1]}, "not trained with goal images"),
    ({"grippers_open": {"gripper": 1}}, "true or false"),
    ({"grippers_open": {"gripper": True}}, "no gripper 'gripper' in delta mode"),
    (packb({"image": SEEN[0]["image"]}), "has no 'wrist_image', only: 'image'"),
    (packb([GOOD]), "must be a map"),
    (packb(GOOD)[:-9], "not one msgpack value"),
    (b"\x91" * 9999, "not one msgpack value"),
    ("{}", "not text"),
]


@pytest.mark.parametrize(("fault", "reason"), BAD, ids=range(len(BAD)))
def test_a_bad_request_costs_only_its_own_connection(url, fault, reason):
    (other := WebsocketClientPolicy(url)).infer(GOOD)
    with connect(url) as link:
        link.recv()
        link.send(packb(GOOD | fault) if isinstance(fault, dict) else fault)
        assert reason in link.recv()
        with pytest.raises(ConnectionClosed, match="1008"):
            link.recv()
    assert other.infer(GOOD)["frames"] == 2


def test_the_size_limit(url):
    with pytest.raises(ConnectionClosed, match="1009"):
        WebsocketClientPolicy(url).infer(GOOD | {"spare": bytes(1 << 20)})


def test_a_crash_is_logged_and_not_sent(service, monkeypatch, capsys):
    monkeypatch.setattr(service.policy, "predict", lambda *_, **__: [][0])
    with serving(service) as url, pytest.raises(RuntimeError, match=r"server:\nThe server failed [^/]*$"):
        WebsocketClientPolicy(url).infer(GOOD)
    assert "IndexError" in capsys.readouterr().err


def test_clients_text_neither_acts_on_the_terminal_nor_piles_up(service, capsys):
    with serving(service) as url, warnings.catch_warnings(action="default", category=UserWarning):
        with pytest.raises(RuntimeError, match=r"\\x1b"):
            WebsocketClientPolicy(url).infer(GOOD | {"grippers_open": {"\x1b[2J\n": True}})
        client = WebsocketClientPolicy(url)
        for number in range(30):
            assert f"word{number}" in client.infer(GOOD | {"prompt": f"word{number}"})["warnings"][0]
    logged = capsys.readouterr().err
    assert ("\x1b" in logged, len(logged.splitlines())) == (False, 21)
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("octojax")]
    assert "word29" not in str([vars(module).get("__warningregistry__") for module in modules])


def test_a_slow_prediction_holds_up_no_ping_and_a_dropped_client_frees_its_place(service, monkeypatch):
    started, finish, predict = threading.Event(), threading.Event(), service.policy.predict
    monkeypatch.setattr(
        service.policy, "predict", lambda *a, **k: (started.set(), finish.wait(60), predict(*a, **k))[2]
    )
    with serving(service, connections=2) as url, connect(url) as waiting:
        with connect(url) as dropped:
            dropped.send(packb(GOOD))
            assert started.wait(60)
            dropped.socket.shutdown(socket.SHUT_RDWR)
        assert (waiting.ping().wait(30), health(url), status(url)) == (True, 200, 503)
        finish.set()
        assert any(status(url) == 101 or time.sleep(0.1) for _ in range(300))


def test_a_web_page_is_refused(url):
    assert (status(url, origin="http://127.0.0.1"), status(url)) == (403, 101)


def test_the_key(service, capsys):
    with serving(service, KEY) as url:
        for header in ("", KEY, f"Api-Key {KEY[:-1]}", f"Api-Key {KEY}x"):
            assert status(url, additional_headers={"Authorization": header}) == 401
        assert (status(url), health(url)) == (401, 200)
        assert WebsocketClientPolicy(url, api_key=KEY).infer(GOOD)["actions"].shape == (1, 4)
    assert KEY[:-1] not in capsys.readouterr().err


def test_a_key_file_as_editors_save_it(tmp_path, monkeypatch):
    monkeypatch.setenv(access.KEY_VARIABLE, "other")
    (file := tmp_path / "key").write_text(f"{KEY}\r\n", encoding="utf-8-sig")
    assert (access.read_key(file), access.read_key(None)) == (KEY, "other")
    file.write_text("\n")
    with pytest.raises(OctojaxError, match="must hold a key"):
        access.read_key(file)


@pytest.mark.parametrize(("host", "key"), [("0.0.0.0", ""), ("::", ""), ("0.0.0.0", "short")])
def test_another_address_is_refused_without_a_key_before_anything_binds(host, key, monkeypatch):
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("it was bound"))
    result = CliRunner().invoke(app, ["serve", "absent", "--host", host], env={access.KEY_VARIABLE: key})
    assert "needs a key of 16" in str(result.exception)


def test_a_port_in_use_is_refused_before_the_load(url):
    result = CliRunner().invoke(app, ["serve", "absent", "--port", url.rpartition(":")[2]])
    assert "Address already in use. Change --host or --port" in str(result.exception)


def test_nothing_answers_until_the_policy_is_warm():
    with access.reserve("127.0.0.1", 0, None) as bound, pytest.raises(ConnectionRefusedError):
        health(f"127.0.0.1:{bound.getsockname()[1]}")
