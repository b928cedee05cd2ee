"""Messages and progress bars. They go to standard error, so that standard output holds results alone."""

import time
from collections.abc import Iterable, Sequence
from operator import length_hint

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

_LOG_SECONDS = 30

# Paths, names and instructions are users' text, and must not be read as markup.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False)
stdout = Console(markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    stderr.print(message, soft_wrap=True)


def printable(text: str) -> str:
    """Users' text, with nothing in it that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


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
        disable=stderr.quiet or not stderr.is_terminal,
    )


def track[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """A bar on a terminal, and in a log a line every half minute. `total` is needed if `items` has no length."""
    with progress_bar() as bar:
        logged = time.monotonic()
        for done, item in enumerate(bar.track(items, total, description=description)):
            if bar.disable and time.monotonic() - logged > _LOG_SECONDS:
                say(f"{description}: {done:,} of {total or length_hint(items):,}")
                logged = time.monotonic()
            yield item


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], compact: bool = False) -> Table:
    """A narrow terminal folds its cells, and cuts none."""
    result = Table(*(Column(name, overflow="fold") for name in columns), box=box.SIMPLE_HEAD, pad_edge=False)
    result.collapse_padding, result.show_edge = compact, not compact
    for row in rows:
        result.add_row(*row)
    return result
