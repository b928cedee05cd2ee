"""Finds the datasets at a path or URL, and opens each with the reader for its format."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from octojax.console import say
from octojax.data import hub
from octojax.data.dataset import Dataset, Field
from octojax.data.recorded import RecordedDataset, detect
from octojax.data.rlds import RldsDataset
from octojax.data.rlds.metadata import INFO, is_rlds
from octojax.data.storage import Folder
from octojax.data.texts import SUFFIXES, TextDataset, text_files
from octojax.errors import OctojaxError


def datasets_under(folder: Folder, depth: int = 3) -> list[Folder]:
    """The datasets at or under a path. One that is a single file is named by a `Folder` too."""
    if is_rlds(folder):
        return [folder]
    found = [] if folder.remote else [Folder(path) for path in detect.datasets_at(Path(folder.url))]
    if found and detect.format_of(Path(folder.url)) in ("lerobot", "replay"):
        return found
    try:
        children = folder.folders() if depth and not (found and Path(folder.url).is_file()) else []
    except FileNotFoundError:
        return []
    return found + [one for child in children for one in datasets_under(child, depth - 1)]


def holds_texts(folder: Folder) -> bool:
    """Text counts only where it is named itself and no robot's data lies, which may well have such files beside it."""
    return not folder.remote and bool(text_files(Path(folder.url))) and not datasets_under(folder)


def find_datasets(path: str | os.PathLike[str]) -> list[Folder]:
    """One for a dataset's folder, file or Hub id, and all of them for a data root."""
    folder = Folder(named.fetch() if isinstance(path, str) and (named := hub.repository(path)) else path)
    if holds_texts(folder):
        return [folder]
    if not (found := datasets_under(folder)):
        if not (folder.remote or os.path.exists(folder.url)):  # noqa: PTH110
            raise OctojaxError(f"There is no dataset at {folder}.")
        raise OctojaxError(
            f"{folder} is not an RLDS dataset: there is no {INFO} in it, or up to three folders down. "
            + (
                "LeRobot, HDF5, zarr and text data is read from disk only: copy it there first."
                if folder.remote
                else f"Nor is there LeRobot's {detect.LEROBOT_INFO}, a zarr replay buffer or an HDF5 file of episodes, "
                "nor does it hold a JSON Lines or Parquet file of texts."
            )
        )
    # Of a folder and a link to it, such as `latest`, the one that is named as a version stands for both.
    by_place = {one.real.url: one for one in sorted(found, key=lambda one: is_version(one.name))}
    if found[0].url != folder.url:
        tops = {one.url.removeprefix(folder.url).strip("/").partition("/")[0] for one in found}
        if others := [child.name for child in folder.folders() if child.name not in tops]:
            say(f"Left out of {folder}, because they hold no dataset: {', '.join(others)}")
    found = [one for one in found if one in by_place.values()]
    versions = [version for version in found if is_version(version.name)]
    for parent, count in Counter(version.parent.url for version in versions).items():
        if count > 1:
            names = ", ".join(version.name for version in versions if version.parent.url == parent)
            raise OctojaxError(f"{parent} holds {names}. Name one of those folders.")
    return found


def is_version(name: str) -> bool:
    return name.replace(".", "").isdigit() and "." in name


def dataset_folder(version: Folder) -> Folder:
    """The folder that bears a dataset's name."""
    return version.parent if is_version(version.name) else version


def dataset_name(folder: Folder) -> str:
    """As its folder or file has it."""
    path = Path(dataset_folder(folder).url)
    return path.stem if path.suffix.lower() in SUFFIXES else detect.name_of(path)


def open_dataset(path: str | os.PathLike[str], skip_corrupt: bool = False) -> Dataset:
    if len(found := find_datasets(path)) > 1:
        names = ", ".join(dataset_name(folder) for folder in found)
        raise OctojaxError(f"{path} holds {len(found)} datasets. Name one of: {names}.")
    return open_folder(found[0], skip_corrupt)


def open_folder(folder: Folder, skip_corrupt: bool = False) -> Dataset:
    """Opens one of the results of `find_datasets`."""
    if is_rlds(folder):
        return RldsDataset(folder, skip_corrupt)
    return (TextDataset if holds_texts(folder) else RecordedDataset)(Path(folder.url), skip_corrupt)


def summarize(dataset: Dataset) -> dict[str, Any]:
    """Counts and fields as stored, before any relabelling."""

    def counts(episodes: range) -> dict[str, int]:
        return {"episodes": len(episodes), "steps": int(dataset.starts[episodes.stop] - dataset.starts[episodes.start])}

    return {
        "name": dataset.name,
        **counts(range(len(dataset.starts) - 1)),
        "skipped": dataset.skipped,
        "rate_hz": dataset.rate_hz,
        "notes": list(dataset.notes),
        "splits": {name: counts(episodes) for name, episodes in dataset.splits.items()},
        "fields": {
            name: field.model_dump(mode="json", include=set(Field.model_fields))
            for name, field in dataset.fields.items()
        },
    }
