"""From a recipe's name or an experiment file, plus overrides, to one validated config."""

import os
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from octojax.data.config import DataConfig
from octojax.errors import OctojaxError, suggest
from octojax.recipes.catalogue import RECIPES
from octojax.training.config import Config

type Recipe = str | os.PathLike[str] | ConfigDict
"""A name, an experiment file, or an edited result of `get`."""
type Data = str | os.PathLike[str] | Mapping[str, Any]
"""A path, `PATH=SHARE`, `PATH=2x` (with a number for each stage after commas), or the fields of a `SourceConfig`."""


def get(name: str) -> ConfigDict:
    """A recipe to edit in an experiment file. It is validated, misspelt keys included, when it is used."""
    if name not in RECIPES:
        raise OctojaxError(f"There is no recipe '{name}'. {suggest(name, RECIPES)}")
    return ConfigDict(RECIPES[name]().model_dump(), type_safe=False)


def resolve(recipe: Recipe, data: Sequence[Data] | Data = (), overrides: Mapping[str, Any] | None = None) -> Config:
    """`data` replaces the recipe's sources. `overrides` has values by dotted key, such as `model.head.kind`."""
    values = overridden(load(recipe).to_dict(), data, overrides)
    return Config.parse(values, "Invalid config" if isinstance(recipe, ConfigDict) else f"Invalid config for {recipe}")


def resolve_data(data: Sequence[Data] | Data, overrides: Mapping[str, Any] | None = None) -> DataConfig:
    """For a trained policy, which needs no recipe. Only the keys that are given count as set."""
    values = overridden({"data": {}}, data, overrides)
    for key in values.keys() - {"data"}:
        raise OctojaxError(f"The checkpoint settles '{key}'. Only keys under data can be set.")
    return DataConfig.parse(values["data"], "Invalid data settings")


def overridden(values: dict[str, Any], data: Sequence[Data] | Data, overrides: Mapping[str, Any] | None) -> Any:
    if sources := [source_fields(item) for item in listed(data)]:
        _assign(values, "data.sources", sources)
    # Kinds go first, because changing one discards the settings of the old kind.
    for key, value in sorted((overrides or {}).items(), key=lambda item: not item[0].endswith(".kind")):
        _assign(values, key, value)
    return values


def load(recipe: Recipe) -> ConfigDict:
    if isinstance(recipe, ConfigDict):
        return recipe
    if (path := Path(recipe)).suffix != ".py":
        return get(os.fspath(recipe))
    if not path.is_file():
        raise OctojaxError(f"There is no experiment file {path}.")
    try:
        config = runpy.run_path(os.fspath(path)).get("get_config", lambda: None)()
    except (AttributeError, KeyError, NameError, SyntaxError) as error:
        raise OctojaxError(f"{path} failed with {type(error).__name__}: {error}") from None
    if not isinstance(config, ConfigDict):
        raise OctojaxError(
            f"{path} must define get_config(), returning a ConfigDict such as octojax.recipes.get(NAME)."
        )
    return config


def listed(items: Any) -> Sequence[Any]:
    """One item, or several."""
    return [items] if isinstance(items, str | float | int | os.PathLike | Mapping) else items


def source_fields(item: Data) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return {**item, "path": os.fspath(item["path"])} if "path" in item else dict(item)
    path, equals, weight = os.fspath(item).rpartition("=")
    if not equals or "/" in weight or Path(item).exists():
        return {"path": os.fspath(item)}
    values = [value.strip() for value in weight.lower().split(",")]
    if all(value.endswith("x") for value in values):
        return {"path": path, "multiplier": [value.removesuffix("x") for value in values]}
    return {"path": path, "weight": values}


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    """Sets a dotted key. A key that doesn't exist is made, so that validation reports it with the nearest name."""
    *parents, leaf = (int(part) if part.isdigit() else part for part in key.split("."))
    node: Any = values
    try:
        for part in parents:
            child = node.setdefault(part, {}) if isinstance(node, dict) else node[part]
            node[part] = node = list(child) if isinstance(child, tuple) else {} if child is None else child
        if leaf == "kind" and node.get("kind") != value:
            both_mlps = not {node.get("kind"), str(value)} & {"unet", "transformer"}
            for name in node.keys() - ({"width", "blocks"} if both_mlps else set()):
                del node[name]
        node[leaf] = value
    except AttributeError, IndexError, TypeError:
        raise OctojaxError(f"The config has no key '{key}'.") from None
