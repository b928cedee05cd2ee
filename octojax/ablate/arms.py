"""From a study's generators to the config of each arm. All of them keep the whole pool, and draw from part of it."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from octojax.ablate import aspects
from octojax.ablate.outcome import Arm
from octojax.ablate.study import Fractions, Generator, Grid, Groups, Learned, Override, Study, Tasks, Temperatures
from octojax.data.config import Subset
from octojax.data.mixture import Mixture
from octojax.errors import OctojaxError, suggest
from octojax.recipes.resolve import overridden
from octojax.training.config import Config

_OTHER_SEEDS = 1 << 31
"""Above any seed that a study may list."""


class Design(NamedTuple):
    arm: Arm
    config: Config
    seed_offset: int = 0
    learned: Learned | None = None
    """Set while its shares have yet to be learned."""


class Designer:
    def __init__(self, study: Study, pool: Mixture) -> None:
        self._study, self._pool, self._sources = study, pool, dict(zip(pool.names, pool.sources, strict=True))
        self._shares = np.array([stage.shares for stage in pool.stages])  # [stages, sources]

    def designs(self, generator: Generator) -> Iterator[Design]:
        match generator:
            case Groups():
                yield from self._groups(generator)
            case Temperatures():
                for value in generator.values:
                    yield self._reweighted(f"temperature {value:g}", {"data.temperature": value})
            case Grid():
                yield from self._grid(generator)
            case Fractions():
                sources = {name: self._sources[name] for name in self._named(generator.sources, self._sources)}
                for value in generator.values:
                    counts = {name: max(1, round(value * one.pool.episodes.sum())) for name, one in sources.items()}
                    label = f"{100 * value:g}% of {', '.join(generator.sources) or 'the data'}"
                    yield self._part(label, subsets={name: Subset(episodes=n) for name, n in counts.items()})
            case Tasks():
                yield from self._tasks(generator)
            case Override():
                yield self._override(generator)
            case Learned():
                yield Design(Arm(name="learned weights"), self._study.base, learned=generator)
            case _ if generator.kind == "uniform":
                yield self.with_shares("uniform weights", dict.fromkeys(self._sources, 1 / len(self._sources)))
            case _:
                yield Design(Arm(name="other seeds", changes={"seed": "another"}), self._study.base, _OTHER_SEEDS)

    def with_shares(self, name: str, shares: Mapping[str, Any]) -> Design:
        shown = {source: " then ".join(f"{x:.3g}" for x in np.atleast_1d(share)) for source, share in shares.items()}
        return self._reweighted(name, {"data.shares": dict(shares)}, shown)

    def _config(self, name: str, overrides: Mapping[str, Any]) -> Config:
        if "data.shares" in overrides:  # which take the place of the base's temperature
            overrides = {"data.temperature": 1, **overrides}
        return Config.parse(overridden(self._study.base.model_dump(), (), overrides), f"Invalid arm '{name}'")

    def _reweighted(self, name: str, overrides: dict[str, Any], changes: dict[str, str] | None = None) -> Design:
        may_differ = aspects.keys([aspects.SHARE, aspects.EPISODES], self._sources)  # a share of 0 leaves no episodes
        return Design(
            Arm(name=name, changes=changes or overrides, may_differ=may_differ), self._config(name, overrides)
        )

    def _named(self, names: Sequence[str], known: Mapping[str, Any]) -> Sequence[str]:
        for name in names:
            if name not in known:
                raise OctojaxError(f"An arm names '{name}', which is not in the study's data. {suggest(name, known)}")
        return names or list(known)

    def _groups(self, generator: Groups) -> Iterator[Design]:
        groups: dict[str, tuple[str, ...]] = {}
        for name, body in zip(self._sources, self._pool.embodiments, strict=True):
            key = body.spec.name if generator.by == "robot" else name
            groups[key] = *groups.get(key, ()), name
        if len(groups) < 2:
            raise OctojaxError(f"'{generator.kind}' arms need more than one {generator.by}, and the data has one.")
        for key in self._named(generator.names, groups):
            if generator.kind == "leave-out":
                yield self._part(f"without {key}", groups[key], without=groups[key])
            else:
                yield self._part(f"{key} alone", [n for n in self._sources if n not in groups[key]], only=groups[key])

    def _grid(self, generator: Grid) -> Iterator[Design]:
        named = self._named(list(generator.shares), self._sources)
        rest = self._shares * [name not in named for name in self._sources]
        rest /= np.maximum(rest.sum(1, keepdims=True), np.finfo(float).tiny)
        for values in itertools.product(*generator.shares.values()):
            given = dict(zip(named, values, strict=True))
            label = ", ".join(f"{name}={value:g}" for name, value in given.items())
            if rest.any() and sum(values) > 1 + 1e-9:
                raise OctojaxError(f"The shares {label} add up to more than 1, and other datasets are to get the rest.")
            others = dict(zip(self._sources, (rest * max(0, 1 - sum(values))).T.tolist(), strict=True))
            yield self.with_shares(label, others | given)

    def _tasks(self, generator: Tasks) -> Iterator[Design]:
        choices = {f"{100 * value:g}% of the tasks": Subset(tasks=value) for value in generator.values}
        if generator.instructions:
            choices[f"only {', '.join(generator.instructions)}"] = Subset(instructions=generator.instructions)
        if not choices:
            raise OctojaxError("'tasks' arms need values, the shares of the tasks to keep, or instructions.")
        names = self._named(generator.sources, self._sources)
        for label, rules in choices.items():
            yield self._part(label, subsets=dict.fromkeys(names, rules))
            matched = {name: Subset(episodes=int(self._sources[name].subset(rules).sum())) for name in names}
            yield self._part(f"all tasks, as few episodes as {label}", subsets=matched)

    def _override(self, generator: Override) -> Design:
        for key in generator.overrides.keys() & {"seed", *["steps", "batch_size"] * (self._study.fixed == "exposure")}:
            raise OctojaxError(f"The arm '{generator.name}' sets {key}, which this study holds equal between arms.")
        config = self._config(generator.name, generator.overrides)
        # What these overrides do to the data was asked for. Whatever else differs when the runs are made was not.
        ours, theirs = aspects.of(self._pool), aspects.of(Mixture(config.data))
        may_differ = tuple(key for key in ours | theirs if ours.get(key) != theirs.get(key))
        return Design(Arm(name=generator.name, changes=generator.overrides, may_differ=may_differ), config)

    def _part(
        self, label: str, dropped: Sequence[str] = (), subsets: Mapping[str, Subset] | None = None, **facts: Any
    ) -> Design:
        base, subsets, exposure = self._study.base, subsets or {}, self._study.fixed == "exposure"
        changes: dict[str, Any] = dict.fromkeys(dropped, "left out")
        scale = {name: float(name not in dropped) for name in self._sources}
        for name, rules in subsets.items():
            source = self._sources[name]
            steps = source.steps["lengths"][kept := source.subset(rules)].sum()
            changes[name] = f"{kept.sum():,} episodes of {len(set(source.tasks()[kept])):,} tasks, in {steps:,} steps"
            scale[name] = steps / len(source.pool) if exposure else 1
        overrides: dict[str, Any] = {"data.subsets": {name: rules.model_dump() for name, rules in subsets.items()}}
        may_differ = aspects.keys([aspects.EPISODES], [*dropped, *subsets])
        if dropped or exposure:
            shares = self._shares * list(scale.values())
            overrides["data.shares"] = dict(zip(self._sources, shares.T.tolist(), strict=True))
            may_differ += aspects.keys([aspects.SHARE], self._sources)
        if exposure:  # each stage loses the steps that the missing data would have filled
            lengths = np.diff(np.minimum([0, *base.data.stages, base.steps], base.steps))
            *starts, end = np.cumsum(lengths * shares.sum(1)).round().astype(int).tolist()
            late = [start for start in base.data.stages if start >= base.steps]
            overrides |= {"steps": end, "data.stages": starts[: len(starts) - len(late)] + late}
            changes["steps"] = end
        return Design(Arm(name=label, changes=changes, may_differ=may_differ, **facts), self._config(label, overrides))
