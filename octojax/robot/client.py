"""The part of a robot spec that says how the robot's client writes its requests, where they differ from the dataset."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from octojax.schema import Record


class Input(Record):
    key: str | None = None
    """The client's name for the field, with `/` between the keys of nested maps."""
    columns: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] | None = None
    """The field's part of a longer vector at `key`."""
    width: PositiveInt | None = None
    """Of that vector, if it goes on after the last column that is mapped."""
    rotated: bool = False
    """Frames at `key` are turned by 180 degrees from the dataset's."""
    channels_first: bool = False
    size: tuple[PositiveInt, PositiveInt] | None = None
    """Height and width of the dataset's frames. Black bars that pad them to another shape are cut off."""


def _from_key(value: Any) -> Any:
    return {"key": value} if isinstance(value, str) else value


class Client(Record):
    inputs: dict[str, Annotated[Input, BeforeValidator(_from_key)]] = {}
    """By the dataset's field."""
    actions: tuple[str, ...] = ()
    """The order in which the fields of a command are joined. By default, that of the action's components."""
