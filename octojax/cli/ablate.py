"""The command that runs a study."""

import json
from pathlib import Path
from typing import Annotated

import typer

from octojax.cli.options import AsJson, DataDir, assigned
from octojax.cli.training import DryRun
from octojax.errors import OctojaxError

app = typer.Typer()


@app.command()
def ablate(
    study: Annotated[str, typer.Argument(metavar="FILE", help="A study, such as configs/studies/pooling.py.")],
    out: Annotated[str, typer.Option(help="For the report. The same command finishes what is left.")],
    data_dir: DataDir = None,
    runs: Annotated[str | None, typer.Option(help="For the runs, to share them. By default, OUT/runs.")] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Runs at once, each in a process of its own.")] = 1,
    slurm: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Run as a Slurm array with this setting, such as gpus_per_node=8."),
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any key of the study, such as base.steps=9.")
    ] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Train each arm of a study with each seed, and report what the differences did."""
    import octojax
    from octojax.console import say, stdout

    overrides = assigned(assignments) | ({"base.data.data_dir": data_dir} if data_dir else {})
    cluster = assigned(slurm, "--slurm") or None
    result = octojax.run_study(study, out, runs=runs, jobs=jobs, slurm=cluster, dry_run=dry_run, overrides=overrides)
    if as_json:
        analysis = result.analysis.to_json() if result.analysis else None
        print(json.dumps({"cost": result.cost, "failed": result.failed, "report": analysis}))
    elif result.analysis:
        stdout.print(result.analysis.table())
    if result.analysis:
        say(f"Wrote {Path(out, 'report.html')}")
    if result.failed:
        raise OctojaxError(f"These runs failed, and the same command tries them again: {', '.join(result.failed)}.")
