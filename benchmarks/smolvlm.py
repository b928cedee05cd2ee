"""`rt2-small` before any training: a checkpoint with SmolVLM's own weights, and Bridge frames to show it."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import cv2
import numpy as np

from benchmarks.bridge import real_file
from octojax.codecs import images
from octojax.data.formats import open_dataset

MODEL, INSTRUCTION, CAMERA = "HuggingFaceTB/SmolVLM-256M-Instruct", "put the carrot on the plate", "image_0"
_SAMPLE, _SIDE, _EPISODE = "rlds/bridge_dataset", 512, 10


def frame(episode: int) -> np.ndarray:
    """An episode's first, enlarged to the model's size so that neither side of a race resizes it."""
    [encoded] = open_dataset(real_file(_SAMPLE)).frames(f"observation/{CAMERA}", np.array([episode * _EPISODE]))
    return cv2.resize(images.decode(encoded), (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)


@contextmanager
def checkpoint() -> Iterator[str]:
    from octojax.checkpoint import store
    from octojax.data.mixture import Mixture
    from octojax.recipes import resolve
    from octojax.training.setup import describe

    config = resolve("rt2-small", [real_file(_SAMPLE)])
    with tempfile.TemporaryDirectory() as folder:
        with redirect_stdout(sys.stderr), store.saving(folder, keep=1) as saver:
            description = describe(config, Mixture(config.data), None)
            blueprint, documents = (
                description.blueprint("float32"),
                {"description": description.model_dump(mode="json")},
            )
            store.save(saver, 0, documents, {"weights": blueprint.towers(blueprint.shapes)})
        yield folder
