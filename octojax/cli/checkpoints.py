"""The commands that bring checkpoints in and send policies out."""

import json
from pathlib import Path
from typing import Annotated

import typer

from octojax.cli.options import AsJson, assigned

app = typer.Typer()

Out = Annotated[Path, typer.Argument(metavar="OUT", help="A new folder.")]
OneRobot = Annotated[str | None, typer.Option(metavar="NAME", help="Keep only this one of its robots.")]


def _report(out: Path, as_json: bool) -> None:
    from octojax.checkpoint.store import Checkpoint
    from octojax.console import stdout

    description = Checkpoint.find(out).description
    robots, provenance = list(description.robots), description.provenance.model_dump(mode="json")
    if as_json:
        print(json.dumps({"path": str(out), "robots": robots, "provenance": provenance}))
    else:
        stdout.print(f"Wrote {out} for {', '.join(robots)}. Its README.md says how to use it.", soft_wrap=True)


@app.command("import")
def import_checkpoint(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A checkpoint's folder, or hf://OWNER/NAME.")],
    out: Out,
    robot: OneRobot = None,
    t5: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="For Octo: T5's config.json and tokenizer.json. By default, the Hub's."),
    ] = None,
    config: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="For openpi: how it was trained. A preset such as pi05_droid, or YAML."),
    ] = None,
    tokenizer: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="For openpi: PaliGemma's tokenizer.json. By default, the Hub's."),
    ] = None,
    crop: Annotated[bool, typer.Option("--crop", help="For OpenVLA: it was fine-tuned with image_aug.")] = False,
    as_json: AsJson = False,
) -> None:
    """Convert another project's checkpoint, with its statistics, into an export."""
    from octojax.policy import export

    _report(export.import_checkpoint(source, out, robot, t5=t5, config=config, tokenizer=tokenizer, crop=crop), as_json)


@app.command()
def export(
    checkpoint: Annotated[str, typer.Argument(metavar="CHECKPOINT", help="A run folder, one step, or an export.")],
    out: Out,
    robot: OneRobot = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="How it samples or runs, such as model.head.sampler=ddim."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a policy as one folder that loads offline, with a model card and sample outputs."""
    from octojax.policy import export

    _report(export.export(checkpoint, out, robot, assigned(assignments)), as_json)
