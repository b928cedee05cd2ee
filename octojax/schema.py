"""Frozen, validated records: the base of every config, robot spec and stored description."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic
import yaml

from octojax.errors import OctojaxError, nearest, suggest

Probability = Annotated[float, pydantic.Field(ge=0, le=1)]
DropRate = Annotated[float, pydantic.Field(ge=0, lt=1)]
Remat = Literal["none", "products", "layers"]
Precision = Literal["auto", "float32", "bfloat16"]
Keys = Sequence[str | int]
"""The way to a value, through mappings and lists."""


class Invalid(ValueError):
    """A record's objection to the value at `keys` within it, so that the user can be given its line."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


def require_multiple(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"width ({width}) must be a multiple of heads ({heads}).")


class Document(NamedTuple):
    """A YAML or JSON file."""

    contents: bytes
    origin: str

    @classmethod
    def read(cls, path: Path) -> Document:
        try:
            return cls(path.read_bytes(), str(path))
        except OSError as error:
            raise OctojaxError(f"Cannot read {path}: {error.strerror}.") from None

    def place(self, *keys: str | int) -> str:
        """The file, with the line of the last of `keys` that it holds."""
        try:
            node, place = yaml.compose(self.contents, yaml.SafeLoader), self.origin
        except yaml.YAMLError:  # JSON that is not YAML as well
            return self.origin
        for key in keys:
            children = []
            if isinstance(node, yaml.MappingNode):
                children = [(name, value) for name, value in node.value if name.value == str(key)]
            elif isinstance(node, yaml.SequenceNode):
                children = [(value, value) for i, value in enumerate(node.value) if i == key]
            for name, node in children:  # noqa: B007
                place = f"{self.origin}, line {name.start_mark.line + 1}"
        return place


class Record(pydantic.BaseModel):
    """Refuses unknown keys and non-finite numbers, and cannot change once built."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise Invalid(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}", key)
        return values

    @classmethod
    def parse(cls, values: Any, origin: str | Document) -> Self:
        """Validates plain data. `origin` tells the user where the values came from."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            document = origin if isinstance(origin, Document) else Document(b"", origin)
            problems: dict[Keys, list[Any]] = {}
            for problem in error.errors():  # a value that suits no member of a union has a problem for each
                keys = tuple(key for key in problem["loc"] if not _UNION_MEMBER.fullmatch(str(key)))
                problems.setdefault(keys, []).append(problem)
            raise OctojaxError("\n".join([_describe(document, *item) for item in problems.items()][:5])) from None


_UNION_MEMBER = re.compile(r"constrained-\w+|[\w-]+\[.*\]|str|int|float|bool")


def _describe(document: Document, keys: Keys, problems: Sequence[Mapping[str, Any]]) -> str:
    first, contexts = problems[0], [problem.get("ctx", {}) for problem in problems]
    message = first["msg"].removeprefix("Value error, ").replace("valid tuple", "list in square brackets")
    if first["type"] not in ("value_error", "missing"):
        if choices := [name for context in contexts for name in re.findall("'(.*?)'", context.get("expected", ""))]:
            listed = ", ".join(map(repr, choices))
            message = (
                f"Input should be one of {listed}" if first["type"] == "literal_error" else f"{message} or {listed}"
            )
        message += f", not {first['input']!r:.60}"
        if near := nearest(str(first["input"]), choices):
            message += f". Did you mean '{near}'?"
    place = document.place(*keys, *getattr(contexts[0].get("error"), "keys", ()))
    return ": ".join(filter(None, (place, ".".join(map(str, keys)), message)))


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
        if "'\\t'" in problem:
            problem += "\nYAML takes spaces there, and no tabs."
        if "\xa0" in problem:
            problem += "\nThere is a no-break space in it, as a web page or a word processor leaves. Type a plain one."
        raise OctojaxError(f"{origin} is not valid YAML in UTF-8 or UTF-16: {problem}") from None


def read_yaml(path: Path) -> Any:
    """The contents of a YAML or JSON file."""
    return parse_yaml(*Document.read(path))
