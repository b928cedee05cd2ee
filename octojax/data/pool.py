"""Opens every dataset that a config names, each under a name of its own."""

import os
from pathlib import Path
from typing import NamedTuple

from octojax.console import say
from octojax.data.config import DataConfig
from octojax.data.dataset import Dataset
from octojax.data.formats import dataset_name, open_folder
from octojax.data.members import Member, members
from octojax.data.oxe import registry_name
from octojax.data.robots import find_robot, known_name
from octojax.data.source import Source
from octojax.data.texts import TextDataset
from octojax.errors import OctojaxError, suggest
from octojax.robot import RobotSpec


class Opened(NamedTuple):
    name: str
    member: Member
    dataset: Dataset
    repaired: bool | None
    """The user's word on its colours."""

    def refuse_text(self, reason: str) -> None:
        if isinstance(self.dataset, TextDataset):
            raise OctojaxError(f"{self.dataset.folder} holds texts, and no robot's episodes. {reason}")

    def robot(self) -> RobotSpec:
        if isinstance(self.dataset, TextDataset):
            return self.dataset.spec
        return find_robot(self.dataset, self.member.config.robot, self.repaired, self.member.registered)


def _apart(member: Member, everyone: list[Member]) -> str:
    """A dataset's folder or file. Files of one name, as robomimic's are, also take the folders that they differ in."""
    name = dataset_name(member.folder)
    parents = [one.folder.parent.url for one in everyone if dataset_name(one.folder) == name and not one.folder.remote]
    if not (path := Path(member.folder.url)).is_file():
        return name
    return "_".join([*path.parent.relative_to(os.path.commonpath(parents)).parts, name])


def open_pool(config: DataConfig) -> list[Opened]:
    datasets = [(member, open_folder(member.folder, config.skip_corrupt)) for member in members(config)]
    plain = [known_name(dataset) or member.registered or dataset.name for member, dataset in datasets]
    # Copies of one dataset share the name in their metadata, so they go by their folders.
    names = [
        member.config.name or (name if plain.count(name) == 1 else _apart(member, [m for m, _ in datasets]))
        for (member, _), name in zip(datasets, plain, strict=True)
    ]
    if twice := [name for name in names if names.count(name) > 1]:
        raise OctojaxError(f"Two sources are called '{twice[0]}'. List it once, or set data.sources.0.name.")
    pool = [Opened(name, member, dataset, None) for name, (member, dataset) in zip(names, datasets, strict=True)]
    for name, answer in config.repaired.items():
        meant = [
            i for i, one in enumerate(pool) if name in (one.name, one.dataset.name) or registry_name(name) == one.name
        ]
        if not meant:
            raise OctojaxError(f"data.repaired names '{name}', which is not in the data. {suggest(name, names)}")
        if len(meant) > 1:
            raise OctojaxError(
                f"data.repaired must tell the copies of {name} apart: {', '.join(names[i] for i in meant)}."
            )
        pool[meant[0]] = pool[meant[0]]._replace(repaired=answer)
    return pool


def open_sources(config: DataConfig) -> list[Source]:
    """A filter may empty some of the datasets that one entry stands for, but not all of them."""
    sources = [Source(one.name, one.member, one.dataset, one.robot(), config) for one in open_pool(config)]
    for entry, named in enumerate(config.sources):
        group = [source for source in sources if source.member.entry == entry]
        if not any(len(source.pool) for source in group):
            raise OctojaxError(f"Nothing of '{named.path}' is left to train on: {'; '.join(group[0].notes())}.")
        if named.filter and named.filter.success and not any(source.spec.success for source in group):
            raise OctojaxError(f"'{named.path}' cannot be filtered by success: its robot spec has no success field.")
    if config.filter.success and not any(source.spec.success for source in sources):
        raise OctojaxError("The data cannot be filtered by success: no robot spec has a success field.")
    for source in sources:
        if not len(source.pool):
            say(f"{source.name} is left out: {'; '.join(source.notes())}.")
    sources = [source for source in sources if len(source.pool)]
    names = [source.name for source in sources]
    for key, given in (("shares", config.shares), ("subsets", config.subsets)):
        for name in sorted(given.keys() - names):
            raise OctojaxError(f"data.{key} names '{name}', which is not in the data. {suggest(name, names)}")
    return sources
