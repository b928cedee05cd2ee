"""The `octojax data` commands."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from octojax.cli.options import AsJson, Assignments, DataDir, Robot, SkipCorrupt, overrides, print_table

if TYPE_CHECKING:
    from octojax.data.pool import Opened

app = typer.Typer(help="Fetch, convert, mix and audit datasets.", no_args_is_help=True)

_HELP = "A dataset's folder, file, URL or Hub id, a data root, or a registry dataset or mixture."
Data = Annotated[str, typer.Argument(metavar="DATA", help=_HELP)]
Out = Annotated[Path, typer.Argument(help="The data root to write to. Each dataset gets a folder in it.")]


def _pool(data: list[str], values: dict[str, Any]) -> list[Opened]:
    from octojax.data.pool import open_pool
    from octojax.recipes import resolve

    return open_pool(resolve("octo-small", data, values).data)


def _size(size: float) -> str:
    from rich import filesize

    return filesize.decimal(int(size))


@app.command()
def inspect(data: Data, data_dir: DataDir = None, skip_corrupt: SkipCorrupt = False, as_json: AsJson = False) -> None:
    """Verify and index a dataset, and show its splits and fields as stored."""
    from octojax.data.formats import summarize

    pool = _pool([data], overrides(None, [data], data_dir, None, skip_corrupt))
    summaries: list[dict[str, Any]] = [summarize(one.dataset) | {"name": one.name} for one in pool]
    summary = summaries[0]
    if len(pool) > 1:
        totals = {key: sum(part[key] for part in summaries) for key in ("episodes", "steps", "skipped")}
        summary = {"name": data, **totals, "datasets": summaries}
    if as_json:
        print(json.dumps(summary))
        return
    skipped = f", {summary['skipped']:,} of them skipped as missing or corrupt" if summary["skipped"] else ""
    rate = f" at {summary['rate_hz']:g} Hz" if summary.get("rate_hz") else ""
    print(f"{summary['name']}: {summary['episodes']:,} episodes{skipped}, {summary['steps']:,} steps{rate}")
    title, parts = ("split", summary["splits"]) if len(pool) == 1 else ("dataset", {s["name"]: s for s in summaries})
    counts = [[name, f"{part['episodes']:,}", f"{part['steps']:,}"] for name, part in parts.items()]
    print_table([title, "episodes", "steps"], counts)
    if fields := summary.get("fields"):
        rows = [[name, f["kind"], f"{f['dtype']} {f['encoding']}", str(f["shape"])] for name, f in fields.items()]
        print_table(["field", "kind", "stored as", "shape"], rows)
    for part in summaries:
        for note in part["notes"]:
            print(f"{part['name']}: {note}")


@app.command()
def mix(
    data: Annotated[list[str], typer.Argument(metavar="DATA[=WEIGHT]...", help=f"{_HELP} Weigh it =0.3 or =2x.")],
    data_dir: DataDir = None,
    steps: Annotated[int | None, typer.Option(help="The run's length. By default, that of octo-small.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="By default, that of octo-small.")] = None,
    robot: Robot = None,
    skip_corrupt: SkipCorrupt = False,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Show the share, epochs and language coverage that each source would have in a run."""
    from octojax.data.pool import open_sources
    from octojax.data.shares import summarize_mixture
    from octojax.recipes import resolve

    values = overrides(assignments, data, data_dir, robot, skip_corrupt, steps=steps, batch_size=batch_size)
    config = resolve("octo-small", data, values)
    summary = summarize_mixture(config.data, open_sources(config.data), config.steps, config.batch_size)
    if as_json:
        print(json.dumps(summary))
        return
    rows = [
        [
            source["name"],
            f"{source['episodes']:,}",
            f"{source['steps']:,}",
            " then ".join(f"{100 * share:.3g}%" for share in source["stage_shares"]),
            f"{source['epochs']:,.2f}",
            f"{source['language']:.0%}",
        ]
        for source in summary["sources"]
    ]
    print_table(["source", "episodes", "training steps", "share", "epochs", "language"], rows)
    print(f"Epochs are for {config.steps:,} steps of {config.batch_size:,} samples.")
    for source in summary["sources"]:
        for note in source["notes"]:
            print(f"{source['name']}: {note}")


@app.command()
def check(
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help=f"{_HELP} Several are also compared.")],
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write a report with pictures.")] = None,
    data_dir: DataDir = None,
    robot: Robot = None,
    skip_corrupt: SkipCorrupt = False,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Audit a dataset or a pool for faults that training would not notice. Exits with 1 if it finds an error."""
    from octojax.data.audit import audit, write_html

    pool = _pool(data, overrides(assignments, data, data_dir, robot, skip_corrupt))
    for one in pool:
        one.refuse_text("The audit is of robots. `octojax data inspect` checks each row of a text file.")
    report = audit({one.name: (one.dataset, one.robot()) for one in pool})
    print(json.dumps(report.to_json()) if as_json else report.to_text())
    if html:
        write_html(report, html)
    raise typer.Exit(report.failed)


@app.command()
def download(
    name: Annotated[str, typer.Argument(help="A registry dataset or mixture, a Hub id, or the URL of RLDS data.")],
    out: Out,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask before starting.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="State the size and stop.")] = False,
) -> None:
    """State a dataset's size, then fetch and verify it. Run again, it resumes and mends damaged shards."""
    from octojax.data import hub
    from octojax.data.download import download, download_repository, plan_downloads

    def agreed(total: int) -> bool:
        print(f"In all: {_size(total)} to fetch into {out}", flush=True)
        return not dry_run and (yes or not total or not sys.stdin.isatty() or typer.confirm("Start?"))

    if repository := hub.repository(name):
        sizes, target = repository.sizes(), out.expanduser() / repository.name
        print(f"{repository.id}: {_size(sum(sizes.values()))} in {len(sizes):,} files")
        if agreed(left := sum(size for file, size in sizes.items() if not (target / file).exists())):
            download_repository(repository, target, left)
            print(f"Verified {target}")
        return
    plans = plan_downloads(name, out)
    remaining = [one.remaining for one in plans]
    for one, left in zip(plans, remaining, strict=True):
        print(f"{one.source.folder}: {_size(one.source.size)} in {len(one.source.stats):,} shards, {_size(left)} to go")
    if not agreed(sum(remaining)):
        return
    download(plans)
    for one in plans:
        print(f"Verified {one.target}")


@app.command()
def convert(
    data: Data,
    out: Out,
    size: Annotated[int, typer.Option(min=16, help="The most pixels that either side of a frame keeps.")] = 256,
    quality: Annotated[int, typer.Option(min=1, max=100, help="JPEG quality.")] = 95,
    data_dir: DataDir = None,
    robot: Robot = None,
    skip_corrupt: SkipCorrupt = False,
    assignments: Assignments = None,
) -> None:
    """Copy a dataset with small JPEG frames and its colours repaired, as RLDS. Run again, it resumes."""
    from octojax.data.convert import convert

    for one in _pool([data], overrides(assignments, [data], data_dir, robot, skip_corrupt)):
        skipped = f", without {one.dataset.skipped:,} corrupt episodes" if one.dataset.skipped else ""
        print(f"Wrote {convert(one, out, size, quality)}{skipped}", flush=True)
