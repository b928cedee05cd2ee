"""Octo's model config as ours. The modules that it names are looked up in a fixed table, and never imported."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from octojax.codecs.normalizer import ACTION_RANGE
from octojax.errors import OctojaxError
from octojax.models.config.octo import OctoConfig

Settings = Mapping[str, Any]
_COMPONENTS = "octo.model.components."


class _Known(NamedTuple):
    module: str
    fixed: Settings
    """Options that must keep these values, which are Octo's defaults."""
    free: Settings
    """Options that carry over, or that don't change a prediction, with Octo's defaults."""


_KNOWN = {
    "ImageTokenizer": _Known(
        _COMPONENTS + "tokenizers",
        {"use_token_learner": False, "conditioning_type": "none", "task_film_keys": [], "proper_pad_mask": True},
        {"encoder": None, "num_tokens": 8, "obs_stack_keys": ["image_.*", "depth_.*"], "task_stack_keys": []},
    ),
    "SmallStem16": _Known(
        _COMPONENTS + "vit_encoders",
        {"use_film": False, "patch_size": 16, "img_norm_type": "default"}
        | {"kernel_sizes": [3] * 4, "strides": [2] * 4, "padding": [1] * 4},
        {"features": [32, 96, 192, 384], "num_features": 512},
    ),
    "LanguageTokenizer": _Known(
        _COMPONENTS + "tokenizers", {"proper_pad_mask": True}, {"encoder": None, "finetune_encoder": False}
    ),
    "DiffusionActionHead": _Known(
        _COMPONENTS + "action_heads",
        {"readout_key": "readout_action", "use_map": False, "use_layer_norm": True}
        | {"max_action": ACTION_RANGE, "time_dim": 32},
        {"action_horizon": 1, "pred_horizon": None, "action_dim": 7, "hidden_dim": 256, "num_blocks": 3}
        | {"diffusion_steps": 20, "dropout_rate": 0.0, "loss_type": "mse", "n_diffusion_samples": 1},
    ),
    "HFTokenizer": _Known(
        "octo.data.utils.text_processing",
        {"encode_with_model": False},
        {"tokenizer_name": None, "tokenizer_kwargs": {"padding": "max_length"}},
    ),
}
_MODEL = _Known(
    "",
    {"readouts": {"action": 1}},
    {"repeat_task_tokens": False, "use_correct_attention": False}
    | dict.fromkeys(["observation_tokenizers", "task_tokenizers", "heads", "transformer_kwargs"])
    | dict.fromkeys(["token_embedding_size", "max_horizon"]),
)
_TRANSFORMER = _Known(
    "",
    {"add_position_embedding": False},
    dict.fromkeys(["num_layers", "mlp_dim", "num_attention_heads", "dropout_rate", "attention_dropout_rate"]),
)
_TOKENIZER = _Known(
    "", {"padding_side": "right"}, dict.fromkeys(["padding", "max_length", "truncation", "return_tensors"])
)


def _refuse(reason: str) -> NoReturn:
    raise OctojaxError(f"This checkpoint can't be imported exactly, because in its config.json {reason}.")


def _options(given: Settings, known: _Known, where: str) -> Settings:
    for key, value in given.items():
        if key in known.fixed and value != known.fixed[key]:
            _refuse(f"{where} has {key}={value!r}, and only {known.fixed[key]!r} is supported")
        if key not in known.fixed and key not in known.free:
            _refuse(f"{where} has the option '{key}', which Octo 1.5 doesn't")
    return {**known.free, **given}


def _module(spec: Settings, name: str, where: str) -> Settings:
    if (spec["module"], spec["name"]) != (_KNOWN[name].module, name):
        _refuse(f"{where} is {spec['module']}:{spec['name']}, and only Octo's {name} is supported")
    if spec.get("args"):
        _refuse(f"{where} has positional arguments")
    return _options(spec["kwargs"], _KNOWN[name], where)


class Architecture:
    """`example` is Octo's example batch by path, which has the sizes that its config leaves open."""

    def __init__(self, config: Settings, example: Settings) -> None:
        if not config["model"].get("use_correct_attention"):
            _refuse("use_correct_attention is not set: it has Octo 1.0's off-by-one attention mask. Use version 1.5")
        model = _options(config["model"], _MODEL, "model")
        if list(model["heads"]) != ["action"]:
            _refuse(f"the heads are {list(model['heads'])}, and only one called 'action' is supported")
        head = _module(model["heads"]["action"], "DiffusionActionHead", "the action head")
        trunk = _options(model["transformer_kwargs"], _TRANSFORMER, "the transformer")
        self.horizon: int = head["pred_horizon"] or head["action_horizon"]
        self.action_width: int = head["action_dim"]
        self.history: int = example["observation/timestep_pad_mask"].shape[1]
        self.cameras: dict[str, tuple[int, int]] = {}
        stem, self.goals = self._vision(model["observation_tokenizers"], example)
        self.prompt_length, self.text_width, self.t5 = self._language(model["task_tokenizers"], config, example)
        settings = {
            "width": model["token_embedding_size"],
            "depth": trunk["num_layers"],
            "heads": trunk["num_attention_heads"],
            "mlp_width": trunk["mlp_dim"],
            "max_history": model["max_horizon"],
            "repeat_language": model["repeat_task_tokens"],
            "stem": {"features": stem["features"], "width": stem["num_features"], "first_stride": 2, "groups": 32},
            "head": {"kind": "diffusion", "sampler": "ddpm", "levels": head["diffusion_steps"]}
            | {"width": head["hidden_dim"], "blocks": head["num_blocks"]},
        }
        self.model = OctoConfig.parse(settings, "config.json")

    def _vision(self, tokenizers: Settings, example: Settings) -> tuple[Settings, bool]:
        """Fills `cameras`, and returns the stem's options and whether goals are stacked on the frames."""
        found = []
        for name, spec in tokenizers.items():
            options, keys = _module(spec, "ImageTokenizer", f"the tokenizer '{name}'"), [f"image_{name}"]
            if options["obs_stack_keys"] != keys or options["task_stack_keys"] not in ([], keys):
                _refuse(f"the tokenizer '{name}' stacks other inputs than {keys[0]} and its goal")
            if (frames := example.get(f"observation/{keys[0]}")) is not None:  # Octo skips the tokenizer otherwise
                self.cameras[name] = frames.shape[2:4]
                stem = _module(options["encoder"], "SmallStem16", f"the encoder of '{name}'")
                found.append(({key: stem[key] for key in _KNOWN["SmallStem16"].free}, bool(options["task_stack_keys"])))
        if not found or any(other != found[0] for other in found):
            _refuse("the cameras differ in their stems or their use of goals" if found else "there is no camera")
        return found[0]

    @staticmethod
    def _language(tokenizers: Settings, config: Settings, example: Settings) -> tuple[int, int | None, str | None]:
        """The prompt's length, the width of ready embeddings, and the name of the T5."""
        if list(tokenizers) not in ([], ["language"]):
            _refuse(f"the task tokenizers are {list(tokenizers)}, and only one called 'language' is supported")
        if not tokenizers or not any(key.startswith("task/language_instruction") for key in example):
            return 0, None, None
        encoder = _module(tokenizers["language"], "LanguageTokenizer", "the tokenizer 'language'")["encoder"]
        if (ready := example.get("task/language_instruction")) is not None:
            return ready.shape[1] if ready.ndim == 3 else 1, ready.shape[-1], None
        text = _module(config["text_processor"], "HFTokenizer", "text_processor")
        if "t5" not in encoder or text["tokenizer_name"] != encoder:
            _refuse(f"language goes through '{text['tokenizer_name']}' and '{encoder}', which must be one T5")
        if _options(text["tokenizer_kwargs"], _TOKENIZER, "text_processor")["padding"] != "max_length":
            _refuse("text_processor does not pad to max_length")
        return example["task/language_instruction/input_ids"].shape[1], None, encoder
