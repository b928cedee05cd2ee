"""Whole runs, judged by what the policy can do."""

import json
import statistics
import subprocess
import sys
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


def tiny(recipe: str, _: str | None) -> dict[str, Any]:
    """A tiny recipe at its defaults, from 3,000 of the gantry's demonstrations to 200 scenes of the standard suite."""
    import octojax
    from octojax.evaluate.rates import Rate
    from octojax.recipes import resolve
    from octojax.sim.record import record

    only = None if resolve(recipe).data.instructions else "put the apple on the plate"
    with tempfile.TemporaryDirectory() as folder:
        start, processor = time.perf_counter(), time.process_time()
        data = record(Path(folder, "data"), "gantry", 3000, ["place"], only=only)
        policy = octojax.load(octojax.train(recipe, [data], out=Path(folder, "run")))
        rate = Rate.of(
            trial.success for trial in octojax.roll_out(policy, "tabletop", 200, env_args={"only": only}).trials
        )
        seconds, processor = time.perf_counter() - start, time.process_time() - processor
    return {
        "time": {"seconds": seconds, "processor_seconds": processor, "target": 1800, "met": seconds <= 1800},
        "standard suite": rate.to_json() | {"met": rate.value >= 0.8},
    }


def generalist(_: str | None) -> dict[str, Any]:
    """train/generalist.py at its defaults: one `gato-tiny` for the standard suite, CartPole and captions."""
    script = Path(__file__).parents[1] / "train/generalist.py"
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, script, folder], stdout=sys.stderr, check=True)
        seconds, found = time.perf_counter() - start, json.loads(Path(folder, "scores.json").read_text())
    for name in ("standard suite", "captions"):
        found[name]["met"] = found[name]["successes"] >= 0.8 * found[name]["trials"]
    found["cartpole"]["met"] = found["cartpole"]["mean_return"] >= 475  # Gymnasium's own threshold
    return {"time": {"seconds": seconds, "target": 3600, "met": seconds <= 3600}} | found


def spans(_: str | None, steps: int = 3000, seeds: int = 4, episodes: int = 2000) -> dict[str, Any]:
    """Held-out loss after the same training with a full shuffle and with the spans that object stores get.

    The data is the two robots with the longest episodes at the longest task, where a span is least varied.
    """
    import octojax
    from octojax.data.mixture import REMOTE_SPAN
    from octojax.sim.record import record
    from octojax.training.metrics import read_metrics

    def held_out_loss(out: Path, span: int, seed: int) -> float:
        settings = {"data.span": span, "seed": seed, "steps": steps, "validation_frames": 4096, "log_every": steps}
        settings |= {"validate_every": steps, "save_every": steps}
        line = read_metrics(octojax.train("octo-tiny", data, out=out / f"{span}-{seed}", overrides=settings))[-1]
        return statistics.mean(value for name, value in line.items() if name.startswith("validation/loss/"))

    with tempfile.TemporaryDirectory() as folder:
        data = [f"{record(Path(folder, robot), robot, episodes, ['place'])}=1" for robot in ("gantry", "picker")]
        full, spanned = ([held_out_loss(Path(folder), n, seed) for seed in range(seeds)] for n in (1, REMOTE_SPAN))
    rows = {"full shuffle": full, f"spans of {REMOTE_SPAN}": spanned}
    result: dict[str, Any] = {
        name: {"mean": statistics.mean(losses), "deviation": statistics.stdev(losses), "losses": losses}
        for name, losses in rows.items()
    }
    gap, noise = statistics.mean(spanned) - statistics.mean(full), statistics.stdev(full)
    return result | {"spans less full shuffle": {"gap": gap, "target": noise, "met": gap <= noise}}
