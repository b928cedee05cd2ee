"""Pictures of a run: its curves, and its rollouts as a GIF."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from octojax.evaluate.rollout import Episode

_CAPTION, _PAUSE, _FRAME_MS = 16, 6, 150


def plot_curves(lines: Sequence[Mapping[str, float]], path: Path) -> None:
    """Training and validation loss for each source, from the lines of `metrics.jsonl`."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    names = [key.removeprefix("share/") for key in lines[-1] if key.startswith("share/")]
    for number, name in enumerate(names):
        for key, style, label in ((f"loss/{name}", "-", name), (f"validation/loss/{name}", "o", f"{name}, held out")):
            if points := [(line["step"], line[key]) for line in lines if key in line]:
                axes.plot(
                    *zip(*points, strict=True), style, color=f"C{number}", label=label.replace("$", r"\$"), markersize=4
                )
    axes.set(xlabel="step", ylabel="loss", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=120)


def save_gif(grid: Sequence[Sequence[Episode]], path: Path) -> None:
    """Filmed episodes side by side, each under its instruction, which turns green or red when it ends."""
    height, width = grid[0][0].frames[0].shape[:2]
    pictures = []
    for t in range(max(len(episode.frames) for row in grid for episode in row) + _PAUSE):
        picture = Image.new("RGB", (len(grid[0]) * (width + 2), len(grid) * (height + _CAPTION)), "white")
        for y, row in enumerate(grid):
            for x, episode in enumerate(row):
                left, top, last = x * (width + 2), y * (height + _CAPTION), len(episode.frames) - 1
                picture.paste(Image.fromarray(episode.frames[min(t, last)]), (left, top + _CAPTION))
                colour = "black" if t < last else "green" if episode.success else "red"
                ImageDraw.Draw(picture).text((left + 3, top + 2), episode.instruction, fill=colour)
        pictures.append(picture)
    pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=_FRAME_MS, loop=0)
