"""Prints, for each recipe that is named, how far the gradient on a 2 x 2 x 2 mesh is from that on one device."""

import json
import sys

import jax
import numpy as np

from benchmarks.compiled import Compiled
from octojax.training.cost import traced_update
from tests.recipes.sizes import settings
from tests.sharding.partitioned import draw, moments


def error(name):
    shared = settings(name) | {"batch_size": 8, "precision": "float32"}
    alone, mesh = Compiled(name, 1, shared), Compiled(name, 8, shared | {"mesh.fsdp": 2, "mesh.tensor": 2})
    batch = jax.tree.map(draw, traced_update(alone.trainer).in_avals[0][1])
    batch = batch._replace(action_tokens=jax.tree.map(np.ones_like, batch.action_tokens))  # 0 is no token
    inputs = jax.device_get(alone.trainer.initialize()), batch
    expected = moments(alone, *inputs)
    return float(np.abs(moments(mesh, *inputs) - expected).max() / np.abs(expected).max())


if __name__ == "__main__":
    print(json.dumps({name: error(name) for name in sys.argv[1:]}))
