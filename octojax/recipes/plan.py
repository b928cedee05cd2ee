"""What a recipe would need on devices that are not here."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ml_collections import ConfigDict

from octojax.checkpoint.description import Description
from octojax.data.mixture import REMOTE_SPAN
from octojax.errors import OctojaxError
from octojax.nn.weights import Blueprint, tree_bytes
from octojax.recipes.resolve import resolve
from octojax.recipes.summary import nominal_description
from octojax.sharding.chips import CHIPS, Devices
from octojax.sharding.mesh import across_islands, described_mesh
from octojax.sharding.rules import AXES
from octojax.training.adaptation import Adaptation
from octojax.training.config import Config
from octojax.training.cost import Cost, model_flops, update_cost
from octojax.training.step import Trainer, state_bytes

UTILIZATION = 0.4
"""The share of the peak that is assumed for every rate."""
_PIXELS_PER_CORE_SECOND = 84e6
_BYTES_PER_PIXEL = 0.4
_REQUESTS_PER_SPAN = 2.4
_FETCHED_PER_USED = 1.75
"""The four figures of the loader come from its benchmarks, as docs/planning.md explains."""
_ESTIMATES = [
    "memory.temporaries",
    "memory.total",
    "memory.usable",
    "fits",
    "remedies",
    "communication",
    "pace",
    "host",
]


class Planner:
    def __init__(self, config: Config, devices: Devices) -> None:
        if config.finetune and config.finetune.checkpoint:
            raise OctojaxError("What fine-tuning trains depends on the data. Plan the checkpoint's recipe instead.")
        self.config, self.devices, self.description = config, devices, nominal_description(config)
        self._adaptation = Adaptation(config.finetune, None, self.description) if config.finetune else None
        encoder = self.description.text_encoder
        self._encoder = tree_bytes(Blueprint(encoder.build).shapes) if encoder else 0
        self.trainer = self._trainer(config)
        self.cost = update_cost(self.trainer)

    def _trainer(self, config: Config) -> Trainer:
        chip = self.devices.chip
        shape = config.mesh.shape(
            self.devices.size, state_bytes(config, self.description, self._adaptation), chip.usable
        )
        across_islands(shape, self.devices.islands)
        # cuDNN's attention can't be traced without a GPU. Splash keeps the same arrays, and nothing else differs.
        mesh = described_mesh(shape, CHIPS["tpu-v4"] if chip.platform == "gpu" else chip)
        return Trainer(config, self.description, mesh, self._adaptation)

    def _total(self, cost: Cost) -> int:
        """On a host's first device, which has the text encoder. The next batch is there before this one is done."""
        return cost.memory + cost.batch + self._encoder

    def report(self) -> dict[str, Any]:
        """Sizes are in bytes. `estimates` lists what is not exact."""
        config, devices, trainer, cost = self.config, self.devices, self.trainer, self.cost
        chip, mesh, flops = devices.chip, dict(trainer.mesh.shape), model_flops(trainer)
        seconds = chip.peak and flops / (UTILIZATION * chip.peak * devices.size)
        fits = chip.usable and self._total(cost) <= chip.usable
        crossing = dict(zip(AXES, across_islands(tuple(mesh.values()), devices.islands), strict=True))
        sent = {axis: cost.sent(axis, size) for axis, size in mesh.items() if size > 1}
        return {
            "devices": {"name": devices.name, "count": devices.size, "hosts": devices.hosts, "peak_flops": chip.peak},
            "mesh": mesh,
            "batch_size": config.batch_size,
            "accumulation": trainer.pieces,
            "steps": config.steps,
            "parameters": trainer.blueprint.parameters,
            "memory": {
                "weights": cost.weights,
                "optimizer": cost.optimizer,
                "batches": 2 * cost.batch,
                "text_encoder": self._encoder,
                "temporaries": cost.temporaries,
                "total": self._total(cost),
                "usable": chip.usable,
            },
            "fits": fits,
            "remedies": self._remedies(chip.usable) if chip.usable and not fits else [],
            "checkpoint_bytes": tree_bytes(trainer.shapes.items()) + self._encoder,
            "flops_per_step": flops,
            "communication": {
                axis: {
                    "bytes_sent": size,
                    "seconds": size / chip.link if chip.link and crossing[axis] == 1 else None,
                    "crosses_network": crossing[axis] > 1,
                }
                for axis, size in sent.items()
            },
            "pace": seconds and {"utilization": UTILIZATION, "step_seconds": seconds},
            "host": _host(config, self.description, self._host_rows(), seconds),
            "estimates": _ESTIMATES,
        }

    def _host_rows(self) -> int:
        """Hosts along the `tensor` axis load the same rows."""
        groups = self.devices.size // self.config.mesh.tensor
        return math.ceil(self.config.batch_size / min(self.devices.hosts, groups))

    def _remedies(self, room: float) -> list[dict[str, Any]]:
        """Settings with which it would fit, each checked by a trace of its own."""
        config, mesh = self.config, self.trainer.mesh.shape
        groups = mesh["data"] * mesh["fsdp"]
        rows, spare = config.batch_size // groups, room - self._total(self.cost) + self.cost.temporaries
        least = self.trainer.pieces * self.cost.temporaries / max(spare, 1)
        pieces = [n for n in range(self.trainer.pieces + 1, rows + 1) if rows % n == 0 and (n >= least or n == rows)]
        remat: dict[str, Any] = {"remat": "layers", "scan_layers": True}
        divided = {"mesh.data": 1, "mesh.fsdp": groups}
        kinds = [{"accumulation": n} for n in pieces[:3]], [remat], [divided] if mesh["data"] > 1 else []
        found = [remedy for choices in kinds for remedy in islice(self._fitting(choices, room), 1)]
        return found or list(self._fitting([{"accumulation": rows} | remat | divided], room))

    def _fitting(self, choices: Iterable[dict[str, Any]], room: float) -> Iterator[dict[str, Any]]:
        for settings in choices:
            config = resolve(ConfigDict(self.config.model_dump(), type_safe=False), overrides=settings)
            if (total := self._total(update_cost(self._trainer(config)))) <= room:
                yield {"settings": settings, "memory": total}


def _host(config: Config, description: Description, rows: int, seconds: float | None) -> dict[str, Any]:
    """For one host's loader. With no known pace, there are only the figures for a step."""
    layout, data = description.layout, config.data
    goals, span = data.goal_share + data.goal_and_language_share, data.span or REMOTE_SPAN
    colour, depth = (sum(map(math.prod, sizes.values())) for sizes in (layout.cameras, layout.depths))
    pixels = (layout.history + goals) * colour + layout.history * depth
    # A span's frames are fetched once and serve each of its samples.
    fetched = _FETCHED_PER_USED * (colour + depth) if span > 1 else pixels
    sensors = len(layout.cameras) + len(layout.depths)
    per_step = {
        "samples": rows,
        "core_seconds": rows * pixels / _PIXELS_PER_CORE_SECOND,
        "storage_requests": rows * sensors * (_REQUESTS_PER_SPAN / span if span > 1 else 1 + goals),
        "storage_bytes": rows * fetched * _BYTES_PER_PIXEL,
    }
    return {"span": span, "per_step": per_step, "per_second": seconds and {k: x / seconds for k, x in per_step.items()}}
