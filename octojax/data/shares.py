"""What share of samples each source gets, stage by stage."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from octojax.data.config import DataConfig
from octojax.data.source import Source
from octojax.errors import OctojaxError


class Stage(NamedTuple):
    start: int
    """Its first step."""
    shares: list[float]


def plan_stages(config: DataConfig, sources: Sequence[Source]) -> list[Stage]:
    """A source's mass is its multiplier times its size ** (1 / temperature), with size in training steps.

    Without weights, shares follow mass. With them, an entry's weight is divided among its sources by mass, and
    so is a reserved share. A mixture file keeps the mass of its sources, and divides it in its own way.
    """
    sizes = np.array([len(source.pool) for source in sources])
    entries = np.array([source.member.entry for source in sources])
    reserved = np.array([source.config.reserved or 0 for source in sources])
    listed = np.array([source.member.share or 0 for source in sources])
    for source in sources:
        if config.shares and source.config.reserved and source.name not in config.shares:
            raise OctojaxError(f"data.shares takes the place of {source.name}'s reserved share. Give it one there.")
    weighted, stages = any(source.config.weight for source in sources), []
    for number, start in enumerate((0, *config.stages)):
        mass = (sizes / sizes.max()) ** (1 / _at(config.temperature, number))
        mass *= [source.member.multiplier for source in sources]
        parts = np.where(listed, listed, mass)
        within = parts / np.bincount(entries, parts)[entries]
        mass = np.where(listed, within * np.bincount(entries, mass)[entries], mass)
        mass, fixed = (within if weighted else mass) * (reserved == 0), within * reserved
        mass *= [_at(source.config.weight or source.config.multiplier, number) for source in sources]
        if config.shares:
            mass, fixed = np.array([_at(config.shares.get(source.name, (0,)), number) for source in sources]), 0 * fixed
        if not mass.sum() > 0:
            raise OctojaxError(f"Every source has a weight of 0 from step {start}.")
        stages.append(Stage(start, (mass / mass.sum() * (1 - fixed.sum()) + fixed).tolist()))
    settled = (listed > 0) | (np.bincount(entries)[entries] == 1)
    given = config.shares or (settled.all() and (weighted or (listed.all() and len(set(entries)) == 1)))
    if config.temperature != (1,) and given:
        raise OctojaxError("A temperature does nothing when every dataset is given a share. Drop one or the other.")
    for source, shares in zip(sources, zip(*(stage.shares for stage in stages), strict=True), strict=True):
        if not (any(shares) or config.shares):
            raise OctojaxError(f"{source.name} has a weight of 0 at every stage. Leave it out.")
    return stages


def _at(values: Sequence[float], stage: int) -> float:
    return values[stage if len(values) > 1 else 0]


def summarize_mixture(config: DataConfig, sources: Sequence[Source], steps: int, batch_size: int) -> dict[str, Any]:
    """What each source would give to a run of this length. Its episodes and steps are those left for training."""
    stages = plan_stages(config, sources)
    shares = np.array([stage.shares for stage in stages])
    overall = np.diff(np.minimum([*(stage.start for stage in stages), steps], steps)) @ shares / steps
    rows = [
        {
            "name": source.name,
            "episodes": int(source.train.episodes.sum()),
            "steps": len(source.train),
            "share": float(share),
            "stage_shares": by_stage.tolist(),
            "epochs": float(share * steps * batch_size / max(len(source.train), 1)),
            "language": source.language_share,
            "notes": source.notes(),
        }
        for source, share, by_stage in zip(sources, overall, shares.T, strict=True)
    ]
    return {"steps": steps, "batch_size": batch_size, "stages": [stage.start for stage in stages], "sources": rows}
