"""What passes from a pretraining run to the data side of fine-tuning."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from octojax.codecs.embodiment import Embodiment
from octojax.codecs.normalizer import OPENING
from octojax.data.config import DataConfig
from octojax.data.robots import declared_robot
from octojax.data.source import Source
from octojax.robot.component import spans
from octojax.types import Layout


class Inherited(NamedTuple):
    """What a pretrained model asks of the data that fine-tunes it."""

    layout: Layout
    robots: Iterable[Embodiment]
    tokenizer: str
    fixed_vocabulary: bool
    """Whether the tokenizer is a pretrained one. Otherwise it gains the words of the new data."""

    @property
    def opening(self) -> tuple[float, float]:
        """How its head writes a gripper, which for Octo's own weights is from 0 to 1."""
        for body in self.robots:
            offsets, scales = body.action.normalizer.offset, body.action.normalizer.scale
            for name, span in spans(body.spec.action).items():
                if body.spec.action[name].kind == "gripper" and scales[span.start]:
                    return offsets[span.start], scales[span.start]
        return OPENING


def for_co_training(config: DataConfig, sources: Sequence[Source], shares: Sequence[float]) -> dict[str, Any]:
    """Keys of a `DataConfig` that find these sources from any folder, at these shares."""
    entries = []
    for source, share in zip(sources, shares, strict=True):
        own, robot = source.config, source.config.robot
        if robot and (file := Path(robot).expanduser()).is_file():
            robot = str(file.absolute())
        elif not robot and not declared_robot(source.dataset):
            robot = source.member.registered
        held_out = config.validation_share if own.validation_share is None else own.validation_share
        rules = source.filter.model_dump(exclude=None if source.spec.success else {"success"})
        entry: dict[str, Any] = {
            "path": source.member.folder.url,
            "name": source.name,
            "robot": robot,
            "cameras": own.cameras,
        }
        entry |= {"filter": rules, "validation_share": held_out, "reserved": share}
        entry |= {"plan_share": own.plan_share} if own.plan_share else {}
        entries += [entry] if share else []
    names = {entry["name"] for entry in entries}
    subsets = {name: rules.model_dump() for name, rules in config.subsets.items() if name in names}
    return {"sources": entries, "repaired": config.repaired, "subsets": subsets}
