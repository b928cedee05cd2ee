"""What a study file says: a base recipe, how its arms differ from that, the seeds and the measures."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from ml_collections import ConfigDict
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, StrictBool, model_validator

from octojax.ablate.remix import RemixConfig
from octojax.data.config import OneOrMore
from octojax.errors import OctojaxError
from octojax.recipes.resolve import Data, Recipe, load, overridden
from octojax.schema import Record
from octojax.training.config import Config

Names = Annotated[tuple[str, ...], OneOrMore]
_Parts = Annotated[tuple[Annotated[float, Field(gt=0, lt=1)], ...], OneOrMore]


class Groups(Record):
    """An arm without each dataset or robot, or with it alone."""

    kind: Literal["leave-out", "alone"]
    by: Literal["dataset", "robot"] = "dataset"
    names: Names = ()
    """By default, all."""


class Temperatures(Record):
    kind: Literal["temperature"]
    values: Annotated[tuple[PositiveFloat, ...], OneOrMore, Field(min_length=1)]


class Grid(Record):
    """An arm for each combination. Datasets that are not named divide the rest as they did."""

    kind: Literal["weights"]
    shares: Annotated[dict[str, Annotated[tuple[NonNegativeFloat, ...], OneOrMore]], Field(min_length=1)]


class Fractions(Record):
    kind: Literal["fraction"]
    values: Annotated[_Parts, Field(min_length=1)]
    sources: Names = ()
    """By default, all."""


class Tasks(Record):
    """Two arms for each share of the tasks: just those tasks, and as many episodes of all tasks."""

    kind: Literal["tasks"]
    values: _Parts = ()
    instructions: Names = ()
    """Patterns that name the tasks to keep, for one more pair of arms."""
    sources: Names = ()


class Override(Record):
    kind: Literal["set"]
    name: str
    overrides: Annotated[dict[str, Any], Field(min_length=1)]


class Plain(Record):
    """Equal shares, or the base recipe again with other seeds."""

    kind: Literal["uniform", "reseed"]


class Learned(Record):
    kind: Literal["remix"]
    settings: RemixConfig = RemixConfig()


Generator = Annotated[
    Groups | Temperatures | Grid | Fractions | Tasks | Override | Plain | Learned, Field(discriminator="kind")
]


class Rollout(Record):
    env: str
    robot: str | None = None
    """The dataset whose conventions the policy is to speak."""
    episodes: PositiveInt = 100
    """Of each task."""
    env_args: dict[str, Any] = {}
    max_steps: PositiveInt | None = None


class Transfer(Rollout):
    """A rollout after fine-tuning."""

    data: Annotated[tuple[str | dict[str, Any], ...], OneOrMore, Field(min_length=1)]
    overrides: dict[str, Any] = {}


class Study(Record):
    title: str
    base: Config
    base_name: str = "base"
    arms: Annotated[tuple[Generator, ...], OneOrMore, Field(min_length=1)]
    baseline: str | None = None
    """The arm that the others are compared with, if not the base recipe."""
    skip: Names = ()
    """Arms not to run."""
    seeds: Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], OneOrMore, Field(min_length=1)] = (0, 1, 2)
    fixed: Literal["steps", "exposure"] = "steps"
    errors: StrictBool | Names = True
    """Whether to report each dataset's held-out error, or the datasets for which to."""
    rollouts: Annotated[tuple[Rollout, ...], OneOrMore] = ()
    finetunes: Annotated[tuple[Transfer, ...], OneOrMore] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is listed twice.")
        if self.base.data.subsets:
            raise ValueError("base.data.subsets is for the arms to set. Cut the base's data down with a filter.")
        if not (self.errors or self.rollouts or self.finetunes):
            raise ValueError("nothing is measured. Set errors, rollouts or finetunes.")
        for kind in {arm.kind for arm in self.arms} & {"temperature", "weights", "uniform", "remix"}:
            if self.fixed == "exposure":
                raise ValueError(f"'{kind}' arms exist to change each source's exposure. Set fixed to 'steps'.")
        return self


def new(recipe: Recipe, data: Sequence[Data] = ()) -> ConfigDict:
    """A study to fill in. Its `base` is the recipe, as `octojax.recipes.get` gives it."""
    return ConfigDict({"base": overridden(load(recipe).to_dict(), data, None)}, type_safe=False)


def read(study: str | os.PathLike[str] | ConfigDict, overrides: Mapping[str, Any] | None = None) -> Study:
    """`overrides` has values by dotted key, such as `base.steps`."""
    path = Path("study.py" if isinstance(study, ConfigDict) else study)
    if path.suffix != ".py" or "base" not in (values := load(study).to_dict()):
        raise OctojaxError(
            f"{path} is not a study: a Python file whose get_config() fills in octojax.ablate.study.new(RECIPE)."
        )
    return Study.parse(overridden({"title": path.stem} | values, (), overrides), f"Invalid study in {path}")
