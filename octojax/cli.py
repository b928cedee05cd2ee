"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from octojax.errors import OctojaxError

app = typer.Typer(
    help="Pretrain generalist robot policies.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
data_app = typer.Typer(help="Look at datasets.", no_args_is_help=True)
app.add_typer(data_app, name="data")

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


def _print_table(columns: list[str], rows: list[list[str]]) -> None:
    from octojax.console import stdout, table

    stdout.print(table(columns, rows))


def _overrides(assignments: list[str]) -> dict[str, Any]:
    import yaml

    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise OctojaxError(f"--set takes key=value, not '{assignment}'.")
        try:
            overrides[key.strip()] = yaml.safe_load(value)
        except yaml.YAMLError:
            raise OctojaxError(f"Cannot read the value in --set {assignment}. Write a list as [1, 2].") from None
    return overrides


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Where the data, the run and the results go.")] = Path("runs/demo"),
    steps: Annotated[int | None, typer.Option(min=1, help="Training steps. By default, the recipe's.")] = None,
    episodes: Annotated[int | None, typer.Option(min=3, help="Demonstrations to record for each robot.")] = None,
    scenes: Annotated[int | None, typer.Option(min=2, help="Unseen scenes for each robot and task.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record three simulated robots, pretrain octo-tiny on them, and roll it out."""
    from octojax import demo

    sizes = {"steps": steps, "episodes": episodes, "scenes": scenes}
    results = demo.run(out, **{name: size for name, size in sizes.items() if size})
    print(json.dumps(results.to_json()) if as_json else results.to_markdown())


@app.command()
def recipes(as_json: AsJson = False) -> None:
    """List the recipes, with their parameters for a 7-dimensional arm and without a frozen text encoder."""
    from octojax.recipes.summary import summaries

    found = summaries()
    if as_json:
        print(json.dumps(found))
    else:
        _print_table(["recipe", "parameters", ""], [[r["name"], f"{r['parameters']:,}", r["about"]] for r in found])


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE|FILE", help="A recipe's name, or an experiment file.")],
    out: Annotated[Path, typer.Option(help="The run folder. The same command run again resumes in it.")],
    data: Annotated[list[str] | None, typer.Option(metavar="DATA[=WEIGHT]", help="A dataset. Repeat to mix.")] = None,
    robot: Annotated[
        str | None, typer.Option(help="A robot spec file or built-in robot, for a single dataset.")
    ] = None,
    steps: int | None = None,
    batch_size: Annotated[int | None, typer.Option(help="Over all devices.")] = None,
    seed: int | None = None,
    log_every: int | None = None,
    save_every: int | None = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any config key, such as model.head.kind=flow."),
    ] = None,
) -> None:
    """Pretrain a recipe on a mixture of datasets."""
    import octojax

    if robot and len(data or ()) != 1:
        raise OctojaxError("--robot goes with exactly one --data. In a mixture, use --set data.sources.0.robot=FILE.")
    flags = {"steps": steps, "batch_size": batch_size, "seed": seed, "log_every": log_every, "save_every": save_every}
    given = {key: value for key, value in (flags | {"data.sources.0.robot": robot}).items() if value is not None}
    octojax.train(recipe, data or (), out=out, overrides=_overrides(assignments or []) | given)


@data_app.command()
def inspect(data: Annotated[Path, typer.Argument(help="A dataset's folder.")], as_json: AsJson = False) -> None:
    """Verify and index a dataset, and show its splits and fields as stored."""
    from octojax.data.formats import open_dataset, summarize

    summary = summarize(open_dataset(data))
    if as_json:
        print(json.dumps(summary))
        return
    print(f"{summary['name']}: {summary['episodes']:,} episodes, {summary['steps']:,} steps")
    splits = [[name, f"{split['episodes']:,}", f"{split['steps']:,}"] for name, split in summary["splits"].items()]
    _print_table(["split", "episodes", "steps"], splits)
    fields = [[name, field["kind"], field["dtype"], str(field["shape"])] for name, field in summary["fields"].items()]
    _print_table(["field", "kind", "type", "shape"], fields)


def main() -> None:
    try:
        app()
    except (OctojaxError, OSError) as error:
        sys.exit(f"Error: {error}")
