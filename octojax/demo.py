"""The whole product in miniature: record, pretrain on the mixture, roll out, report."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import octojax
from octojax.checkpoint.place import Place
from octojax.console import say
from octojax.data.formats import open_dataset
from octojax.errors import OctojaxError
from octojax.evaluate.figures import plot_curves, save_gif
from octojax.evaluate.rates import Rate
from octojax.evaluate.rollout import Episode
from octojax.sim.record import record
from octojax.sim.suite import run_suite
from octojax.sim.tasks import SKILLS
from octojax.training.metrics import read_metrics

ROBOTS = ("gantry", "scara", "duo")
SWAPPED = "all, with another scene's instruction"


@dataclass
class Results:
    """Episodes by robot and skill, with the right instruction and with another scene's."""

    told: dict[tuple[str, str], list[Episode]]
    swapped: dict[tuple[str, str], list[Episode]]

    def rates(self) -> dict[str, dict[str, Rate]]:
        """By task and then by robot, each with an `all`."""

        def rate(episodes: dict[tuple[str, str], list[Episode]], robot: str, skill: str) -> Rate:
            chosen = [found for (r, s), found in episodes.items() if robot in (r, "all") and skill in (s, "all")]
            return Rate.of(episode.success for found in chosen for episode in found)

        rows = {skill: (self.told, skill) for skill in (*SKILLS, "all")}
        rows[SWAPPED] = (self.swapped, "all")
        return {
            name: {robot: rate(of, robot, skill) for robot in (*ROBOTS, "all")} for name, (of, skill) in rows.items()
        }

    def to_json(self) -> dict[str, Any]:
        return {task: {robot: rate.to_json() for robot, rate in row.items()} for task, row in self.rates().items()}

    def to_markdown(self) -> str:
        rows = [["task", *ROBOTS, "all"], *([task, *map(str, row.values())] for task, row in self.rates().items())]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths, strict=True)) + " |" for row in rows]
        return "\n".join(["Success on unseen scenes, with 95% intervals:", "", *lines])


def _recordings(folder: Path, episodes: int) -> Sequence[str]:
    for robot in ROBOTS:
        if not any((folder / robot).glob("[!.]*")):
            say(f"Recording {episodes:,} demonstrations by the {robot} robot")
            record(folder / robot, robot, episodes)
        elif (found := len(open_dataset(folder / robot).splits["train"])) != episodes:
            raise OctojaxError(f"{folder / robot} holds {found} episodes, not {episodes}. Choose another --out.")
    return [f"{folder / robot}=1" for robot in ROBOTS]


def run(out: Path, steps: int | None = None, episodes: int = 3000, scenes: int = 100) -> Results:
    """Run again on the same folder, it reuses the recordings and resumes the training."""
    if Place(out).remote:
        raise OctojaxError(
            f"The demo records its data beside its run, so it needs a folder on disk, and not {Place(out)}."
        )
    data = _recordings(out / "data", episodes)
    policy = octojax.load(octojax.train("octo-tiny", data, out=out, overrides={"steps": steps} if steps else None))
    say("Rolling the policy out")
    pairs = [(robot, skill) for robot in ROBOTS for skill in SKILLS]
    results = Results(
        told={pair: run_suite(policy, *pair, scenes, filmed=1) for pair in pairs},
        swapped={pair: run_suite(policy, *pair, scenes // 2, swap=True) for pair in pairs},
    )
    (out / "success.json").write_text(json.dumps(results.to_json(), indent=1))
    (out / "success.md").write_text(results.to_markdown() + "\n")
    plot_curves(read_metrics(out), out / "curves.png")
    save_gif([[results.told[robot, skill][0] for skill in SKILLS] for robot in ROBOTS], out / "rollouts.gif")
    say(f"Wrote success.md, curves.png and rollouts.gif in {out}")
    return results
