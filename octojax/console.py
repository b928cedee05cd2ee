"""Messages and progress bars. They go to standard error, so that standard output holds results alone."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich import box, progress
from rich.console import Console
from rich.table import Table

_Item = TypeVar("_Item")

# Paths, names and instructions are users' text, and must not be read as markup.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False)
stdout = Console(markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    stderr.print(message, soft_wrap=True)


def progress_bar() -> progress.Progress:
    """Shown on a terminal only."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=stderr,
        transient=True,
        refresh_per_second=2,
        disable=not stderr.is_terminal,
    )


def track(items: Sequence[_Item], description: str) -> Iterable[_Item]:
    with progress_bar() as bar:
        yield from bar.track(items, description=description)


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    result = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        result.add_row(*row)
    return result
