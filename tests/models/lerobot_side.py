"""Runs in an interpreter that has lerobot: builds a policy, and saves its weights and what it makes of the inputs."""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature


def features(inputs):
    """A channels-last frame is normalized with ImageNet's statistics, as lerobot's preprocessor would."""
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    batch = {"observation.state": inputs["state"], "action": inputs["actions"], "action_is_pad": inputs["padded"]}
    declared = {"observation.state": PolicyFeature(FeatureType.STATE, inputs["state"].shape[-1:])}
    for name in ("primary", "wrist"):
        frames = batch[f"observation.images.{name}"] = ((inputs[name] / 255 - mean) / deviation).movedim(-1, -3)
        declared[f"observation.images.{name}"] = PolicyFeature(FeatureType.VISUAL, frames.shape[-3:])
    action = {"action": PolicyFeature(FeatureType.ACTION, inputs["actions"].shape[-1:])}
    return batch, {"input_features": declared, "output_features": action, "pretrained_backbone_weights": None}


def disturbed(policy):
    """Norms start as the identity and some biases at zero, where a mix-up would not show."""
    for name, values in policy.state_dict().items():
        if values.ndim == 1:
            values += 0.1 * (torch.rand_like(values) if "running_var" in name else torch.randn_like(values))
    return policy


def act(inputs):
    from lerobot.policies.act.modeling_act import ACTConfig, ACTPolicy

    batch, settings = features(inputs)
    policy = disturbed(ACTPolicy(ACTConfig(n_decoder_layers=7, dropout=0, device="cpu", **settings)))
    with mock.patch("torch.randn_like", return_value=inputs["noise"]):
        losses = policy.train()(batch)[1]
    return policy.model, {"chunk": policy.predict_action_chunk(batch), **losses}


def diffusion(inputs):
    from lerobot.policies.diffusion.modeling_diffusion import DiffusionConfig, DiffusionPolicy

    batch, settings = features(inputs)
    settings |= {"down_dims": tuple(inputs["widths"].tolist()), "horizon": 16, "n_action_steps": 15}
    policy = disturbed(DiffusionPolicy(DiffusionConfig(use_group_norm=True, device="cpu", **settings))).eval()
    with (
        mock.patch("torch.randn", return_value=inputs["noise"]),
        mock.patch("torch.randint", return_value=inputs["level"]),
    ):
        loss = policy(batch)[0]
    with mock.patch("diffusers.schedulers.scheduling_ddpm.randn_tensor", side_effect=inputs["draws"][2:].flip(0)):
        return policy.diffusion, {"loss": loss, "chunk": policy.predict_action_chunk(batch, noise=inputs["draws"][0])}


def transformer(inputs):
    """lerobot has none, so this is the authors' own."""
    from diffusion_policy.model.diffusion.transformer_for_diffusion import TransformerForDiffusion

    model = disturbed(TransformerForDiffusion(2, 2, 10, 2, 66, n_layer=8, n_head=4, n_emb=256, causal_attn=True)).eval()
    return model, {"noise": model(inputs["noisy"], inputs["level"], inputs["context"])}


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    folder, inputs = Path(sys.argv[2]), np.load(Path(sys.argv[2], "inputs.npz"))
    sys.path += sys.argv[3:]
    model, outputs = globals()[sys.argv[1]]({name: torch.from_numpy(x) for name, x in inputs.items()})
    np.savez(folder / "weights.npz", **model.state_dict())
    np.savez(folder / "outputs.npz", **outputs)
