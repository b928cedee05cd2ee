"""Weights of lerobot's ACT and Diffusion Policy, and of the authors' transformer, under our names."""

import re

import numpy as np

from octojax.models.resnet import ResNet

_LAYERS = {
    r"self_attn": "own",
    r"multihead_attn": "cross",
    r"out_proj": "out",
    r"linear1": "mlp.up",
    r"linear2": "mlp.down",
    r"(layers\.\d+)\.norm(\d)": lambda match: f"{match[1]}.norms.{int(match[2]) - 1}",
}
ACT = _LAYERS | {
    r"^vae_encoder\.": "style.encoder.",
    r"^vae_encoder_cls_embed\.weight": "style.summary",
    r"^vae_encoder_robot_state_input_proj": "style.state",
    r"^vae_encoder_action_input_proj": "style.actions",
    r"^vae_encoder_latent_output_proj": "style.gaussian",
    r"^encoder_robot_state_input_proj": "state",
    r"^encoder_latent_input_proj": "latent",
    r"^encoder_img_feat_input_proj": "features",
    r"^encoder_1d_feature_pos_embed\.weight": "positions",
    r"^decoder_pos_embed\.weight": "queries",
    r"^decoder\.norm": "norm",
    r"^action_head": "head",
}
UNET = {
    r"^rgb_encoder\.(\d)": lambda match: f"cameras.{('primary', 'wrist')[int(match[1])]}",
    r"backbone\.(\d)": lambda match: (
        "backbone." + ["conv1", "bn1", "", "", *(f"layer{n}" for n in "1234")][int(match[1])]
    ),
    r"pool\.nets": "keypoints.heat",
    r"\.out\.": ".linear.",
    r"^unet": "head",
    r"diffusion_step_encoder\.1": "time_up",
    r"diffusion_step_encoder\.3": "time_down",
    r"down_modules\.(\d)\.2": r"halving.\1",
    r"up_modules\.(\d)\.2\.weight": r"doubling.\1.taps.weight",
    r"up_modules\.(\d)\.2": r"doubling.\1",
    r"down_modules": "falling",
    r"mid_modules": "bottom",
    r"up_modules": "rising",
    r"conv1\.block": "first.block",
    r"conv2\.block": "second.block",
    r"final_conv\.0": "final",
    r"final_conv\.1": "last",
    r"block\.0": "linear",
    r"block\.1": "norm",
    r"cond_encoder\.1": "modulation",
    r"residual_conv": "shortcut",
}
TRANSFORMER = _LAYERS | {
    r"^pos_emb": "positions",
    r"^cond_pos_emb": "memory_positions",
    r"^input_emb": "actions",
    r"^cond_obs_emb": "observations",
    r"^encoder\.0": "encoder.up",
    r"^encoder\.2": "encoder.down",
    r"^ln_f": "norm",
    r"^head": "last",
}
# Tables that we compute, and a bias that the spatial softmax cancels.
_UNSTORED = re.compile(r"pos_enc$|pos_grid$|mask$|_dummy_variable$|pool\.nets\.bias$")


def converted(theirs, renames):
    ours = {}
    for name, x in theirs.items():
        if _UNSTORED.search(name):
            continue
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        ours |= {key.replace(".", "/"): value for key, value in _laid_out(name, x).items()}
    return ours


def _laid_out(name, x):
    start, found, rest = name.partition("backbone.")
    if found:
        [name] = (m.expand(ours) for theirs, ours in ResNet.hub_names.items() if (m := re.fullmatch(theirs, rest)))
        return {start + found + name: x.transpose(2, 3, 1, 0) if x.ndim == 4 else x}
    if "in_proj_" in name:
        parts = zip(("query", "key", "value"), np.split(x, 3), strict=True)
        return {k: v for part, y in parts for k, v in _laid_out(name.replace("in_proj_", f"{part}."), y).items()}
    if not name.endswith(".weight"):
        return {name: x[0] if x.ndim == 3 else x}
    if x.ndim == 1:
        return {name.replace(".weight", ".scale"): x}
    kernel = x.swapaxes(1, 2).reshape(len(x), -1) if ".taps." in name else x.T.reshape(-1, len(x))
    if ".linear." in name and name.startswith("cameras"):  # their keypoints are (x, y) pairs; ours all y, then all x
        kernel = np.concatenate([kernel[1::2], kernel[::2]])
    return {name.replace(".weight", ".kernel"): kernel}
