"""Options that several commands take, and what they mean in a config."""

from typing import Annotated, Any

import typer

from octojax.errors import OctojaxError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
DataDir = Annotated[str | None, typer.Option(help="The folder or URL in which datasets that are given by name lie.")]
Robot = Annotated[str | None, typer.Option(help="A robot spec file or built-in robot, for all the data that is named.")]
SkipCorrupt = Annotated[bool, typer.Option("--skip-corrupt", help="Count corrupt records and go on without them.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any config key, such as data.temperature=2.")
]
Bits = Annotated[int | None, typer.Option(metavar="8|4", help="Quantize the weights as they are read.")]
Planner = Annotated[
    str | None, typer.Option(metavar="CHECKPOINT", help="Turns the instruction into subtasks, one at a time.")
]


def assigned(assignments: list[str] | None, option: str = "--set") -> dict[str, Any]:
    import yaml

    values = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise OctojaxError(f"{option} takes key=value, not '{assignment}'.")
        try:
            values[key.strip()] = yaml.safe_load(value)
        except yaml.YAMLError:
            raise OctojaxError(f"Cannot read the value in {option} {assignment}. Write a list as [1, 2].") from None
    return values


def overrides(
    assignments: list[str] | None, data: list[str], data_dir: str | None, robot: str | None, skip: bool, **flags: Any
) -> dict[str, Any]:
    """Config values by dotted key."""
    flags |= {"data.data_dir": data_dir, "data.skip_corrupt": skip or None}
    flags |= {f"data.sources.{number}.robot": robot for number in range(len(data) or 1)}
    return assigned(assignments) | {key: value for key, value in flags.items() if value is not None}


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    from octojax.console import stdout, table

    stdout.print(table(columns, rows))
