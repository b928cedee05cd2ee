"""Steps a second of a simulator's adapter and of its stock environment: python -m benchmarks.adapters aloha"""

import argparse
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from octojax.robot.registry import load_robot
from octojax.robot.spec import Camera
from octojax.sim.adapters import adapter

Cases = Iterator[tuple[str, Any]]
_EXAMPLES = Path(__file__).parents[1] / "data/robots"
_SECONDS = 4


def _ours(world: str, task: str, spec: Any, **arguments: Any) -> tuple[str, Any]:
    return f"adapter {arguments}", adapter(world).tasks(task, spec, **arguments)[task]()


def _metaworld() -> Cases:
    yield "adapter, three cameras", adapter("metaworld").tasks("reach", None)["reach"]()
    camera: dict[str, Any] = {"camera_name": "corner4", "width": 96, "height": 96, "render_mode": "rgb_array"}
    stock = gymnasium.make("metaworld:Meta-World/MT1", env_name="reach-v3", **camera)
    yield "stock, one camera", gymnasium.wrappers.AddRenderObservation(stock)


def _aloha() -> Cases:
    top = {"primary": Camera(field="observation/images/top")}
    spec = load_robot(_EXAMPLES / "aloha.yaml").model_copy(update={"cameras": top})
    for arguments in ({}, {"effects": False}, {"effects": False, "height": 120}):
        yield _ours("aloha", "transfer-cube", spec, steps=10**6, **arguments)
    yield "stock", gymnasium.make("gym_aloha:gym_aloha/AlohaTransferCube-v0")


def _libero() -> Cases:
    for height, spec in ((256, "libero_goal_no_noops"), (128, _EXAMPLES / "libero.yaml")):
        for effects in (True, False):
            yield _ours("libero", "goal/turn_on_the_stove", load_robot(str(spec)), effects=effects, height=height)
        from libero.libero.envs import OffScreenRenderEnv

        file = str(adapter("libero")._ROOT / "bddl_files/libero_goal/turn_on_the_stove.bddl")
        yield f"stock {height}", OffScreenRenderEnv(bddl_file_name=file, camera_heights=height, camera_widths=height)


def _simpler() -> Cases:
    yield _ours("simpler", "carrot", load_robot("bridge_dataset"))
    yield "stock", gymnasium.make("PutCarrotOnPlateInScene-v1", obs_mode="rgb+segmentation")


def main() -> None:
    worlds = {"metaworld": (_metaworld, 4), "aloha": (_aloha, 14), "libero": (_libero, 7), "simpler": (_simpler, 7)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", choices=worlds)
    cases, width = worlds[parser.parse_args().world]
    for name, env in cases():
        with closing(env):
            env.reset()
            start = time.process_time()
            env.reset()
            steps, ready = 0, time.process_time()
            while (spent := time.process_time() - ready) < _SECONDS:
                env.step(np.zeros(width, np.float32))
                steps += 1
        print(f"{name}: {steps / spent:.1f} steps a CPU second, and {ready - start:.2f} s a reset")


if __name__ == "__main__":
    main()
