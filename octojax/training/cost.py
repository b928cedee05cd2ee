"""What one update costs, from a trace of it. Nothing is compiled or allocated."""

import math
from collections import Counter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from octojax.sharding import chips
from octojax.sharding.devices import has_cpu_bfloat16
from octojax.sharding.footprint import temporaries
from octojax.sharding.mesh import by_rows, described_mesh
from octojax.sharding.program import Program, division, needed
from octojax.sharding.rules import FSDP
from octojax.training.step import Trainer, votes_sharding


class Cost(NamedTuple):
    """Bytes on each device. The last two are estimates."""

    weights: int
    optimizer: int
    """Its moments, and any moving average."""
    batch: int
    temporaries: int
    """Activations, gradients and gathered weights, when there are the most."""
    exchanged: dict[tuple[str, str], float]
    """By `gather_over` or `sum_over` and by axis: the sizes of the whole arrays."""

    @property
    def memory(self) -> int:
        return self.weights + self.optimizer + self.batch + self.temporaries

    def sent(self, axis: str, size: int) -> float:
        """Round a ring. A sum goes round twice, unless each device keeps just its part, as along `fsdp`."""
        gathered, summed = (self.exchanged.get((name, axis), 0) for name in ("gather_over", "sum_over"))
        return (gathered + summed * (1 if axis == FSDP else 2)) * (size - 1) / size


def _batch_shapes(trainer: Trainer) -> Any:
    description, size = trainer.description, trainer.config.batch_size
    batch = description.layout.blank(1)
    if description.text_encoder:
        embeddings = np.zeros((*batch.task.tokens.shape, description.text_encoder.width), np.float32)
        batch = batch._replace(task=batch.task._replace(embeddings=embeddings))
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((size, *x.shape[1:]), x.dtype), batch)


def traced_update(trainer: Trainer) -> jax.stages.Traced:
    return trainer.update.trace(
        trainer.shapes, _batch_shapes(trainer), jax.ShapeDtypeStruct((trainer.mesh.size,), bool)
    )


def update_cost(trainer: Trainer) -> Cost:
    traced, mesh, cpu = traced_update(trainer), trainer.mesh, trainer.platform == "cpu"
    program = Program(dict(mesh.shape), widens=cpu and not has_cpu_bfloat16())

    def values(tree: Any, rows: Any = None) -> list[Any]:
        return [
            program.value(x, division((rows or x.sharding).spec, x.ndim), from_batch=rows is not None)
            for x in jax.tree.leaves(tree)
        ]

    state, (_, batch, votes) = values(trainer.shapes), traced.in_avals[0]
    fed = values(batch, by_rows(mesh)) + values(votes, votes_sharding(mesh))
    program.outputs = program.run(needed(traced.jaxpr.jaxpr), state + fed)
    exchanged = Counter[tuple[str, str]]()
    for name, axis, size in program.exchanges():
        exchanged[name, axis] += round(size)
    weights, held, batch = (sum(x.bytes for x in part) for part in (values(trainer.shapes.weights), state, fed))
    return Cost(weights, held - weights, batch, temporaries(program, cpu), dict(exchanged))


def product_flops(jaxpr: core.Jaxpr) -> float:
    """Two for each multiplication in a matrix product or a convolution."""
    total = 0.0
    for eqn in jaxpr.eqns:
        name, params = eqn.primitive.name, eqn.params
        if name in ("dot_general", "conv_general_dilated"):
            left, right, result = (np.array(getattr(x.aval, "shape", ()), float) for x in (*eqn.invars, *eqn.outvars))
            if name == "dot_general":
                terms = left[list(params["dimension_numbers"][0][0])].prod()
            else:  # the zeros that dilate the input of a strided convolution's gradient are no work
                terms = (
                    right.prod() / right[params["dimension_numbers"].rhs_spec[0]] / math.prod(params["lhs_dilation"])
                )
            total += 2 * result.prod() * terms
        inner = [product_flops(part) for part in core.jaxprs_in_params(params)]
        total += max(inner) if name == "cond" else sum(inner) * (params["length"] if name == "scan" else 1)
    return float(total)


def model_flops(trainer: Trainer) -> float:
    """Of one update, however it is run: nothing is recomputed, and attention does what XLA's kernel does."""
    plain = {"remat": "none", "scan_layers": True, "accumulation": 1, "precision": "float32"}
    mesh = described_mesh((1, 1, 1), chips.CHIPS["cpu"])
    same = Trainer(trainer.config.model_copy(update=plain), trainer.description, mesh, trainer.adaptation)
    batch, keys = (
        _batch_shapes(same),
        jax.eval_shape(lambda: jax.random.split(jax.random.key(0), same.config.batch_size)),
    )
    return product_flops(needed(same.gradients.trace(same.shapes.weights, batch, keys).jaxpr.jaxpr))


def seconds_at_peak(trainer: Trainer) -> float | None:
    """What an update would take at the devices' bfloat16 peak. Where that is unknown, nothing is traced."""
    device = trainer.mesh.abstract_mesh.abstract_device
    peak = chips.peak_flops(device.device_kind if device else "")
    return peak and model_flops(trainer) / (peak * trainer.mesh.size)
