"""The settings that OpenVLA's `save_pretrained` writes. The Python files beside them are never run."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from octojax.errors import OctojaxError
from octojax.schema import Record, read_yaml

_CONFIG, _STATISTICS = "config.json", "dataset_statistics.json"


class _Excerpt(Record):
    """The keys of a file that bear on a policy."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        return values


class _Action(_Excerpt):
    mean: tuple[float, ...]
    std: tuple[float, ...]
    min: tuple[float, ...]
    max: tuple[float, ...]
    q01: tuple[float, ...] = Field(min_length=1)
    q99: tuple[float, ...]
    mask: tuple[bool, ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({len(values) for _, values in self if values is not None}) > 1:
            raise ValueError("each list must have one value for each column.")
        if any(low > high for low, high in zip(self.q01, self.q99, strict=True)):
            raise ValueError("q01 can't be above q99.")
        return self


class _Dataset(_Excerpt):
    action: _Action


class _Statistics(_Excerpt):
    norm_stats: dict[str, _Dataset] = Field(min_length=1)


class Settings(_Excerpt):
    llm_backbone_id: Literal["llama2-7b-pure", "llama2-13b-pure"]
    """Any other has a prompt of its own."""
    n_action_bins: Annotated[int, Field(ge=3)] = 256
    pad_to_multiple_of: NonNegativeInt = 64
    """Rows of the embedding table after the action tokens."""


class _Preprocessor(_Excerpt):
    image_resize_strategy: Literal["resize-naive"]
    interpolations: tuple[Literal["bicubic"], Literal["bicubic"]]
    input_sizes: list[tuple[Literal[3], Literal[224], Literal[224]]]


def holds(folder: Path) -> bool:
    """Whether the folder says that it is an OpenVLA. One that is broken in any other way is for `convert` to refuse."""
    try:
        config = read_yaml(folder / _CONFIG)
    except OctojaxError:
        return False
    return isinstance(config, dict) and config.get("model_type") == "openvla"


def _read[Contents: Record](kind: type[Contents], path: Path) -> Contents:
    return kind.parse(read_yaml(path), str(path))


def settings(folder: Path) -> Settings:
    """Refuses a checkpoint that we would run in another way than its authors do."""
    if not holds(folder):
        raise OctojaxError(
            f"There is no OpenVLA checkpoint at {folder}. Name the folder with its safetensors and {_CONFIG}. "
            "A LoRA adapter must first be merged, and a .pt file converted, by OpenVLA's own scripts."
        )
    if head := next(folder.glob("action_head*"), None):
        raise OctojaxError(
            f"{folder} is an OpenVLA-OFT, whose {head.name} is a pickle and is not read. Its backbone alone gives no "
            "actions. Name a plain OpenVLA, or train the recipe openvla-oft."
        )
    found = _read(Settings, folder / _CONFIG)
    _read(_Preprocessor, folder / "preprocessor_config.json")
    return found


def action_statistics(folder: Path) -> dict[str, dict[str, Any]]:
    """By dataset. Fine-tuning leaves pretraining's in the config, and writes its own beside it."""
    if (path := folder / _STATISTICS).exists():
        found = _Statistics.parse({"norm_stats": read_yaml(path)}, str(path))
    else:
        found = _read(_Statistics, folder / _CONFIG)
    return {name: dataset.action.model_dump(exclude_none=True) for name, dataset in found.norm_stats.items()}
