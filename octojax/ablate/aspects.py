"""A run's data, aspect by aspect, so that arms can be checked to differ only as they were asked to."""

from collections.abc import Iterable, Mapping

from octojax.data.cache import digest
from octojax.data.mixture import Mixture
from octojax.data.source import Split
from octojax.data.targets import mask_digest

SHARE, EPISODES, HELD_OUT, STATISTICS = (
    f"the {aspect} of " for aspect in ("share", "training episodes", "held-out episodes", "statistics")
)
_FILES, _SPEC, _CHUNKS = "the files of ", "the robot spec of ", "the length of chunks"


def keys(aspects: Iterable[str], sources: Iterable[str]) -> tuple[str, ...]:
    return tuple(aspect + source for aspect in aspects for source in sources)


def _episodes(split: Split) -> str:
    return f"{split.episodes.sum():,} episodes of {len(split):,} steps in all ({mask_digest(split.episodes)[:12]})"


def of(mixture: Mixture) -> dict[str, str]:
    layout = mixture.layout
    found = {
        "the action slots": ", ".join(f"{slot.name} ({slot.size})" for slot in layout.action_slots),
        "the vocabulary": digest(mixture.text.definition),
        "the model's inputs": digest(layout.model_dump(mode="json")),
        _CHUNKS: str(layout.horizon),
    }
    for number, (source, body) in enumerate(zip(mixture.sources, mixture.embodiments, strict=True)):
        own = {
            _FILES: source.dataset.fingerprint,
            _SPEC: digest(source.spec.model_dump(mode="json", exclude={"client"})),
            EPISODES: _episodes(source.train),
            HELD_OUT: _episodes(source.validation),
            SHARE: " then ".join(f"{stage.shares[number]:.9g}" for stage in mixture.stages),
            # Rounded, because the nodes of a cluster may differ in the last bit.
            STATISTICS: digest(
                [
                    f"{value:.4g}"
                    for codec in (body.action, body.state)
                    for value in (*codec.normalizer.offset, *codec.normalizer.scale)
                ]
            ),
        }
        found |= {aspect + source.name: value for aspect, value in own.items()}
    return found


def errors_compare(source: str, ours: Mapping[str, str], theirs: Mapping[str, str]) -> bool:
    """Whether two runs' errors on a source are over the same frames and in the same units."""
    relevant = _CHUNKS, *keys([_FILES, _SPEC, HELD_OUT, STATISTICS], [source])
    return all(ours.get(key) == theirs.get(key) for key in relevant)
