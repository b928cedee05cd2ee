"""The `octojax robot` commands."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from octojax.cli.options import AsJson, DataDir, SkipCorrupt
from octojax.errors import OctojaxError

app = typer.Typer(help="Describe a robot.", no_args_is_help=True)


@app.command()
def init(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A dataset's folder, file or URL, or a registry name.")],
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write it to this file, which must be new.")
    ] = None,
    data_dir: DataDir = None,
    skip_corrupt: SkipCorrupt = False,
    as_json: AsJson = False,
) -> None:
    """Draft a commented robot spec from a dataset, and print it."""
    from octojax.console import say
    from octojax.data.config import DataConfig, SourceConfig
    from octojax.data.pool import open_pool
    from octojax.data.robots import spec_folders, starting_spec

    if out and (out := out.expanduser()).exists():
        raise OctojaxError(f"{out} exists already, and may hold your edits. Choose another name, or delete it first.")
    pool = open_pool(DataConfig(sources=(SourceConfig(path=data),), data_dir=data_dir, skip_corrupt=skip_corrupt))
    if len(pool) > 1:
        raise OctojaxError(f"{data} holds {len(pool)} datasets. Name one of: {', '.join(one.name for one in pool)}.")
    pool[0].refuse_text("It needs no robot spec.")
    draft, origin = starting_spec(pool[0].dataset, pool[0].member.registered)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("x", encoding="utf-8") as file:
            file.write(draft.text)
    spec = draft.spec.model_dump(mode="json", exclude_defaults=True)
    report = {"spec": spec, "yaml": draft.text, "confirm": draft.to_confirm, "copied_from": origin}
    typer.echo((json.dumps(report) if as_json else draft.text.rstrip("\n")).encode())

    say(f"This is a copy of {origin}, which training finds by itself." if origin else f"In it, {draft.choices()}.")
    if draft.to_confirm:
        say(f"Look at the lines marked CONFIRM: {', '.join(map(str, draft.to_confirm))}.")
    given = f"pass --robot {shlex.quote(str(out))}" if out else "save it with --out FILE and pass --robot FILE"
    say(f"To use it, {given} to train or finetune, or keep it as robot.yaml in {spec_folders(pool[0].dataset)[0]}.")
