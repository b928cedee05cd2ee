"""A study's report: one page to read, and the same numbers as CSV and JSON."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from octojax.ablate import figures
from octojax.ablate.analysis import KINDS, Analysis, analyse
from octojax.ablate.outcome import Findings
from octojax.ablate.sentences import conclusions
from octojax.console import printable
from octojax.data.pages import render
from octojax.data.storage import write_whole
from octojax.errors import OctojaxError


def write(findings: Findings, out: Path) -> Analysis:
    """Writes report.html, runs.csv, differences.csv and report.json in the folder `out`."""
    analysis = analyse(findings)
    files = {
        "runs.csv": _csv(_runs(analysis)),
        "differences.csv": _csv(_differences(analysis)),
        "report.json": json.dumps(analysis.to_json(), indent=1, allow_nan=False) + "\n",
        "report.html": _page(analysis),
    }
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            write_whole(out / name, text.encode(errors="replace"))
    except OSError as error:
        raise OctojaxError(f"Cannot write the report in {out}: {error.strerror}.") from None
    return analysis


def _page(analysis: Analysis) -> str:
    return render(
        "ablate/page.html",
        {"exposure": figures.exposure},
        analysis=analysis,
        conclusions=conclusions(analysis),
        forests={kind: list(figures.forests(analysis, kind)) for kind in KINDS},
        heat_maps=list(figures.heat_maps(analysis)),
        sources=list(dict.fromkeys(source for run in analysis.findings.outcomes for source in run.samples)),
        curves=figures.curves(analysis),
        box=f"0 0 {figures.WIDTH} {figures.HEIGHT}",
    )


def _runs(analysis: Analysis) -> Iterator[Sequence[object]]:
    """One number a row."""
    yield "arm", "seed", "kind", "target", "value", "trials", "steps", "seconds", "failure"
    for run in [*(run for run in analysis.findings.outcomes if run.failure is None), *analysis.unfinished]:
        numbers: list[tuple[object, ...]] = [(m.kind, m.target, m.value, m.trials) for m in run.measures]
        for kind, values in (("samples", run.samples), ("epochs", run.epochs)):
            numbers += [(kind, source, value, None) for source, value in values.items()]
        for number in numbers or [(None,) * 4]:
            yield run.arm, run.seed, *number, run.steps, run.seconds, run.failure


def _differences(analysis: Analysis) -> Iterator[Sequence[object]]:
    columns = ("kind", "target", "arm", "baseline", "value", "difference", "relative", "verdict")
    yield *columns, "low", "high", "seeds", "targets"
    for row in analysis.differences:
        named = row._replace(target=row.target or "overall")
        cells = [getattr(named, column) for column in columns]
        yield *cells, *(row.interval or (None, None)), len(row.by_seed), len(row.over)


def _csv(rows: Iterable[Sequence[object]]) -> str:
    """With a byte order mark, without which Excel misreads UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return "\ufeff" + text.getvalue()


def _inert(cell: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    text = printable(cell)
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text
