"""Checks on whole episodes: their instructions, their lengths, and copies of them."""

from collections.abc import Iterator

import numpy as np

from octojax.data.audit.report import Finding, counted, listed
from octojax.data.audit.sample import Episodes
from octojax.data.dataset import SEPARATOR, Dataset
from octojax.data.steps import CHUNK, field_rows, text_ids
from octojax.robot import RobotSpec

PLACEHOLDERS = frozenset(["n/a", "na", "nan", "none", "null", "unknown", "no instruction", "no language"])
MOST_TEXTS = 100_000
"""With more different instructions than this, only the sample's are read."""
_SHORTEST = 3
"""Shorter episodes may have the same states and actions by chance."""


def _grade(text: str) -> int:
    """0 for nothing, 1 for a placeholder and 2 for an instruction."""
    wordings = {wording.strip().lower().rstrip(".") for wording in text.split(SEPARATOR)} - {""}
    return bool(wordings) + (not wordings <= PLACEHOLDERS)


def check_language(sample: Episodes) -> Iterator[Finding]:
    dataset, spec = sample.dataset, sample.spec
    if not spec.instruction_fields:
        texts = [name for name, field in dataset.fields.items() if field.kind == "text"]
        remedy = (
            f"If one of {listed(texts)} holds it, declare that." if texts else "Only goal images can name its tasks."
        )
        yield Finding("note", "language", "instruction", f"The spec declares no instruction. {remedy}")
        return
    strings = {field: dataset.text(field)[1] for field in spec.instruction_fields}
    tables = {field: np.full(len(texts), -1, np.int8) for field, texts in strings.items()}

    def grades(field: str, steps: np.ndarray) -> np.ndarray:
        ids, table = text_ids(dataset, field, steps), tables[field]
        for number in np.unique(ids[table[ids] < 0]).tolist():
            table[number] = _grade(strings[field][number])
        return table[ids]

    whole, total = sum(map(len, strings.values())) <= MOST_TEXTS, int(dataset.starts[-1])
    every = (np.arange(start, min(start + CHUNK, total)) for start in range(0, total, CHUNK))
    counts, firsts = np.zeros((2, 3), int)
    for steps in every if whole else [sample.stored]:
        best = np.max([grades(field, steps) for field in strings], axis=0)
        firsts = np.where(counts, firsts, [steps[np.argmax(best == grade)] for grade in range(3)])
        counts += np.bincount(best, minlength=3)
    seen = counted(counts.sum(), "step" if whole else "sampled step")
    problems = (
        ("no instruction", "Label them, or leave them out with data.filter.language=true."),
        ("a placeholder such as 'N/A' for an instruction", "A model takes it for a task, so label or empty it."),
    )
    for count, first, (problem, remedy) in zip(counts, firsts, problems, strict=False):
        if count:
            message = (
                f"{count:,} of {seen} ({count / counts.sum():.1%}) have {problem}, first at {dataset.locate(first)}."
            )
            yield Finding("warning", "language", "instruction", f"{message} {remedy}")
    if not counts[:2].any():
        yield Finding("passed", "language", "instruction", f"Each of {seen} has one.")


def check_lengths(dataset: Dataset) -> Iterator[Finding]:
    lengths = np.diff(dataset.starts)
    if len(empty := np.flatnonzero(lengths == 0)):
        message = f"{len(empty):,} of {len(lengths):,} have no steps, and training skips them: numbers {listed(empty)}."
        yield Finding("note" if lengths.any() else "error", "empty", "episodes", message)


def members(dataset: Dataset, split: str) -> np.ndarray:
    """The numbers `[e]` of a split's episodes that have steps."""
    span = dataset.splits[split]
    return span.start + np.flatnonzero(np.diff(dataset.starts[span.start : span.stop + 1]))


def check_splits(dataset: Dataset, spec: RobotSpec) -> Iterator[Finding]:
    if "train" not in dataset.splits:
        yield Finding("unchecked", "shared-episodes", "splits", "There is no 'train' split.")
        return
    keys, train = dataset.episode_keys, members(dataset, "train")

    def some(chosen: np.ndarray, among: np.ndarray) -> str:
        place = dataset.locate(int(dataset.starts[chosen[0]]))
        return f"{len(chosen):,} of its {counted(len(among), 'episode')} (the first at {place})"

    if len(repeats := np.delete(train, np.unique(keys[train], return_index=True)[1])):
        message = (
            f"{some(repeats, train)} repeat an earlier one exactly, which gives it more weight. Remove the copies."
        )
        yield Finding("note", "repeated-episodes", "split train", message)
    if not (others := [split for split in dataset.splits if split != "train"]):
        yield Finding("unchecked", "shared-episodes", "splits", "There is only 'train', so training holds out its own.")
    for split in others:
        held, subject = members(dataset, split), f"split {split}"
        copied = np.isin(keys[held], keys[train])
        retold = _same_motion(dataset, spec, held[~copied], train)
        remedy = "Scores on them measure memory, so remove them from one split."
        if copied.any():
            yield Finding(
                "error", "shared-episodes", subject, f"{some(held[copied], held)} are also in 'train'. {remedy}"
            )
        if len(retold):
            message = (
                f"{some(retold, held)} have the very states and actions of one in 'train', though other fields differ."
            )
            yield Finding("warning", "shared-episodes", subject, f"{message} {remedy}")
        if not (copied.any() or len(retold)):
            yield Finding("passed", "shared-episodes", subject, f"None of its {len(held):,} episodes is in 'train'.")


def _same_motion(dataset: Dataset, spec: RobotSpec, held: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Those of the episodes `held` `[e]` in which the robot moves exactly as in one of `train`."""
    starts = dataset.starts
    held = held[starts[held + 1] - starts[held] >= _SHORTEST]
    if not (spec.state and len(held) and len(train)):
        return held[:0]

    def numbers(rows: np.ndarray | slice) -> np.ndarray:
        return np.concatenate(list(field_rows(dataset, spec, rows).values()), axis=1, dtype=np.float64).view(np.uint64)

    def sketch(episodes: np.ndarray) -> np.ndarray:
        """A hash of each episode's length and middle step."""
        bits = numbers((starts[episodes] + starts[episodes + 1]) // 2)
        weights = np.random.default_rng(0).integers(1 << 63, size=bits.shape[1], dtype=np.uint64) | np.uint64(1)
        return (bits ^ bits >> np.uint64(32)) @ weights + (starts[episodes + 1] - starts[episodes]).astype(np.uint64)

    ours, theirs = (
        np.concatenate([sketch(part) for part in np.array_split(x, len(x) // CHUNK + 1)]) for x in (held, train)
    )
    order = np.argsort(theirs)
    nearest = order[np.searchsorted(theirs, ours, sorter=order).clip(max=len(order) - 1)]
    alike, found = theirs[nearest] == ours, []
    for episode, twin in zip(held[alike], train[nearest[alike]], strict=True):
        one, other = (numbers(slice(*starts[number : number + 2])) for number in (episode, twin))
        if np.array_equal(one, other) and (one != one[0]).any():
            found.append(episode)
    return np.array(found, int)
