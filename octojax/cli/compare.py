"""The command that compares two policies' trials."""

import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from octojax.cli.options import AsJson
from octojax.errors import OctojaxError, suggest

if TYPE_CHECKING:
    from octojax.evaluate.comparison import Comparison, Finding, Row
    from octojax.evaluate.results import Results

app = typer.Typer()
_RESULT = "A folder of `eval --env`, its results.json, or a CSV of trials."


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(metavar="RESULT", help=_RESULT)],
    second: Annotated[Path | None, typer.Argument(metavar="[RESULT]", help="Unless one sheet holds both.")] = None,
    policy: Annotated[list[str] | None, typer.Option(help="Twice, to choose A and B among a sheet's policies.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say which of two policies is better, or how many trials it would take to tell."""
    from octojax.evaluate import comparison
    from octojax.evaluate.results import Results

    paths = [first, second] if second else [first]
    found = comparison.compare(*_choose([results for path in paths for results in Results.read_all(path)], policy))
    if as_json:
        print(json.dumps(found.to_json()))
    else:
        _show(found, paths)


def _choose(found: list[Results], names: list[str] | None) -> list[Results]:
    from octojax.console import printable
    from octojax.evaluate.cells import fold, listed

    chosen = [] if names else found
    for name in dict.fromkeys(map(fold, names or ())):
        if not (named := [results for results in found if fold(results.policy) == name]):
            raise OctojaxError(printable(f"No policy is called '{name}'. {suggest(name, {r.policy for r in found})}"))
        chosen += named
    if len(chosen) != 2:
        remedy = "Give a second result, or a sheet with a 'policy' column."
        raise OctojaxError(
            f"It takes two policies, not {len(chosen)}: {listed([results.policy for results in chosen])}. "
            + ("Choose with --policy NAME --policy NAME." if len(found) > 1 else remedy)
        )
    return chosen


def _show(found: Comparison, paths: list[Path]) -> None:
    from octojax.console import printable, stdout, table

    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe or a locale may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    alike = found.a.policy == found.b.policy
    for side, results, path in (("A", found.a, paths[0]), ("B", found.b, paths[-1])):
        print(printable(f"{side}: {results.policy}" + f" ({path})" * alike))
    print()
    rows = [(printable(task), row) for task, row in found.tasks.items()]
    if len(found.groups) > 1:
        rows += [(f"all {label}", row) for label, row in found.groups.items()]
    if len(rows) > 1:
        rows.append(("overall", found.overall))
    if len(found.groups) == 1:
        rows[-1] = (f"{rows[-1][0]} ({next(iter(found.groups))})", rows[-1][1])

    rates = [
        [name, _rate(row, 0), _rate(row, 1), *_finding(row.success, "+.1f", 100), _verdict(row)] for name, row in rows
    ]
    stdout.print(table(["success", "A", "B", "A - B, points", "p", "verdict"], rates, compact=True))
    scores = [
        [
            name,
            *(str(mean).replace(" ", "\n", 1) for mean in row.scores),
            str(len(row.tally.scores)),
            *_finding(row.score, "+.3g", 1),
            row.score.verdict,
        ]
        for name, row in rows
        if row.score
    ]
    if scores:
        print()
        stdout.print(table(["score", "A", "B", "pairs", "A - B", "p", "verdict"], scores, compact=True))
    print(
        "\nIntervals are at 95%."
        + f" Each task's p has Holm's correction for {len(found.tasks)} tasks." * (len(found.tasks) > 1)
    )
    if pairs := found.overall.tally.pairs:
        print(f"{pairs:,} trials of each are paired by seed or scene.")
    if any(row.trials_needed for _, row in rows):
        print('"Needs" is the trials per policy that would settle the observed gap 4 times in 5.')
    if any(row.detectable for _, row in rows):
        print('"Detects" is the least gap, in points, that these trials would show 4 times in 5.')
    if not all(row.tally.balanced for _, row in rows):
        print("Their trials are spread differently, so rates marked * weigh each task alike for both.")
    for note in found.notes:
        print(note)


def _rate(row: Row, side: int) -> str:
    counts, (rate, (low, high)) = row.tally.rate(side), row.tally.weighted(side)
    value = (
        f"{counts.successes}/{counts.trials} {rate:.0%}" if row.tally.balanced else f"{rate:.0%}* of {counts.trials}"
    )
    return f"{value}\n({low * 100:.1f}-{high:.1%})"


def _finding(finding: Finding, form: str, scale: int) -> list[str]:
    def number(value: float) -> str:
        return format(value * scale, form) if value else "0"

    interval = "\n({} to {})".format(*map(number, finding.interval)) if finding.interval else ""
    p = finding.corrected_p
    return [number(finding.difference) + interval, "<0.001" if p < 0.001 else f"{p:.3f}"]


def _verdict(row: Row) -> str:
    if row.success.difference:
        return row.success.verdict + (f"\nneeds {needed:,}" if (needed := row.trials_needed) else "")
    gap = row.detectable
    return f"{row.success.verdict}\n" + (f"detects {gap * 100:.3g}" if gap else "too few trials")
