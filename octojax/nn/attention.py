"""The attention function of every model, on the best kernel for the platform."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from octojax import sharding
from octojax.nn.dropout import Dropout

Kernel = Literal["xla", "cudnn", "splash"]

_TILE = 128
_MULTIPLES = {"cudnn": 2, "splash": _TILE}
"""Of the lengths that each fused kernel can differentiate."""
_HIDDEN = -1e30


def attention(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    visible: np.ndarray,
    valid: jax.Array,
    *,
    bias: jax.Array | None = None,
    drop: Dropout | None = None,
    kernel: Kernel | None = None,
) -> jax.Array:
    """Softmax attention. A query with no key to see gets finite values that mean nothing.

    Args:
        query: `[B, Q, heads, size]`, already scaled.
        key: `[B, K, heads, size]`, or with fewer heads, each for a group of neighbouring query heads.
        value: like `key`.
        visible: `[Q, K]`, the same for every row of the batch.
        valid: `[B, K]`.
        bias: `[heads, Q, K]`, added to the logits. Only the XLA kernel takes one.
        drop: for the attention weights. It too needs the XLA kernel.
        kernel: chosen from the platform by default.

    Returns:
        `[B, Q, heads, size]`.
    """
    drop = drop or Dropout(0, None)
    kernel = "xla" if bias is not None or drop.keys is not None else kernel or _best_kernel(query)
    if (group := query.shape[2] // key.shape[2]) > 1:
        if kernel == "xla" and bias is None and key.shape[2] % sharding.axis_size(sharding.TENSOR) == 0:
            # A group's heads ask as so many queries, which spares a copy of the keys and values for each.
            rows, queries, _, size = query.shape
            grouped = query.reshape(rows, queries, -1, group, size).swapaxes(2, 3)
            grouped = grouped.reshape(rows, queries * group, -1, size)
            mixed = _xla(grouped, key, value, visible.repeat(group, 0), valid, None, drop, group)
            return mixed.reshape(rows, queries, group, -1, size).swapaxes(2, 3).reshape(query.shape)
        key, value = key.repeat(group, 2), value.repeat(group, 2)
    if kernel == "xla":
        return _xla(query, key, value, visible, valid, bias, drop)
    # Padded keys are invalid, and padded queries are cut off again.
    queries, multiple = query.shape[1], _MULTIPLES[kernel]
    query, key, value, valid = (_pad(x, multiple) for x in (query, key, value, valid))
    visible = np.pad(visible, [(0, -size % multiple) for size in visible.shape], mode="edge")
    fused: Callable[..., jax.Array] = partial({"cudnn": _cudnn, "splash": _splash}[kernel], visible)
    # Splash has no rule for the partitioner, and cuDNN's does not tie the rows of a mask to those of the queries.
    if free := set((mesh := jax.sharding.get_abstract_mesh()).axis_names) - set(mesh.manual_axes):
        by_row, heads = sharding.free_spec(sharding.ROWS), sharding.free_spec(sharding.ROWS, None, sharding.TENSOR)
        specs = heads, heads, heads, by_row
        fused = jax.shard_map(fused, in_specs=specs, out_specs=heads, axis_names=free, check_vma=False)
    return fused(query, key, value, valid)[:, :queries]


def _best_kernel(query: jax.Array) -> Kernel:
    _, queries, _, size = query.shape
    if queries < _TILE or query.dtype != jnp.bfloat16 or size not in (64, 128):
        return "xla"
    if sharding.platform() == "tpu":
        return "splash"
    return "cudnn" if sharding.platform() == "gpu" and sharding.has_cudnn() else "xla"


def _pad(x: jax.Array, multiple: int) -> jax.Array:
    return jnp.pad(x, [(0, 0), (0, -x.shape[1] % multiple)] + [(0, 0)] * (x.ndim - 2))


def _query_runs(visible: np.ndarray) -> list[tuple[slice, slice]]:
    """Cuts the queries where their view grows, into runs of at least a tile, each with the keys it can reach."""
    reach = np.maximum.accumulate(visible.shape[1] - np.argmax(visible[:, ::-1], axis=1))
    cuts = [0]
    for cut in np.flatnonzero(np.diff(reach)) + 1:
        if min(cut - cuts[-1], len(reach) - cut) >= _TILE:
            cuts.append(int(cut))
    return [(slice(a, b), slice(0, int(reach[b - 1]))) for a, b in zip(cuts, [*cuts[1:], len(reach)], strict=True)]


def _xla(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    visible: np.ndarray,
    valid: jax.Array,
    bias: jax.Array | None,
    drop: Dropout,
    group: int = 1,
) -> jax.Array:
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    outputs = []
    for run, columns in _query_runs(visible[::group]):
        rows = slice(*(group * end for end in run.indices(len(visible) // group)[:2]))
        logits = jnp.einsum("bhqd,bhkd->bhqk", query[:, :, rows], key[:, :, columns]).astype(jnp.float32)
        if bias is not None:
            logits += bias[:, rows, columns]
        logits += jnp.where(visible[rows, columns] & valid[:, None, None, columns], 0, _HIDDEN)
        weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
        mixed = jnp.einsum("bhqk,bhkd->bhqd", drop(weights).astype(value.dtype), value[:, :, columns])
        outputs.append((mixed / weights.sum(-1, keepdims=True)).astype(value.dtype))
    return jnp.concatenate(outputs, axis=2).swapaxes(1, 2)


def _cudnn(visible: np.ndarray, query: jax.Array, key: jax.Array, value: jax.Array, valid: jax.Array) -> jax.Array:
    mask = visible & valid[:, None, None, :]
    # The mask becomes a bias of -2**41. A row of nothing else could be left with rounding errors to exponentiate.
    mask |= ~mask.any(-1, keepdims=True)
    return jax.nn.dot_product_attention(query, key, value, mask=mask, scale=1.0, implementation="cudnn")


def _splash(visible: np.ndarray, query: jax.Array, key: jax.Array, value: jax.Array, valid: jax.Array) -> jax.Array:
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    mask = splash.MultiHeadMask([splash.NumpyMask(visible)] * query.shape[2])
    kernel = splash.make_splash_mha_single_device(mask, interpret=sharding.platform() != "tpu")
    segments = splash.SegmentIds(q=jnp.ones(query.shape[:2], jnp.int32), kv=valid.astype(jnp.int32))
    return jax.vmap(kernel)(*(x.swapaxes(1, 2) for x in (query, key, value)), segments).swapaxes(1, 2)
