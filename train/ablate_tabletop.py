"""Runs the studies in configs/studies on the recordings of data/record_studies.py. They share their runs."""

import argparse
import sys
from pathlib import Path

import octojax
from octojax.cli.options import assigned
from octojax.console import stdout

STUDIES = ("pooling", "diversity", "conventions", "seeds", "corrupted")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--studies", nargs="+", choices=STUDIES, default=STUDIES)
parser.add_argument("--jobs", type=int, default=1)
parser.add_argument("--set", action="append", metavar="KEY=VALUE", help="any key of every study")
parser.add_argument("--dry-run", action="store_true")
arguments = parser.parse_args()

failed = []
for name in arguments.studies:
    result = octojax.run_study(
        Path(__file__).parent.parent / f"configs/studies/{name}.py",
        arguments.out / name,
        runs=arguments.out / "runs",
        jobs=arguments.jobs,
        dry_run=arguments.dry_run,
        overrides={"base.data.data_dir": str(arguments.data)} | assigned(arguments.set),
    )
    failed += [f"{name}: {run}" for run in result.failed]
    if result.analysis:
        stdout.print(result.analysis.table())
sys.exit(f"These runs failed: {', '.join(failed)}" if failed else 0)
