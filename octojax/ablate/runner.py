"""A study from its file to its report."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from octojax.ablate import cost, launch, report
from octojax.ablate.analysis import Analysis
from octojax.ablate.jobs import Job
from octojax.ablate.outcome import Findings
from octojax.ablate.plan import Plan
from octojax.ablate.study import read
from octojax.checkpoint.place import Place
from octojax.console import say, stderr
from octojax.errors import OctojaxError


class Result(NamedTuple):
    cost: dict[str, Any]
    """Of what was left to do at the start."""
    findings: Findings
    analysis: Analysis | None
    """None after a dry run."""

    @property
    def failed(self) -> list[str]:
        return [f"'{one.arm}' with seed {one.seed}" for one in self.findings.outcomes if one.failure]


def run_study(
    study: str | os.PathLike[str] | ConfigDict,
    out: str | Path,
    *,
    runs: str | Path | None = None,
    jobs: int = 1,
    slurm: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> Result:
    """Makes the runs that `runs`, by default `out/runs`, does not hold yet, and writes the report to `out`.

    They run `jobs` at a time, or as a Slurm array with submitit's settings `slurm`. A failed one raises nothing.
    """
    for place in map(Place, (out, runs or out)):
        if place.remote:
            raise OctojaxError(f"A study needs a folder on disk, and not {place}.")
    if jobs < 1 or (jobs > 1 and slurm is not None):
        raise OctojaxError(
            "--jobs takes 1 or more, and is for local runs. Slurm has --slurm slurm_array_parallelism=N."
        )
    out = Path(Place(out))
    store = Path(Place(runs or out / "runs")).absolute()
    plan, failures = Plan(read(study, overrides), store), dict[Path, str]()
    stderr.print(cost.arm_table(estimate := cost.estimate(plan)))
    say(cost.sentence(estimate))
    if dry_run:
        return Result(estimate, plan.findings(failures), None)
    out.mkdir(parents=True, exist_ok=True)  # fails now, and not after the runs

    def carry_out(work: Sequence[Job]) -> None:
        if not work:
            return
        say(f"Starting {len(work)} job(s), each with its log.txt in a folder under {store}")
        ended = launch.locally(work, jobs) if slurm is None else launch.on_slurm(work, store / "slurm", slurm)
        for number, (job, failure) in enumerate(ended, 1):
            failures.update({job.result: failure} if failure else {})
            state = f"FAILED: {failure}" if failure else f"is done, in {job.result.parent.name}"
            say(f"{number} of {len(work)}: {job.name} {state}")

    carry_out(list(plan.lessons.values()))
    plan.take_lessons()
    carry_out(plan.unfinished())
    findings = plan.findings(failures)
    return Result(estimate, findings, report.write(findings, out))
