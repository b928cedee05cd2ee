"""Runs the same job on each shard of a dataset, on every core."""

from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from typing import Any

from octojax.console import track

_MAX_WORKERS = 32
WORTH_WORKERS = 64 << 20
"""Bytes that take longer to scan than processes take to start."""


def cores() -> int:
    """How many jobs to run at once."""
    import loky

    return int(min(loky.cpu_count(), _MAX_WORKERS))


def each[Result](
    job: Callable[..., Result], arguments: Sequence[tuple[Any, ...]], title: str, large: bool
) -> list[Result]:
    """The results in order. The first failure stops the rest. Work that isn't `large` stays in this process."""
    import loky  # unlike multiprocessing, it neither forks JAX's threads nor runs the user's script again

    workers = min(cores(), len(arguments))
    if not large or workers < 2:
        return [job(*item) for item in track(arguments, title)]
    pool = loky.ProcessPoolExecutor(workers, timeout=10)  # so that workers outlive a killed parent only briefly
    try:
        futures = [pool.submit(job, *item) for item in arguments]
        for future in track(as_completed(futures), title, len(futures)):
            future.result()
    finally:
        pool.shutdown(kill_workers=True)
    return [future.result() for future in futures]
