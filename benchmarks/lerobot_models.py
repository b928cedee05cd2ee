"""lerobot's side of the ACT and Diffusion Policy workloads. Its interpreter has lerobot and diffusers."""

from typing import Any

import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config

from benchmarks.sides import Settings, Work, serve

_WIDTH = 7
_DIFFUSION = {"use_group_norm": True, "horizon": 16, "n_action_steps": 8}
_DIFFUSION_SAMPLER = {"noise_scheduler_type": "DDIM", "num_inference_steps": 16}


def _policy(settings: Settings) -> tuple[Any, dict[str, torch.Tensor]]:
    """With random weights, and a batch whose frames are already normalized and cropped."""
    kind, size = settings["recipe"].removesuffix("-policy"), settings["batch_size"]
    frame = 3, *settings["overrides"]["data.cameras"]["primary"]["size"]
    inputs = {
        "observation.state": PolicyFeature(FeatureType.STATE, (_WIDTH,)),
        "observation.image": PolicyFeature(FeatureType.VISUAL, frame),
    }
    config = make_policy_config(
        kind,
        input_features=inputs,
        output_features={"action": PolicyFeature(FeatureType.ACTION, (_WIDTH,))},
        pretrained_backbone_weights=None,
        device="cpu",
        **(_DIFFUSION | _DIFFUSION_SAMPLER if kind == "diffusion" else {}),
    )
    policy, history = get_policy_class(kind)(config), (config.n_obs_steps,) if kind == "diffusion" else ()
    # Ours has no bias before the spatial softmax, which would cancel it.
    counted = sum(x.numel() for name, x in policy.named_parameters() if not name.endswith("pool.nets.bias"))
    assert counted == settings["parameters"], counted
    batch = {name: torch.randn(size, *history, *feature.shape) for name, feature in inputs.items()}
    batch["action"] = torch.rand(size, len(config.action_delta_indices), _WIDTH)
    return policy, batch | {"action_is_pad": torch.zeros(batch["action"].shape[:2], dtype=torch.bool)}


def _precision(settings: Settings) -> Any:
    return torch.autocast("cpu", torch.bfloat16, enabled=settings.get("bfloat16", False))


def train(settings: Settings) -> Work:
    policy, batch = _policy(settings)
    preset = policy.train().config.get_optimizer_preset()
    optimizer = preset.build(policy.get_optim_params())

    def work() -> None:
        with _precision(settings):
            loss, _ = policy(batch)
        loss.backward()
        assert 0 < torch.nn.utils.clip_grad_norm_(policy.parameters(), preset.grad_clip_norm) < torch.inf
        optimizer.step()
        optimizer.zero_grad()

    return work


def inference(settings: Settings) -> Work:
    policy, batch = _policy(settings)
    policy.eval()

    def work() -> None:
        with torch.inference_mode(), _precision(settings):
            assert policy.predict_action_chunk(batch).isfinite().all()

    return work


if __name__ == "__main__":
    serve(train, inference)
