"""Opens a dataset with the reader for its format."""

from pathlib import Path
from typing import Any

from octojax.data.dataset import Dataset
from octojax.data.rlds import RldsDataset


def open_dataset(path: str | Path) -> Dataset:
    return RldsDataset(path)


def summarize(dataset: Dataset) -> dict[str, Any]:
    """Counts and fields as stored, before any relabelling."""

    def counts(episodes: range) -> dict[str, int]:
        return {"episodes": len(episodes), "steps": int(dataset.starts[episodes.stop] - dataset.starts[episodes.start])}

    return {
        "name": dataset.name,
        **counts(range(len(dataset.starts) - 1)),
        "splits": {name: counts(episodes) for name, episodes in dataset.splits.items()},
        "fields": {name: field.model_dump(mode="json") for name, field in dataset.fields.items()},
    }
