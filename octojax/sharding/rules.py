"""The one table of how weights are divided over the mesh. Gradients and optimizer state follow their weights."""

import re
from typing import Any

import jax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

DATA, FSDP, TENSOR = AXES = "data", "fsdp", "tensor"
ROWS = DATA, FSDP
"""The axes that divide a batch."""
Axes = str | tuple[str, ...] | None
"""Those that divide one dimension."""

RULES: dict[str, tuple[str | None, ...]] = {
    # A pair of layers is divided along the features between them, so that it needs just one sum over `tensor`.
    r"(query|key|value|gate|up)/kernel\w*": (FSDP, TENSOR),
    r"(query|key|value|gate|up)/(bias|lora_up)": (TENSOR,),
    r"(out|down)/kernel\w*": (TENSOR, FSDP),
    r"(out|down)/lora_down": (TENSOR, None),
    r"kernel\w*|embedding|positions|readout": (FSDP,),
}
"""The axes of a weight's last dimensions, by the end of its path. The first match counts, and the rest are whole."""


def weight_spec(name: str, shape: tuple[int, ...], mesh: Mesh | AbstractMesh) -> PartitionSpec:
    """An axis that doesn't divide its dimension is left out, but `fsdp` first tries the other dimensions."""
    rule = next((axes for pattern, axes in RULES.items() if re.search(rf"(^|/)({pattern})$", name)), ())
    wanted = (None,) * (len(shape) - len(rule)) + rule
    spec = [axis if axis and size % mesh.shape[axis] == 0 else None for axis, size in zip(wanted, shape, strict=True)]
    if FSDP in wanted and FSDP not in spec:
        free = [i for i, size in enumerate(shape) if spec[i] is None and size % mesh.shape[FSDP] == 0]
        if free:
            spec[max(free, key=shape.__getitem__)] = FSDP
    return PartitionSpec(*spec)


def laid_out(tree: Any, mesh: Mesh | AbstractMesh) -> Any:
    """Each array's shape and sharding, for a tree in which weights, and arrays like them, lie in dicts by path."""

    def of(path: tuple[Any, ...], array: Any) -> jax.ShapeDtypeStruct:
        spec = weight_spec(getattr(path[-1], "key", ""), array.shape, mesh)
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=NamedSharding(mesh, spec))

    return jax.tree.map_with_path(of, tree)


def free_spec(*dimensions: Axes) -> PartitionSpec:
    """Leaves out the axes that a `shard_map` has already divided."""
    divided = jax.sharding.get_abstract_mesh().manual_axes
    names = ((axes,) if isinstance(axes, str) else axes or () for axes in dimensions)
    return PartitionSpec(*(tuple(axis for axis in axes if axis not in divided) or None for axes in names))


def constrain(x: jax.Array, *axes: Axes) -> jax.Array:
    """Tells the partitioner the axes of an activation's first dimensions, if there is a mesh of several devices."""
    return jax.lax.with_sharding_constraint(x, free_spec(*axes)) if jax.sharding.get_abstract_mesh().size > 1 else x


def axis_size(axis: str) -> int:
    return jax.sharding.get_abstract_mesh().shape.get(axis, 1)


def gathered(name: str, weight: jax.Array) -> jax.Array:
    """A weight made whole along `fsdp`. Left to itself, the partitioner may move the activations to it instead."""
    if axis_size(FSDP) == 1:
        return weight
    axes = weight_spec(name, weight.shape, jax.sharding.get_abstract_mesh())
    return constrain(weight, *(None if axis == FSDP else axis for axis in axes))
