"""The top-level commands."""

import json
import os
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from octojax.cli import ablate, checkpoints, compare, data, evaluation, plan, robot, serve, training
from octojax.cli.options import AsJson
from octojax.errors import OctojaxError

app = typer.Typer(
    help="Pretrain generalist robot policies.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(data.app, name="data")
app.add_typer(robot.app, name="robot")
app.add_typer(training.app)
app.add_typer(plan.app)
app.add_typer(checkpoints.app)
app.add_typer(evaluation.app)
app.add_typer(compare.app)
app.add_typer(ablate.app)
app.add_typer(serve.app)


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
    from octojax.console import stdout, table
    from octojax.recipes.catalogue import summaries

    found = summaries()
    if as_json:
        print(json.dumps(found))
    else:
        listing = table(["recipe", "parameters", ""], [[r["name"], f"{r['parameters']:,}", r["about"]] for r in found])
        listing.columns[0].no_wrap = listing.columns[1].no_wrap = True
        stdout.print(listing)


def main() -> None:
    try:
        app()
    except (OctojaxError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "status", 1))
    except Exception:  # launchers start a crashed job again, and take status 1 for a mistake
        traceback.print_exc()
        sys.exit(os.EX_SOFTWARE)
