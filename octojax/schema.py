"""Frozen, validated records: the base of every config, robot spec and stored description."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
import yaml

from octojax.errors import OctojaxError, suggest

Probability = Annotated[float, pydantic.Field(ge=0, le=1)]
Precision = Literal["auto", "float32", "bfloat16"]


class Record(pydantic.BaseModel):
    """Refuses unknown keys and non-finite numbers, and cannot change once built."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
        return values

    @classmethod
    def parse(cls, values: Any, origin: str) -> Self:
        """Validates plain data. `origin` tells the user where the values came from."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            problems = [_describe(problem) for problem in error.errors()]
            raise OctojaxError(f"{origin}: " + "\n".join(problems[:5])) from None


def _describe(problem: Mapping[str, Any]) -> str:
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        message += f", not {problem['input']!r:.60}"
    where = ".".join(str(part) for part in problem["loc"])
    return f"{where}: {message}" if where else message


class _Loader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would drop a camera or a component unseen."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{name}' appears twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"'{key}' appears twice")
    return dict(pairs)


def parse_yaml(contents: bytes, origin: str) -> Any:
    """A file named `.json` is read as JSON, because YAML gets its tabs and surrogate pairs wrong."""
    try:
        if origin.lower().endswith(".json"):
            return json.loads(contents, object_pairs_hook=_distinct)
        return yaml.load(contents, _Loader)
    except ValueError as error:
        raise OctojaxError(f"{origin} cannot be read: {error}") from None
    except yaml.YAMLError as error:
        problem = str(error).replace('in "<byte string>", ', "at ")
        raise OctojaxError(f"{origin} is not valid YAML in UTF-8 or UTF-16: {problem}") from None


def read_yaml(path: Path) -> Any:
    """The contents of a YAML or JSON file."""
    try:
        return parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise OctojaxError(f"Cannot read {path}: {error.strerror}.") from None
