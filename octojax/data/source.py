"""One dataset as a member of a mixture: its robot, its steps, and which episodes are filtered or held out."""

from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from octojax.codecs.normalizer import Statistics
from octojax.console import say
from octojax.data import order
from octojax.data.cache import digest
from octojax.data.config import DataConfig, Subset
from octojax.data.dataset import Dataset
from octojax.data.members import Member
from octojax.data.prompts import plain
from octojax.data.rlds.metadata import import_tfds
from octojax.data.steps import prepare_steps
from octojax.data.targets import mask_digest, statistics
from octojax.errors import CorruptRecordError, OctojaxError
from octojax.robot import RobotSpec, relabel

HELD_OUT_SPLITS = ("val", "validation", "test")


class Places(NamedTuple):
    """N places in episodes, as rows of a source's prepared steps."""

    step: np.ndarray  # [N]
    first: np.ndarray  # [N] the episode's first step
    last: np.ndarray  # [N]
    reach: np.ndarray  # [N] the episode's last step within the place's span
    far: np.ndarray  # [N] a step past `reach`, if there is one, that the whole span shares as a goal


class Split:
    """The steps of some episodes, numbered from 0."""

    def __init__(self, episodes: np.ndarray, lengths: np.ndarray) -> None:
        self.episodes = episodes  # [E] bool
        self._firsts = (np.cumsum(lengths) - lengths)[episodes]
        self._edges = np.concatenate([[0], np.cumsum(lengths[episodes])])

    def __len__(self) -> int:
        return int(self._edges[-1])

    def places(self, numbers: np.ndarray, ahead: np.ndarray | int = 0, chance: np.ndarray | float = 0.0) -> Places:
        """`ahead` `[N]` counts the later steps of each one's span, and the uniform `chance` `[N]` picks `far`."""
        episode = np.searchsorted(self._edges, numbers, side="right") - 1
        first, start = self._firsts[episode], self._edges[episode]
        step, last = first + numbers - start, first + self._edges[episode + 1] - start - 1
        reach = np.minimum(step + ahead, last)
        return Places(step, first, last, reach, later_step(reach, last, chance))


def later_step(step: np.ndarray, last: np.ndarray, chance: np.ndarray | float) -> np.ndarray:
    """One of the steps `[N]` after `step` up to `last`, picked by a uniform `chance`, or `last` if there is none."""
    return np.minimum(step + 1 + (chance * (last - step)).astype(int), last)


class Source:
    """`pool` is what the filter leaves for training, which may be nothing, and `train` the part that is drawn from."""

    def __init__(self, name: str, member: Member, dataset: Dataset, spec: RobotSpec, config: DataConfig) -> None:
        self.member, self.config, self.filter = member, member.config, member.config.filter or config.filter
        self.name, self.dataset, self.spec = name, dataset, spec
        self._horizon, self.is_text = config.horizon, not spec.action
        self.steps = prepare_steps(self.dataset, self.spec, self.filter.moving and not self.is_text)
        self.instructions: list[str] = self.steps.notes["instructions"]
        self.dropped = {"corrupt": self.dataset.skipped}
        """How many episodes are left out, by the reason."""

        pool, validation = self._filter(*self._split_episodes(config), config)
        self.pool, self.validation = (Split(episodes, self.steps["lengths"]) for episodes in (pool, validation))
        drawn = self.subset(config.subsets[name]) if name in config.subsets else pool
        train = drawn & any(config.shares.get(name, [not config.shares]))
        self.train = self.pool if np.array_equal(train, pool) else Split(train, self.steps["lengths"])
        self.dropped["outside the subset"] = int((pool & ~drawn).sum())
        # Values are compared only where nothing else fixes them, because machines differ in the last bit.
        values = self.steps.notes["checksum"] if relabel.is_custom(spec) else None
        declared = spec.model_dump(exclude_defaults=True, exclude={"client"})
        self.fingerprint = digest(dataset.fingerprint, declared, self.filter.moving, mask_digest(pool), values)
        self.language_share = float(self.steps["spoken"][pool].sum() / max(len(self.pool), 1))
        """The share of training steps that have an instruction."""

    def statistics(self, role: str, *others: Source) -> Statistics:
        """Of `state` or `action`, as the model gets it, over its pool and those of the robot's `others`."""
        return statistics([(one.steps, one.pool.episodes) for one in (self, *others)], self.spec, role, self._horizon)

    def subset(self, rules: Subset) -> np.ndarray:
        """The mask `[E]` of those episodes of the pool."""
        kept = self.pool.episodes.copy()
        if rules.instructions or rules.tasks < 1:
            tasks = self.tasks()
            known = sorted(set(tasks[kept]) - {""}, key=lambda task: order.stream_key("tasks", task))
            patterns = [plain(pattern) for pattern in rules.instructions or "*"]
            if not (chosen := [task for task in known if any(fnmatchcase(task, pattern) for pattern in patterns)]):
                raise OctojaxError(
                    f"No instruction of {self.name} matches {' or '.join(map(repr, patterns))}. "
                    + (f"It has, for example, {known[0]!r}." if known else "It has none, and so no tasks to choose.")
                )
            wanted = set(chosen[: max(1, round(rules.tasks * len(chosen)))])
            kept &= [task in wanted for task in tasks]
        if rules.episodes:
            ranks, _ = _ranks(self.dataset.episode_keys, kept, "fraction")
            kept[np.flatnonzero(kept)[np.argsort(ranks[kept], kind="stable")[rules.episodes :]]] = False
        return kept

    def tasks(self) -> np.ndarray:
        """The first instruction of each episode `[E]`, in plain form. It is empty where there is none."""
        spoken, ids = self.steps["spoken"], self.steps["wordings"][:, 0]
        firsts = np.append(ids[ids > 0], 0)[np.cumsum(spoken) - spoken] * (spoken > 0)
        return np.array([plain(text) for text in self.instructions], object)[firsts]

    def notes(self) -> list[str]:
        """What was done to the data, in words."""
        notes = [*self.dataset.notes]
        notes += [f"{count:,} episodes left out: {reason}" for reason, count in self.dropped.items() if count]
        if self.spec.stride != 1:
            notes.append(f"resampled from {self.spec.rate_hz:g} Hz to {self.spec.resample_hz:g} Hz")
        if offsets := [name for name, part in self.spec.action.items() if part.relative_to]:
            notes.append(f"learned relative to the state at each chunk's start: {', '.join(offsets)}")
        if self.filter.success and not self.spec.success:
            notes.append("has no success label, so no episode is left out as failed")
        if flipped := [name for name, camera in self.spec.cameras.items() if camera.colour == "bgr"]:
            notes.append(f"turned from BGR to RGB: {', '.join(flipped)}")
        if mended := [name for name, camera in self.spec.cameras.items() if camera.published and name not in flipped]:
            notes.append(f"published as BGR, and taken as already repaired in this copy: {', '.join(mended)}")
        return notes

    def instruction_ids(self, steps: np.ndarray, chance: np.ndarray | float = 0.0) -> np.ndarray:
        """The position in `instructions` `[N]` at each prepared step `[N]`. A uniform `chance` picks among several."""
        first, count = self.steps["wordings"][steps].T
        return first + (chance * count).astype(int)

    def _split_episodes(self, config: DataConfig) -> tuple[np.ndarray, np.ndarray]:
        """Masks `[E]` of the training and validation episodes. No episode, nor a copy of it, is in both."""
        keys, usable = self.dataset.episode_keys, self.steps["lengths"] > 0
        if not (train := usable & _episodes_in(self.dataset, self.filter.split)).any():
            raise OctojaxError(f"{self.dataset.folder} has no steps to train on in '{self.filter.split}'.")
        share = config.validation_share if self.config.validation_share is None else self.config.validation_share
        if not share:
            return train, np.zeros_like(train)

        if own := next((name for name in HELD_OUT_SPLITS if name in self.dataset.splits), None):
            held = usable & _episodes_in(self.dataset, own) & ~train
            if (copies := held & np.isin(keys, keys[train])).any():
                say(f"{self.name}: {copies.sum()} episodes of '{own}' are also in 'train', so they are not held out.")
            if (validation := held & ~copies).any():
                return train, validation

        # Chosen by content alone, so that runs with different seeds, mixtures and filters hold out the same episodes.
        ranks, distinct = _ranks(keys, train, "validation")
        count = min(max(1, round(share * distinct)), distinct - 1) if distinct >= config.validate_from else 0
        if not count:
            say(
                f"{self.name} has too few episodes to hold one out (under {config.validate_from}): it is not validated."
            )
        return train & (ranks >= count), train & (ranks < count)

    def _filter(self, train: np.ndarray, validation: np.ndarray, config: DataConfig) -> tuple[np.ndarray, np.ndarray]:
        rules = self.filter
        kept = train | validation

        def drop(reason: str, episodes: np.ndarray) -> None:
            self.dropped[reason] = self.dropped.get(reason, 0) + int((kept & episodes).sum())
            kept[episodes] = False

        if self.spec.drop_failures if rules.success is None else rules.success:
            drop("failed", ~self.steps["success"])
        if rules.language and not self.is_text:
            drop("without language", self.steps["spoken"] == 0)
        state, action, anchors = self.steps["broken"].T
        state = state if config.state else anchors
        if (broken := kept & ((action >= 0) | (state >= 0))).any() and not config.skip_corrupt:
            first = broken.argmax()
            what, step = ("action", action[first]) if action[first] >= 0 else ("state", state[first])
            raise CorruptRecordError(
                f"The {what} at {self.dataset.locate(step)} holds a NaN, an infinity or an impossible rotation. "
                "Repair or remove that episode."
            )
        drop("corrupt", broken)
        if rules.fraction < 1:
            ranks, distinct = _ranks(self.dataset.episode_keys, train & kept, "fraction")
            drop("outside the fraction", train & (ranks >= max(1, round(rules.fraction * distinct))))
        return train & kept, validation & kept


def _ranks(keys: np.ndarray, episodes: np.ndarray, purpose: str) -> tuple[np.ndarray, int]:
    """A random rank `[E]` for each of the chosen `episodes` that copies share, and how many ranks there are."""
    distinct, places = np.unique(order.uniform(order.stream_key(purpose), keys[episodes], 1)[:, 0], return_inverse=True)
    ranks = np.zeros(len(keys), np.int64)
    ranks[episodes] = places
    return ranks, len(distinct)


def _episodes_in(dataset: Dataset, split: str) -> np.ndarray:
    """The mask `[E]` of a split, given in TFDS's syntax."""
    mask, parts = np.zeros(len(dataset.episode_keys), bool), [(split, slice(None))]
    if split == "all":
        parts = [(name, slice(None)) for name in dataset.splits]
    elif split not in dataset.splits:
        tfds = import_tfds()
        known = {name: tfds.core.SplitInfo(name, [len(episodes)], 0) for name, episodes in dataset.splits.items()}
        try:
            found = tfds.core.splits.AbstractSplit.from_spec(split).to_absolute(known)
        except AssertionError, KeyError, ValueError:
            sizes = ", ".join(f"{name} ({len(episodes):,} episodes)" for name, episodes in dataset.splits.items())
            raise OctojaxError(
                f"{dataset.folder} has no split '{split}'. It has {sizes}; "
                "choose among them with data.filter.split, as in train[:90%]+test."
            ) from None
        parts = [(part.splitname, slice(part.from_, part.to)) for part in found]
    for name, part in parts:
        chosen = dataset.splits[name][part]
        mask[chosen.start : chosen.stop] = True
    return mask
