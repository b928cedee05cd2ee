"""From what a user names (paths, URLs, data roots, registry datasets, mixtures and their files) to the datasets."""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from octojax.data import hub, mixture_file
from octojax.data.config import DataConfig, SourceConfig
from octojax.data.formats import dataset_name, datasets_under, find_datasets, holds_texts
from octojax.data.oxe import DATASETS, MIXTURES, registry_name
from octojax.data.storage import Folder
from octojax.errors import OctojaxError, suggest


class Member(NamedTuple):
    folder: Folder
    config: SourceConfig
    entry: int
    """The position in `data.sources` of the entry that brought it."""
    multiplier: float = 1.0
    """Its multiplier within a named mixture."""
    registered: str | None = None
    """The registry's name for it, if it was asked for by name."""
    share: float | None = None
    """Its share within a mixture file."""


def named_datasets(name: str) -> Mapping[str, float]:
    """The multiplier of each registry dataset that a name stands for. Empty if the registry doesn't know it."""
    return MIXTURES.get(name) or ({known: 1.0} if (known := registry_name(name)) else {})


def members(config: DataConfig) -> list[Member]:
    if not config.sources:
        raise OctojaxError("There is no data to read. Name at least one dataset with --data.")
    found = []
    for entry, source in enumerate(config.sources):
        if source.path.lower().endswith(mixture_file.SUFFIXES):
            group = _from_file(source, entry)
        elif config.data_dir and (named := named_datasets(source.path)):
            group = _from_registry(Folder(config.data_dir), named, source, entry)
        else:
            folders = {folder: dataset_name(folder) for folder in _from_path(source.path, config.data_dir)}
            left_out = _left_out(source, list(folders.values()))
            group = [Member(folder, source, entry) for folder, name in folders.items() if name not in left_out]
        if len(group) > 1 and source.name:
            raise OctojaxError(f"'{source.path}' stands for {len(group)} datasets, so it takes no name.")
        found += group
    return found


def _left_out(source: SourceConfig, names: list[str]) -> set[str]:
    left_out = {name if name in names else registry_name(name) or name for name in source.without}
    for name in left_out.difference(names):
        raise OctojaxError(f"'{source.path}' has no dataset '{name}' to leave out. {suggest(name, names)}")
    if len(left_out) == len(set(names)):
        raise OctojaxError(f"Every dataset of '{source.path}' is left out.")
    return left_out


def _from_file(source: SourceConfig, entry: int) -> list[Member]:
    """What the entry itself sets takes the place of the file's setting, for each dataset."""
    found, (listed, file) = [], mixture_file.read(source.path)
    names = [one.name or dataset_name(Folder(one.path)) for one in listed]
    left_out = _left_out(source, names)
    for number, (one, name) in enumerate(zip(listed, names, strict=True)):
        if name in left_out:
            continue
        try:
            folder, *others = find_datasets(one.path)
            if others:
                raise OctojaxError(f"{one.path} holds {1 + len(others)} datasets. List each with a weight of its own.")
        except OctojaxError as error:
            raise type(error)(f"{file.place('sources', number, 'path')}: {error}") from None
        unset = {key: value for key, value in one if key != "weight" and getattr(source, key) is None}
        found.append(Member(folder, source.model_copy(update=unset), entry, share=one.weight))
    return found


def _holds_data(folder: Folder) -> bool:
    return bool(datasets_under(folder)) or holds_texts(folder)


def _from_path(path: str, data_dir: str | None) -> list[Folder]:
    relative = "://" not in path and not path.startswith((".", "~", "/"))
    if relative and data_dir and _holds_data(Folder(data_dir) / path):
        return find_datasets(Folder(data_dir).path(path))
    if relative and "/" not in path and not _holds_data(Folder(path)):
        if named_datasets(path):
            raise OctojaxError(f"'{path}' is a name in the registry. Say where the datasets lie with --data-dir.")
        names = [*MIXTURES, *DATASETS]
        hint = suggest(path, names, otherwise=f"The named mixtures are {', '.join(MIXTURES)}.")
        raise OctojaxError(f"There is no dataset at {Folder(path)}, and the registry has no '{path}'. {hint}")
    if relative and data_dir and not hub.repository(path, data_dir):
        return find_datasets(Path(path))
    return find_datasets(path)


def _from_registry(root: Folder, named: Mapping[str, float], source: SourceConfig, entry: int) -> list[Member]:
    left_out = _left_out(source, list(named))
    folders = {name: _look_up(root, name) for name in named if name not in left_out}
    if missing := [name for name, folder in folders.items() if folder is None]:
        raise OctojaxError(
            f"{root} lacks {', '.join(missing)}. Fetch what is missing with: octojax data download NAME FOLDER"
            + (f"\nOr leave it out: --set 'data.sources.{entry}.without=[NAME]'" if len(named) > len(missing) else "")
        )
    return [Member(folder, source, entry, named[name], name) for name, folder in folders.items() if folder]


def _look_up(root: Folder, name: str) -> Folder | None:
    """The published version if it is there, else the only one."""
    entry = DATASETS[name]
    for folder in (root / alias for alias in (name, *entry.aliases)):
        if published := datasets_under(folder / posixpath.basename(entry.url), depth=0):
            return published[0]
        if datasets_under(folder, depth=1):
            return find_datasets(folder.url)[0]
    return None
