"""From Octo's files to a description and weights."""

import re
from pathlib import Path

from octojax.checkpoint.description import Description, Provenance
from octojax.checkpoint.octo.architecture import Architecture, Settings
from octojax.checkpoint.octo.files import OctoFolder
from octojax.checkpoint.octo.robots import embodiment
from octojax.checkpoint.octo.weights import translate
from octojax.checkpoint.oxe_robots import ARM, is_plain
from octojax.codecs.images import Augmentation
from octojax.codecs.text import TextCodec
from octojax.errors import OctojaxError
from octojax.nn.text_encoder import encoder_config
from octojax.nn.weights import Weights
from octojax.types import Layout, Slot

_EVALUATION = {"primary": {"augment_order": ["random_resized_crop"], "random_resized_crop": {"scale": [0.8, 1.0]}}}
"""What Octo's evaluation wrapper assumes of training: it crops the primary camera to 90% of its area."""


class _Training:
    """What Octo's configs say about the data that the weights last saw."""

    def __init__(self, folder: OctoFolder) -> None:
        config, single = folder.finetuning or folder.config, "mean" in folder.statistics.get("action", {})
        if single and "name" not in config.get("dataset_kwargs", {}):
            config = {}  # fine-tuned without Octo's script, so it is pretraining's and says nothing of the new data
        self.config, data = config, config.get("dataset_kwargs", {})
        self.statistics = {data.get("name", "robot"): folder.statistics} if single else folder.statistics
        listed = [data] if "name" in data else data.get("dataset_kwargs_list", [])
        self.datasets = {entry["name"]: entry for entry in listed}
        if not listed and "oxe_kwargs" in data:
            self.datasets = dict.fromkeys(self.statistics, data["oxe_kwargs"])
        transforms = config if folder.finetuning else data
        augment = transforms.get("frame_transform_kwargs", {}).get("image_augment_kwargs")
        self.augment: Settings = augment if isinstance(augment, dict) else _EVALUATION
        steps = transforms.get("traj_transform_kwargs", {})
        self.goals = not steps or steps.get("goal_relabeling_strategy") is not None
        self.goal_share = steps.get("task_augment_kwargs", {}).get("keep_image_prob", 0.5)
        self.batch_size = config.get("batch_size", data.get("batch_size"))
        self.weights = dict(zip(self.datasets, data.get("sample_weights") or (), strict=False))
        if data.get("balance_weights"):
            self.weights = {name: w * self.statistics[name]["num_transitions"] for name, w in self.weights.items()}

    def augmentation(self, camera: str) -> Augmentation:
        given = self.augment if "augment_order" in self.augment else self.augment.get(camera, {})
        used = {op.removeprefix("random_"): given[op] for op in given.get("augment_order", ()) if op in given}
        crop = used.get("resized_crop", {})
        values = {"crop_area": crop.get("scale", (1, 1)), "crop_ratio": crop.get("ratio", (1, 1))}
        values |= {op: used[op][0] for op in ("brightness", "hue") if op in used}
        values |= {op: round((used[op][1] - used[op][0]) / 2, 6) for op in ("contrast", "saturation") if op in used}
        return Augmentation.parse(values, f"The augmentation of '{camera}'")


def _hub_name(encoder: str) -> str:
    """Only a published T5 is fetched, so that a checkpoint can't name a path or any other repository."""
    if match := re.fullmatch(r"(?:google-t5/)?(t5-(?:small|base|large))", encoder):
        return f"google-t5/{match[1]}"
    if re.fullmatch(r"google/flan-t5-(?:small|base|large)", encoder):
        return encoder
    raise OctojaxError(f"The text encoder is '{encoder}'. Pass --t5 with its config.json and tokenizer.json's folder.")


def _notes(description: Description, training: _Training) -> tuple[str, ...]:
    plain = [name for name, body in description.robots.items() if is_plain(body.spec)]
    notes = {
        "These return Octo's own action vector, which is what its data transform gave and may not be the robot's "
        f"command: {', '.join(plain)}.": plain,
        "It takes no instructions, because it has no text encoder.": description.text_width,
        "Its config is silent on its data, so actions are taken as z-scores, Octo's default.": not training.datasets,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _provenance(folder: OctoFolder, training: _Training, t5: str | None, goal_share: float) -> Provenance:
    rate = training.config.get("optimizer", {}).get("learning_rate")
    methods = {data.get("action_proprio_normalization_type") for data in training.datasets.values()}
    values: Settings = {
        "origin": f"Octo 1.5, imported from {folder.path.name}",
        "steps": int(folder.step.name),
        "batch_size": training.batch_size,
        "learning_rate": rate.get("peak_value") if isinstance(rate, dict) else rate,
        "normalization": "quantile" if methods == {"bounds"} else "z-score",
        "goal_share": goal_share,
        "text_encoder": Path(t5).resolve().name if t5 and Path(t5).is_dir() else t5,
        "shares": {name: weight / sum(training.weights.values()) for name, weight in training.weights.items()},
    }
    return Provenance.parse({key: value for key, value in values.items() if value is not None}, "config.json")


def _describe(folder: OctoFolder, t5: str | None) -> Description:
    architecture, training = Architecture(folder.config, folder.example), _Training(folder)
    t5 = architecture.t5 and (t5 or _hub_name(architecture.t5))
    text = TextCodec.pretrained(t5) if t5 else TextCodec.of_words([])
    encoder = encoder_config(t5).model_copy(update={"shows_padding": True}) if t5 else None
    if encoder and encoder.model_type != "t5":
        raise OctojaxError(f"'{t5}' is a {encoder.model_type}. Pass --t5 with the T5 that Octo was trained with.")
    if encoder and text.vocabulary > encoder.vocab_size:
        raise OctojaxError(f"The tokenizer of '{t5}' has more tokens than its T5. Pass --t5 with the right one.")
    goals = architecture.goals and training.goals
    if not (t5 or goals) and architecture.text_width:
        raise OctojaxError("This checkpoint takes its task only as embeddings from an encoder that it doesn't hold.")
    goal_share = (training.goal_share if t5 else 1.0) if goals else 0.0
    language, width = bool(t5) and goal_share < 1, architecture.action_width
    description = Description(
        model=architecture.model,
        layout=Layout(
            history=architecture.history,
            horizon=architecture.horizon,
            cameras=architecture.cameras,
            depths={},
            goals=architecture.goals,
            state_slots=(),
            action_slots=ARM if width == 7 else (Slot(name="action of Octo", size=width),),
            prompt_length=architecture.prompt_length,
            vocabulary=text.vocabulary,
        ),
        robots={
            name: embodiment(name, statistics, training.datasets.get(name, {}), architecture, language, goals)
            for name, statistics in training.statistics.items()
        },
        augmentation={camera: training.augmentation(camera) for camera in architecture.cameras},
        resize="lanczos",
        tokenizer=text.definition,
        text_encoder=encoder,
        text_width=architecture.text_width,
        provenance=_provenance(folder, training, t5, goal_share),
    )
    provenance = description.provenance.model_copy(update={"notes": _notes(description, training)})
    return description.model_copy(update={"provenance": provenance})


def convert(source: Path, t5: str | None = None) -> tuple[Description, dict[str, Weights]]:
    """The description, and the arrays of each item. `t5` is where T5's `config.json` and `tokenizer.json` are."""
    folder = OctoFolder(source)
    try:
        description = _describe(folder, t5)
    except (AttributeError, LookupError, TypeError, ValueError) as error:  # any key may be absent, or of another type
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise OctojaxError(
            f"The config, statistics or example batch in {source} are not as Octo 1.5 writes them: {problem}."
        ) from error
    return description, translate(folder.arrays(), description)
