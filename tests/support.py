"""Small datasets whose every value is known, and other helpers."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from octojax.codecs import images
from octojax.data.loader import Loader
from octojax.data.mixture import Mixture
from octojax.data.rlds import write_rlds
from octojax.recipes import resolve
from octojax.robot import RobotSpec

QUICK = {"steps": 6, "batch_size": 8, "log_every": 2, "save_every": 3, "validation_frames": 8, "data.history": 2}

TOKENS = 700
"""In the tokenizer that stands for a pretrained one, before its special tokens."""

STUDY = """
from octojax.ablate.study import new

def get_config():
    study = new("octo-tiny", {data})
    study.arms, study.seeds = [{{"kind": "leave-out", "names": "tabletop_scara"}}], [0]
    study.rollouts = {{"env": "tabletop/reach", "robot": "tabletop_gantry", "episodes": 2, "max_steps": 2}}
    study.base.update(steps=4, batch_size=4, save_every=2, log_every=2, validation_frames=4)
    study.base.model.update(width=8, depth=1, heads=1, mlp_width=8, head={{"width": 8, "blocks": 0}})
    study.base.data.cameras = {{"primary": {{"size": (8, 8)}}}}
    return study
"""

COUNTER = {
    "name": "counter",
    "instruction": "language_instruction",
    "cameras": {"primary": {"field": "observation/image"}},
    "state": {"joints": {"field": "observation/state", "columns": [0, 1], "kind": "joints"}},
    "action": {"joints": {"field": "action", "columns": [0, 1], "kind": "joints", "mode": "absolute"}},
}


def counting_episode(number, length, instruction=None):
    """State and action are (episode, step), and each frame is grey at 20 times its step, plus 10."""
    place = np.column_stack([np.full(length, number), np.arange(length)]).astype(np.float32)
    grey = (10 + 20 * np.arange(length)).astype(np.uint8)
    return {
        "observation/image": np.broadcast_to(grey[:, None, None, None], (length, 16, 16, 3)),
        "observation/state": place,
        "action": place,
        "language_instruction": np.full(length, f"task {number}" if instruction is None else instruction, "U200"),
    }


def write_counter(path, lengths=(5, 3, 8, 1, 6), name="counter", instruction=None):
    episodes = [counting_episode(number, length, instruction) for number, length in enumerate(lengths)]
    return write_rlds(path, name, episodes, RobotSpec.parse(COUNTER | {"name": name}, name))


def mixture(data, **settings):
    """`settings` are keys under `data`, with `__` for a dot."""
    settings = {"validation_share": 0} | settings
    overrides = {"data." + key.replace("__", "."): value for key, value in settings.items()}
    return Mixture(resolve("octo-tiny", data, overrides).data)


def loader(data, batch_size=8, seed=0, **settings):
    return Loader(mixture(data, **settings), batch_size, seed)


def places(loader, batch):
    """The (episode, step) of each row of a batch of counting episodes."""
    bodies = loader.mixture.embodiments
    rows = zip(batch.source, batch.observation.state[:, -1], strict=True)
    return [tuple(bodies[source].state.decode(state).round().astype(int).tolist()) for source, state in rows]


def assert_same(a, b):
    jax.tree.map(np.testing.assert_array_equal, a, b)


def command(*arguments):
    return [sys.executable, "-m", "octojax", *map(str, arguments)]


def cli(*arguments, **environment):
    return subprocess.run(command(*arguments), capture_output=True, text=True, env=os.environ | environment)


def job(commands, devices, environments=None):
    """Runs one process of a JAX job for each command, on loopback, and gives their results."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        shared = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{probe.getsockname()[1]}", "JAX_NUM_CPU_DEVICES": str(devices)}
    shared["JAX_NUM_PROCESSES"] = str(len(commands))

    def run(rank):
        own = os.environ | shared | {"JAX_PROCESS_ID": str(rank)} | (environments[rank] if environments else {})
        return subprocess.run(commands[rank], capture_output=True, text=True, env=own, process_group=0, timeout=900)

    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(run, range(len(commands))))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def raw_observation(source, step):
    """What the robot gave at one of a source's prepared steps."""
    dataset, stored, observation = source.dataset, source.steps["stored"][[step]], {}
    for name, field in dataset.fields.items():
        if name.startswith("observation/"):
            decode = images.decode if field.shape[-1:] == (3,) else images.decode_depth
            value = decode(dataset.frames(name, stored)[0]) if field.kind == "image" else dataset.array(name)[stored[0]]
            observation[name.removeprefix("observation/")] = value
    return observation


def raw_step(source, step):
    """With the command that followed it."""
    return raw_observation(source, step) | {"action": source.dataset.array("action")[source.steps["stored"][step]]}
