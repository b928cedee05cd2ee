"""The loader, the train step and inference, each beside Octo when there is an interpreter that has it."""

import statistics
import sys
from typing import Any

from benchmarks.bridge import workload
from benchmarks.sides import Settings, Side, race

_SMALL = {"recipe": "octo-small", "parameters": 27_042_060}


def beside(sides: dict[str, Side], peer: str, rounds: int, samples: int, target: float) -> dict[str, Any]:
    return compared(race(sides, rounds), peer, samples, target)


def compared(seconds: dict[str, list[float]], peer: str, samples: int, target: float | None) -> dict[str, Any]:
    """Each side's times, and ours as multiples of the speed of the side `peer` if it is there."""
    result, ratio = {}, f"times_{peer.lower()}"
    for name, times in seconds.items():
        median = statistics.median(times)
        result[name] = {
            "seconds": median,
            "fastest": min(times),
            "slowest": max(times),
            "samples_per_second": samples / median,
        }
        if peer in seconds and name.startswith("octojax"):
            result[name][ratio] = statistics.median(seconds[peer]) / median
    if peer in seconds and target:
        result["octojax"] |= {"target": target, "met": result["octojax"][ratio] >= target}
    return result


def _compare(
    task: str, settings: Settings, peer: str | None, rounds: int, samples: int, target: float
) -> dict[str, Any]:
    sides = {"octojax": Side(sys.executable, "benchmarks.our_side", task, settings)}
    if task != "loader":
        sides["octojax, plain"] = sides["octojax"]._replace(settings=settings | {"plain": True})
    if peer:
        sides["Octo"] = Side(peer, "benchmarks.octo_side", task, settings)
    return beside(sides, "Octo", rounds, samples, target)


def loader(peer: str | None, augment: bool = True) -> dict[str, Any]:
    with workload() as folder:
        settings: Settings = {"data_dir": folder, "batch_size": 64, "batches": 20, "augment": augment}
        return _compare("loader", settings, peer, rounds=5, samples=20 * 64, target=6)


def train(peer: str | None) -> dict[str, Any]:
    return _compare("train", _SMALL | {"batch_size": 4, "steps": 1}, peer, rounds=5, samples=4, target=2)


def inference(peer: str | None) -> dict[str, Any]:
    return _compare("inference", _SMALL | {"batch_size": 1}, peer, rounds=30, samples=1, target=2)
