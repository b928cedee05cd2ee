"""Drives an episode of the built-in world through `octojax serve` with openpi's own client.

It then gives the same observations to the policy in this process, and fails unless every action is the same.
"""

import argparse
import os
import re
import secrets
import subprocess
import sys

import numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy

import octojax
from octojax.sim import ROBOTS, Tabletop
from octojax.sim.record import EVALUATION_SEEDS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkpoint", help="trained on the built-in world, as by `octojax demo`")
parser.add_argument("--robot", choices=ROBOTS, default="gantry")
parser.add_argument("--scene", type=int, default=0, help="of the standard suite")
arguments = parser.parse_args()

env, key = Tabletop(arguments.robot), secrets.token_hex(16)
observation, info = env.reset(seed=EVALUATION_SEEDS + arguments.scene)
robot, instruction, observations, chunks = env.robot.spec.name, info["instruction"], [], []

command = [sys.executable, "-m", "octojax", "serve", arguments.checkpoint, "--robot", robot, "--port", "0"]
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"OCTOJAX_API_KEY": key}) as server:
    try:
        for line in server.stderr:
            print(line, end="", file=sys.stderr)
            if serving := re.match(r"Serving at (\S+)", line):
                break
        else:
            sys.exit("The server did not start.")
        client, over = WebsocketClientPolicy(serving[1], api_key=key), False
        while not over:
            observations.append(observation)
            request = {f"observation/{name}": value for name, value in observation.items()}
            chunks.append(client.infer(request | {"prompt": instruction})["actions"])
            observation, _, terminated, truncated, info = env.step(chunks[-1][0])
            over = terminated or truncated
    finally:
        server.terminate()

policy = octojax.load(arguments.checkpoint)
difference = max(
    np.abs(chunk - policy.predict(observations[: n + 1], instruction, robot=robot, seed=n)[: len(chunk)]).max()
    for n, chunk in enumerate(chunks)
)
print(f"{arguments.robot}, '{instruction}': {'success' if info['success'] else 'failure'} after {len(chunks)} steps")
print(f"largest difference from the policy in this process: {difference:g}")
print(f"the server stopped with status {server.returncode}")
sys.exit(bool(difference or server.returncode))
