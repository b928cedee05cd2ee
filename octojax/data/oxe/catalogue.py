"""Where each dataset is published, and how the named mixtures weigh them. Each name is also a built-in robot."""

from typing import NamedTuple


class Entry(NamedTuple):
    url: str
    """The published folder that holds the shards."""
    aliases: tuple[str, ...] = ()
    """Other names that its folder or its metadata goes by."""


DATASETS: dict[str, Entry] = {
    "bridge_dataset": Entry(
        "https://rail.eecs.berkeley.edu/datasets/bridge_release/data/tfds/bridge_dataset/1.0.0", ("bridge_orig",)
    ),
}

MIXTURES: dict[str, dict[str, float]] = {"everything": dict.fromkeys(DATASETS, 1.0)}
"""Each dataset's multiplier on its number of training steps."""


def registry_name(name: str) -> str | None:
    return next((known for known, entry in DATASETS.items() if name in (known, *entry.aliases)), None)
