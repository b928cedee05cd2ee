"""Reads one epoch from a URL as four hosts would, and compares it with the same files on disk."""

import hashlib
import json
import sys
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.our_side import loader_arguments
from octojax.data.loader import Loader
from octojax.data.mixture import Mixture
from octojax.recipes import resolve

BATCH, HOSTS = 64, 4


def main(url: str, folder: str) -> None:
    remote, local = (Mixture(resolve(**loader_arguments({"data_dir": at, "span": 32})).data) for at in (url, folder))
    print(flush=True)
    sys.stdin.readline()
    steps, rows = len(local.sources[0].train) // BATCH, BATCH // HOSTS
    hosts = [Loader(remote, BATCH, 0, rows=range(n * rows, (n + 1) * rows)).stream(0, steps) for n in range(HOSTS)]
    theirs = [_digest(parts) for parts in zip(*hosts, strict=True)]

    # Each frame that some sample uses counts once, however many use it.
    whole, used = Loader(local, BATCH, 0), {}
    read = type(whole._builders[0])._read

    def counting(builder: Any, field: str, frames: np.ndarray, wanted: np.ndarray, *rest: Any) -> Any:
        cells = local.sources[0].dataset.array(field)
        used.update({(field, step): int(cells[step, 1] >> 32) for step in frames[wanted].tolist()})
        return read(builder, field, frames, wanted, *rest)

    with mock.patch.object(type(whole._builders[0]), "_read", counting):
        ours = [_digest([batch]) for batch in whole.stream(0, steps)]
    print(json.dumps({"samples": steps * BATCH, "bytes": sum(used.values()), "identical": ours == theirs}))


def _digest(parts: Any) -> str:
    import jax

    leaves = zip(*map(jax.tree.leaves, parts), strict=True)
    return hashlib.sha1(b"".join(piece.tobytes() for leaf in leaves for piece in leaf)).hexdigest()


if __name__ == "__main__":
    main(*sys.argv[1:])
