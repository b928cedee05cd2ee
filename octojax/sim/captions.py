"""What is true of the built-in world's scenes, in words, and datasets of it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from octojax.codecs import images
from octojax.console import track
from octojax.errors import OctojaxError
from octojax.sim.env import Tabletop
from octojax.sim.record import EVALUATION_SEEDS
from octojax.sim.scene import HALF_TABLE, OBJECTS, TARGETS, Scene, Thing

WHERE = "where is everything?"
_COLOURS = ("red", "green", "yellow", "blue", "purple", "cyan", "white", "brown", "grey")
FACTS = [f"the {name} is {colour}" for name, colour in zip(OBJECTS + TARGETS, _COLOURS, strict=True)]


def _things(scene: Scene) -> list[Thing]:
    """In a fixed order, so that a scene has just one right answer."""
    return sorted(scene.objects + scene.targets, key=lambda thing: (OBJECTS + TARGETS).index(thing.name))


def caption(scene: Scene) -> str:
    return "{}, {} and {} with {} and {}".format(*(thing.name for thing in _things(scene)))


def whereabouts(scene: Scene) -> str:
    """The answer to `WHERE`, on a grid of three by three."""

    def third(position: float, *words: str) -> str:
        return words[int(np.digitize(position, [-HALF_TABLE / 4, HALF_TABLE / 4]))]

    return ", ".join(
        f"{thing.name} {third(thing.y, 'bottom', 'middle', 'top')} {third(thing.x, 'left', 'centre', 'right')}"
        for thing in _things(scene)
    )


def pictured(seeds: Iterable[int]) -> Iterator[tuple[np.ndarray, Scene]]:
    """The gantry's first frame `[64, 64, 3]` of each seed's scene."""
    env = Tabletop()
    for seed in seeds:
        yield env.reset(seed=seed)[0]["image"], env.scene


def write_captions(path: str | Path, scenes: int, seed: int = 0) -> tuple[Path, Path]:
    """Writes `captions.parquet`, with a caption and a question for each scene, and the plain text `facts.jsonl`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    captions, facts = Path(path, "captions.parquet"), Path(path, "facts.jsonl")
    if captions.exists() or facts.exists():
        raise OctojaxError(f"{path} already holds {captions.name} or {facts.name}. Choose another folder.")
    rows, seeds = [], np.random.default_rng([seed, *b"captions"]).integers(EVALUATION_SEEDS, size=scenes).tolist()
    for pixels, scene in pictured(track(seeds, "Drawing scenes")):
        image = images.encode(pixels)
        rows.append({"image": image, "question": "", "answer": caption(scene)})
        rows.append({"image": image, "question": WHERE, "answer": whereabouts(scene)})
    captions.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), captions, row_group_size=1024)
    facts.write_text("".join(json.dumps({"text": fact}) + "\n" for fact in FACTS))
    return captions, facts
