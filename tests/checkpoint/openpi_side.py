"""Runs in openpi's interpreter: saves small random checkpoints with openpi's code, and serves them with it.

Only sizes are changed. PyTorch and the data loader are stand-ins, and nothing can be downloaded.
"""

import dataclasses
import json
import sys
import types
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import sentencepiece
from flax import nnx
from tokenizers import AddedToken
from transformers import GemmaTokenizer
from transformers.convert_slow_tokenizer import GemmaConverter

FOLDER, WORDS = Path(sys.argv[1]), 400
CASES = json.loads((FOLDER / "cases.json").read_text())


def write_tokenizer():
    """With Gemma's settings, as SentencePiece's file for openpi and as transformers converts that for us."""
    lines = [f"Task: {prompt}, State: 12 -1 255;\nAction: " for case in CASES.values() for prompt in case["prompts"]]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*lines, *__doc__.splitlines(), *write_tokenizer.__doc__.splitlines()]),
        model_prefix=FOLDER / "pieces",
        vocab_size=WORDS,
        model_type="bpe",
        normalization_rule_name="identity",
        user_defined_symbols=["\n"],
        minloglevel=2,
        byte_fallback=True,
        split_digits=True,
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        pad_id=0,
        eos_id=1,
        bos_id=2,
        unk_id=3,
        bos_piece="<bos>",
        eos_piece="<eos>",
    )
    converted = GemmaConverter(GemmaTokenizer(str(FOLDER / "pieces.model"))).converted()
    converted.add_special_tokens([AddedToken(name, normalized=False) for name in ("<bos>", "<eos>", "<image>")])
    converted.save(str(FOLDER / "tokenizer.json"))


def local(url, **_):
    if url.endswith("paligemma_tokenizer.model"):
        return FOLDER / "pieces.model"
    if "://" in url or url.startswith("gs:"):
        raise FileNotFoundError(url)
    return Path(url)


write_tokenizer()
sys.modules |= {
    "torch": types.SimpleNamespace(Tensor=type("Tensor", (), {}), nn=mock.Mock(), uint8=None),
    "openpi.shared.download": types.SimpleNamespace(maybe_download=local),
    **{name: mock.Mock() for name in ("torch.nn", "torch.nn.functional", "openpi.models_pytorch")},
    **{name: mock.Mock() for name in ("transformers", "openpi.training.data_loader")},
}

from openpi.models import gemma, model, siglip  # noqa: E402
from openpi.policies import policy_config  # noqa: E402
from openpi.shared import array_typing, normalize  # noqa: E402
from openpi.training import checkpoints, config, utils  # noqa: E402

rng = np.random.default_rng(0)


def state_of(settings):
    return nnx.state(nnx.eval_shape(settings.create, jax.random.key(0)))


def published():
    """The shapes of the weights, and the settings of each training config."""
    shapes = {
        name: {
            "/".join(path): x.value.shape for path, x in state_of(config.get_config(name).model).flat_state().items()
        }
        for name in ("pi0_droid", "pi05_droid")
    }
    settings = {}
    for name in sys.argv[2:]:
        train = config.get_config(name)
        data = train.data.create(FOLDER, train.model)
        steps = {type(step).__name__: step for step in data.data_transforms.inputs}
        keys = "pi05", "action_horizon", "max_token_len", "discrete_state_input"
        settings[name] = {key: getattr(train.model, key) for key in keys}
        settings[name] |= {"use_quantile_norm": data.use_quantile_norm, "asset_id": data.asset_id}
        settings[name] |= {"adapt_to_pi": getattr(steps.get("AlohaInputs"), "adapt_to_pi", False)}
        settings[name] |= {"deltas": np.flatnonzero(getattr(steps.get("DeltaActions"), "mask", ())).tolist()}
    (FOLDER / "published.json").write_text(json.dumps({"shapes": shapes, "settings": settings}))


def shrink():
    whole, restore = gemma.get_config, model.restore_params

    def small(variant):
        width, found = 48 if "2b" in variant else 32, whole(variant)
        adapters = {name: x.replace(rank=3, alpha=6.0) for name, x in found.lora_configs.items()}
        sizes = {"width": width, "depth": 3, "mlp_dim": 2 * width + 8, "num_heads": 4, "head_dim": 16}
        return dataclasses.replace(found, lora_configs=adapters, **sizes)

    gemma.get_config, gemma.PALIGEMMA_VOCAB_SIZE = small, WORDS
    siglip.decode_variant = lambda _: {"width": 24, "depth": 2, "mlp_dim": 40, "num_heads": 2, "patch_size": (14, 14)}
    model.restore_params = lambda path, dtype: restore(path, dtype=np.float32)  # and not rounded to bfloat16


def spread(width, padded):
    mean, std = (np.pad(x, (0, padded - width)) for x in (rng.uniform(0, 0.5, width), rng.uniform(0.1, 0.2, width)))
    return normalize.NormStats(mean=mean, std=std, q01=mean - 2 * std, q99=mean + 2.5 * std)


def save(train, case, folder):
    """As training does. No weight is zero, and those that LoRA freezes are bfloat16."""

    def draw(path, x):
        size = 0.05 if "lora" in path[-1] else 0.15
        return x.replace((size * rng.normal(size=x.value.shape)).astype("bfloat16" if path in frozen else "float32"))

    state = state_of(train.model)
    frozen = state.filter(train.model.get_freeze_filter()).flat_state()
    statistics = {role: spread(width, case.get("padded", width)) for role, width in case["widths"].items()}
    data = dataclasses.replace(train.data.create(FOLDER, train.model), norm_stats=statistics)
    with array_typing.disable_typechecking():
        whole = utils.TrainState(0, jax.device_put(state.map(draw)), None, None, None, None)
    manager, _ = checkpoints.initialize_checkpoint_dir(folder, keep_period=None, overwrite=False, resume=False)
    checkpoints.save_state(manager, whole, types.SimpleNamespace(data_config=lambda: data), 7)
    manager.wait_until_finished()
    return folder / "7"


def serve(name, case):
    train = config.get_config(case["config"])
    train = dataclasses.replace(train, model=dataclasses.replace(train.model, dtype="float32", **case.get("model", {})))
    train = dataclasses.replace(train, data=dataclasses.replace(train.data, **case.get("data", {})))
    policy, results = policy_config.create_trained_policy(train, save(train, case, FOLDER / name)), {}
    for number, prompt in enumerate(case["prompts"]):
        request = dict(np.load(FOLDER / f"{name}.{number}.npz"), prompt=prompt)
        noise, cameras = request.pop("noise"), [key for key in request if key.startswith("images/")]
        request |= {"images": {key.removeprefix("images/"): request.pop(key) for key in cameras}} if cameras else {}
        seen = policy._input_transform(jax.tree.map(lambda x: x, request))
        results[f"{number}.tokens"] = seen["tokenized_prompt"][seen["tokenized_prompt_mask"]]
        results |= {f"{number}.state": seen["state"], f"{number}.frame": seen["image"]["base_0_rgb"]}
        results[f"{number}.actions"] = policy.infer(request, noise=noise)["actions"]
    np.savez(FOLDER / f"{name}.npz", **results)


published()
shrink()
for item in CASES.items():
    serve(*item)
