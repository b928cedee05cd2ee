"""Which episodes of a dataset may stand for held-out ones."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from octojax.data.ledger import Ledger, marks
from octojax.data.source import HELD_OUT_SPLITS, Source
from octojax.errors import OctojaxError

Status = Literal["held out", "unseen", "unknown"]


class Choice(NamedTuple):
    episodes: np.ndarray  # [n] numbers in the dataset, by their marks
    available: int
    status: Status
    notes: list[str]


def choose(source: Source, ledgers: Sequence[Ledger | None], count: int) -> Choice:
    """Among the episodes that the source's filter leaves. They go by content, so a smaller count is a subset."""
    marked, usable, notes = marks(source), source.train.episodes, []
    if not usable.any():
        raise OctojaxError(f"The filter leaves nothing of {source.name}: {'; '.join(source.notes())}.")
    known = [ledger for ledger in ledgers if ledger]
    trained = np.zeros_like(usable)
    for ledger in known:
        trained |= usable & ledger.may_have_trained_on(marked)
    if not (clean := usable & ~trained).any():
        raise OctojaxError(
            f"The policy was trained on all {usable.sum():,} episodes of {source.name} in '{source.filter.split}', so "
            "none is held out. Evaluate on newly recorded episodes, or train with data.validation_share above 0."
        )

    status: Status = "unseen"
    listed = [held for ledger in known if (held := clean & ledger.lists(marked)).any()]
    if listed and (trained.any() or (listed[-1] == clean).all()):
        clean, status = listed[-1], "held out"
    elif trained.any():
        notes.append(f"{trained.sum():,} episodes are left out as ones that training may have used.")
        if (alarms := sum(ledger.false_alarms for ledger in known)) > 1e-3:
            notes.append(f"Its training set is so large that {alarms:.1%} of new episodes are taken for those too.")
    if None in ledgers:
        own = next((name for name in HELD_OUT_SPLITS if name in source.dataset.splits), "")
        within = clean & np.isin(np.arange(len(clean)), source.dataset.splits.get(own, ()))
        if status == "unseen" and source.filter.split == "all" and within.any():
            clean = within
            notes.append(f"The episodes are from the dataset's own '{own}' split.")
        if known:
            notes.append("Fine-tuning did not train on these episodes. What is unknown is the data of its base.")
        status = "unknown"

    numbers = np.flatnonzero(clean)
    numbers = numbers[np.unique(marked[numbers], return_index=True)[1]]  # copies are not independent
    if min(count, len(numbers)) == 1:
        notes.append("One episode gives no interval, so it can't show that the policy beats a baseline.")
    return Choice(numbers[:count], len(numbers), status, notes)
