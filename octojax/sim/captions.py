"""What is true of the built-in world's scenes, in words, and datasets of it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from octojax.codecs import images
from octojax.console import track
from octojax.errors import OctojaxError
from octojax.evaluate.rates import Rate
from octojax.sim.env import Tabletop
from octojax.sim.record import EVALUATION_SEEDS
from octojax.sim.render import colour_image
from octojax.sim.scene import HALF_TABLE, OBJECTS, TARGETS, Scene, Thing, distance
from octojax.sim.tasks import PLACE_TOLERANCE

if TYPE_CHECKING:
    from octojax.policy import Policy

WHERE = "where is everything?"
_COLOURS = ("red", "green", "yellow", "blue", "purple", "cyan", "white", "brown", "grey")
SPANISH = dict(zip(OBJECTS, ("manzana", "lima", "limon", "cubo", "ciruela", "esponja"), strict=True))
"""No recording has these words, so a policy can know them only from the questions."""
FACTS = [f"the {name} is {colour}" for name, colour in zip(OBJECTS + TARGETS, _COLOURS, strict=True)]


def _things(scene: Scene) -> list[Thing]:
    """In a fixed order, so that a scene has just one right answer."""
    return sorted(scene.objects + scene.targets, key=lambda thing: (OBJECTS + TARGETS).index(thing.name))


def caption(scene: Scene) -> str:
    return "{}, {} and {} with {} and {}".format(*(thing.name for thing in _things(scene)))


def _ninth(thing: Thing) -> str:
    """Its place on a grid of three by three."""
    row, column = np.digitize([thing.y, thing.x], [-HALF_TABLE / 4, HALF_TABLE / 4])
    return f"{('bottom', 'middle', 'top')[row]} {('left', 'centre', 'right')[column]}"


def whereabouts(scene: Scene) -> str:
    """The answer to `WHERE`."""
    return ", ".join(f"{thing.name} {_ninth(thing)}" for thing in _things(scene))


def question(scene: Scene, rng: np.random.Generator) -> tuple[str, str]:
    """A short question and its answer. Half of the time, an object goes by its name in `SPANISH`."""
    name = OBJECTS[rng.integers(len(OBJECTS))] if rng.random() < 0.2 else scene.objects[rng.integers(3)].name
    thing = next((thing for thing in scene.objects if thing.name == name), None)
    called = SPANISH[name] if rng.random() < 0.5 else name
    if rng.random() < 0.7:
        return f"where is the {called}?", _ninth(thing) if thing else "nowhere"
    under = (target.name for target in scene.targets if thing and distance(thing, target) <= PLACE_TOLERANCE)
    return f"what is under the {called}?", next(under, "table") if thing else "nothing"


def questioned(seeds: Iterable[int], backgrounds: str | None = None) -> Iterator[tuple[np.ndarray, str, str]]:
    """The gantry's frame `[64, 64, 3]` at some point of each seed's chore, with a question and its answer."""
    env = Tabletop(skill="gather", backgrounds=backgrounds)
    for seed in seeds:
        env.reset(seed=seed)
        for _ in range(env.np_random.integers(3)):
            goal, (dx, dy) = env.goal, env.np_random.uniform(-0.02, 0.02, 2).tolist()
            goal.thing.x, goal.thing.y = goal.target.x + dx, goal.target.y + dy
        yield colour_image(env.scene, env.robot, env.robot.image_size), *question(env.scene, env.np_random)


def answered(policy: Policy, seeds: Iterable[int]) -> Rate:
    """How often a policy gives the very answer to each seed's question."""
    frames, asked, truths = zip(*questioned(seeds), strict=True)
    return Rate.of(answer == truth for answer, truth in zip(policy.generate_batch(frames, asked), truths, strict=True))


def pictured(seeds: Iterable[int]) -> Iterator[tuple[np.ndarray, Scene]]:
    """The gantry's first frame `[64, 64, 3]` of each seed's scene."""
    env = Tabletop()
    for seed in seeds:
        yield env.reset(seed=seed)[0]["image"], env.scene


def _seeds(scenes: int, seed: int) -> Iterable[int]:
    seeds = np.random.default_rng([seed, *b"captions"]).integers(EVALUATION_SEEDS, size=scenes)
    return track(seeds.tolist(), "Drawing scenes")


def _write(file: Path, rows: list[dict[str, Any]]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), file, row_group_size=1024)


def write_captions(path: str | Path, scenes: int, seed: int = 0) -> tuple[Path, Path]:
    """Writes `captions.parquet`, with a caption and a question for each scene, and the plain text `facts.jsonl`."""
    captions, facts = Path(path, "captions.parquet"), Path(path, "facts.jsonl")
    if captions.exists() or facts.exists():
        raise OctojaxError(f"{path} already holds {captions.name} or {facts.name}. Choose another folder.")
    rows = []
    for pixels, scene in pictured(_seeds(scenes, seed)):
        image = images.encode(pixels)
        rows.append({"image": image, "question": "", "answer": caption(scene)})
        rows.append({"image": image, "question": WHERE, "answer": whereabouts(scene)})
    _write(captions, rows)
    facts.write_text("".join(json.dumps({"text": fact}) + "\n" for fact in FACTS))
    return captions, facts


def write_questions(path: str | Path, scenes: int, seed: int = 0, backgrounds: str | None = None) -> Path:
    """Writes `questions.parquet`, with one question about each scene."""
    if (file := Path(path, "questions.parquet")).exists():
        raise OctojaxError(f"{path} already holds {file.name}. Choose another folder.")
    asked = questioned(_seeds(scenes, seed), backgrounds)
    _write(file, [{"image": images.encode(x), "question": text, "answer": answer} for x, text, answer in asked])
    return file
