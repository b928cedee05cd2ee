"""Pictures of predicted chunks over the recorded actions."""

import math
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from octojax.evaluate.errors import unit
from octojax.evaluate.offline import chunks
from octojax.evaluate.offline.frames import Frames
from octojax.robot import RobotSpec
from octojax.robot.component import Component, spans


def _dimensions(spec: RobotSpec, actions: np.ndarray) -> Iterator[tuple[str, Component, np.ndarray]]:
    """The label, component and values `[...]` of each column of the robot's command, from actions `[..., a]`."""
    for name, span in spans(spec.action).items():
        part = spec.action[name]
        # Limits would hide a recorded value beyond them, but they also say which turn a wrapping joint lies in.
        values = (part if part.wraps else part.model_copy(update={"limits": None})).to_robot(actions[..., span])
        count, measure = values.shape[-1], unit(part)
        if part.form not in (None, "unknown"):
            measure = str(part.form) if count > 3 else f"{part.form}, {measure}"
        elif part.kind == "gripper":
            measure = f"open {part.open:g}, closed {part.closed:g}"
        axes = part.axes or ("xyz" if part.kind == "position" and count == 3 else range(count) if count > 1 else [""])
        for column, axis in enumerate(axes):
            yield f"{name} {axis}".strip() + f" ({measure})", part, values[..., column] * part.scale


def plot(frames: Frames, episode: int, steps: np.ndarray, predicted: np.ndarray, path: Path) -> None:
    """One episode, with the policy's chunks `[n, H, a]` from some of its steps `[n]`."""
    source, (first, end) = frames.source, frames.edges[episode : episode + 2]
    truth = list(_dimensions(frames.body.spec, source.steps["action"][first:end].astype(float)))
    times = np.where(chunks.recorded(frames, steps)[1], steps[:, None] - first + np.arange(predicted.shape[1]), np.nan)
    across = min(len(truth), 2 if len(truth) <= 8 else 4)
    down = math.ceil(len(truth) / across)
    figure = Figure(figsize=(max(8, 5 * across), 1.1 + 1.9 * down))
    margin = 1 / figure.get_figheight()
    grid = figure.add_gridspec(down, across, left=0.07, right=0.98, top=1 - margin, bottom=0.5 * margin, hspace=0.45)
    for number, ((label, part, true), (*_, ours)) in enumerate(
        zip(truth, _dimensions(frames.body.spec, predicted), strict=True)
    ):
        axes = figure.add_subplot(grid[number])
        axes.plot(true, ".-" if len(true) < 100 else "-", color="black", markersize=4, label="recorded")
        # One line with gaps draws much faster than a line for each chunk.
        x, y = (np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan).ravel() for values in (times, ours))
        axes.plot(x, y, color="C1", linewidth=1, alpha=0.7, label="predicted chunk")
        axes.plot(times[:, 0], ours[:, 0], ".", color="C3", markersize=4, label="its first step")
        if part.open is not None and part.closed is not None:  # or a gripper that stays put would be all noise
            axes.update_datalim([(0, part.open), (0, part.closed)])
        axes.set_title(label, fontsize=9, loc="left", y=1, parse_math=False)
        axes.set_xlabel("step" if number >= len(truth) - across else "")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.tick_params(labelsize=8)
        axes.grid(alpha=0.3)
    figure.legend(
        handles=axes.lines, loc="upper center", bbox_to_anchor=(0.5, 1 - 0.4 * margin), ncols=3, frameon=False
    )
    words = source.instructions[source.instruction_ids(np.array([first]))[0]]
    title = f"{source.name}, episode {episode}" + (f": {words}" if words else "")
    figure.suptitle(textwrap.shorten(title, 110), y=1 - 0.15 * margin, fontsize=11, parse_math=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        figure.savefig(path, dpi=100)
