"""Whole runs, judged by what the policy can do."""

import tempfile
import time
from pathlib import Path
from typing import Any


def demo(_: str | None) -> dict[str, Any]:
    """`octojax demo` against its targets. Its `place` row is the standard suite."""
    from octojax import demo

    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        rates = {task: row["all"] for task, row in demo.run(Path(folder)).rates().items()}
        seconds = time.perf_counter() - start
    result: dict[str, Any] = {"time": {"seconds": seconds, "target": 600, "met": seconds <= 600}}
    for task, rate in rates.items():
        met = rate.value <= rates["all"].value / 2 if task == demo.SWAPPED else rate.value >= 0.8
        result[task] = rate.to_json() | {"met": met}
    return result
