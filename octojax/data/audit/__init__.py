"""Audits datasets for the faults that raise no error in training and give a worse robot."""

from collections.abc import Mapping

import numpy as np

from octojax.console import track
from octojax.data.audit import pool
from octojax.data.audit.inspection import Inspection
from octojax.data.audit.page import write_html
from octojax.data.audit.report import Finding, Report
from octojax.data.dataset import Dataset
from octojax.robot import RobotSpec

__all__ = ["Finding", "Report", "audit", "write_html"]


def audit(members: Mapping[str, tuple[Dataset, RobotSpec]]) -> Report:
    """Checks each dataset against its spec, and then the sources against each other. Keys name the sources."""
    # NaNs and columns that never vary are among the things looked for.
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        done = {name: Inspection(name, *members[name]) for name in track(list(members), "Checking")}
    outcomes = [outcome for inspection in done.values() for outcome in inspection.outcomes]
    if len(members) > 1:
        outcomes += pool.check_slots([one for inspection in done.values() for one in inspection.occupants])
        outcomes += pool.check_overlap({name: dataset for name, (dataset, _) in members.items()})
    return Report(
        outcomes,
        {name: inspection.coverage for name, inspection in done.items()},
        {name: inspection.exhibits for name, inspection in done.items()},
    )
