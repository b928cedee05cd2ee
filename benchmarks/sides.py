"""Times rivals in turn, each in a process of its own that is frozen, with its workers, while another runs.

Taking turns spreads a shared machine's slow spells over all sides. Freezing stops a loader from working ahead
outside its own time. This file also runs in a peer's interpreter, so it uses the standard library alone.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

Settings = dict[str, Any]
Figures = dict[str, Any]
Work = Callable[[], Figures | None]

_REPLY = "figures: "


class Side(NamedTuple):
    python: str
    module: str
    workload: str
    settings: Settings
    environment: Mapping[str, str] = {}


def serve(*workloads: Callable[[Settings], Work]) -> None:
    """A side's main function: sets up the workload on the command line, then runs it once for each line of input."""
    start = time.perf_counter()
    work = next(setup for setup in workloads if setup.__name__ == sys.argv[1])(json.loads(sys.argv[2]))
    print(_REPLY + json.dumps({"seconds": time.perf_counter() - start}), flush=True)
    for _ in sys.stdin:
        start, processor, figures = time.perf_counter(), time.process_time(), work() or {}
        spent = {"seconds": time.perf_counter() - start, "processor_seconds": time.process_time() - processor}
        print(_REPLY + json.dumps(spent | figures), flush=True)


class _Process:
    def __init__(self, side: Side) -> None:
        command = [side.python, "-m", side.module, side.workload, json.dumps(side.settings)]
        quiet = os.environ | {"NO_GCE_CHECK": "true", "TF_CPP_MIN_LOG_LEVEL": "3", **side.environment}
        root, pipe, self._side = Path(__file__).parent.parent, subprocess.PIPE, side
        self._child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, cwd=root, env=quiet, process_group=0
        )

    def reply(self) -> Figures:
        """The first says that the side is set up."""
        for line in self._child.stdout or ():
            if line.startswith(_REPLY):
                return dict(json.loads(line.removeprefix(_REPLY)))
        raise SystemExit(f"{self._side.module} failed in '{self._side.workload}' under {self._side.python}.")

    def run(self) -> Figures:
        print(file=self._child.stdin, flush=True)
        return self.reply()

    def signal(self, number: int) -> None:
        if self._child.returncode is None:
            os.killpg(self._child.pid, number)

    def close(self) -> None:
        self.signal(signal.SIGKILL)
        self._child.wait()
        for stream in filter(None, (self._child.stdin, self._child.stdout)):
            with suppress(BrokenPipeError):
                stream.close()


def turns(sides: Mapping[str, Side], rounds: int, warm_up: int = 2) -> dict[str, list[Figures]]:
    """Each side's figures in each round, after the rounds that compile and warm up."""

    def turn(process: _Process, first: bool) -> Figures:
        process.signal(signal.SIGCONT)
        if first:
            process.reply()
        figures = process.run()
        process.signal(signal.SIGSTOP)
        return figures

    with ExitStack() as stack:
        running = {name: stack.enter_context(closing(_Process(side))) for name, side in sides.items()}
        found = [{name: turn(process, n == 0) for name, process in running.items()} for n in range(warm_up + rounds)]
    return {name: [figures[name] for figures in found[warm_up:]] for name in sides}


def race(sides: Mapping[str, Side], rounds: int) -> dict[str, list[float]]:
    """Each side's seconds in each round."""
    return {name: [one["seconds"] for one in found] for name, found in turns(sides, rounds).items()}


def relay(sides: Mapping[str, Side], patience: float) -> dict[str, list[Figures]]:
    """For sides that can't share a GPU's memory. All set up at once, and then each runs its `rounds` alone and ends.

    A side that fails, or is not set up within `patience` seconds, is left out.
    """
    results = {}
    with ThreadPoolExecutor(len(sides)) as threads, ExitStack() as stack:
        running = {name: stack.enter_context(closing(_Process(side))) for name, side in sides.items()}
        ready = {name: threads.submit(process.reply) for name, process in running.items()}
        late = wait(ready.values(), patience).not_done
        for name in (name for name in sides if ready[name] in late):
            running[name].signal(signal.SIGKILL)
        for name, process in running.items():
            try:
                print(f"{name} was set up in {ready[name].result()['seconds']:.0f} s", file=sys.stderr, flush=True)
                results[name] = [process.run() for _ in range(sides[name].settings.get("rounds", 1))]
            except (SystemExit, BrokenPipeError) as error:
                print(f"{name} was not set up in time." if ready[name] in late else error, file=sys.stderr, flush=True)
            process.close()
    return results
