"""Where a study's jobs run: in this process, in several, or as a Slurm array."""

import os
import queue
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import loky

from octojax.ablate.jobs import LOG, Job
from octojax.console import say
from octojax.errors import OctojaxError

Ended = Iterator[tuple[Job, str | None]]
"""Each job as it ends, with why it failed if it did."""

_IDLE_SECONDS = 30
"""After which a worker exits, as one must whose command was killed."""


def locally(jobs: Sequence[Job], processes: int) -> Ended:
    if processes == 1:
        yield from ((job, job()) for job in jobs)
        return
    # A pool for each worker, because one that is killed takes every job of its pool with it.
    pools = [loky.ProcessPoolExecutor(1, timeout=_IDLE_SECONDS) for _ in range(processes)]
    free = queue.SimpleQueue[int]()
    for number in range(processes):
        free.put(number)

    def work(job: Job) -> tuple[Job, str | None]:
        number = free.get()
        try:
            return job, pools[number].submit(job).result()
        except loky.BrokenProcessPool, SystemExit:
            pools[number] = loky.ProcessPoolExecutor(1, timeout=_IDLE_SECONDS)
            return job, f"Its process was ended, perhaps for want of memory. See {job.result.parent / LOG}"
        finally:
            free.put(number)

    threads = ThreadPoolExecutor(processes)
    try:
        yield from (future.result() for future in as_completed([threads.submit(work, job) for job in jobs]))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for pool in pools:
            pool.shutdown(kill_workers=True)


def on_slurm(jobs: Sequence[Job], logs: Path, settings: Mapping[str, Any]) -> Ended:
    """`settings` are submitit's, and `cluster` names its executor."""
    chosen: dict[str, Any] = {"cluster": "slurm", "name": "octojax-ablate", "timeout_min": 24 * 60, **settings}
    for key in (key for key in chosen if key.endswith(("nodes", "tasks_per_node")) and chosen[key] != 1):
        raise OctojaxError(f"Each run of a study is one process, which uses all of its node's GPUs. Leave {key} out.")
    # On import, submitit would close the program's log handlers, and log to standard output.
    os.environ.setdefault("SUBMITIT_LOG_LEVEL", "NOCONFIG")
    import submitit

    try:
        executor = submitit.AutoExecutor(logs, chosen.pop("cluster"))
        executor.update_parameters(**chosen)
        with executor.batch():
            submitted = {executor.submit(job): job for job in jobs}
    except (NameError, RuntimeError, ValueError) as error:
        raise OctojaxError(f"The jobs were not submitted: {error}") from None
    say(f"Submitted {len(jobs)} job(s), from {next(iter(submitted)).job_id}. They go on if this command is stopped.")
    for ended in submitit.helpers.as_completed(list(submitted), poll_frequency=1):
        lost = ended.exception()
        yield submitted[ended], f"Its Slurm job did not finish. See {ended.paths.stderr}" if lost else ended.result()
