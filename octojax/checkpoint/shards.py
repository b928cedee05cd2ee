"""Dicts of arrays in Orbax's layout: Zarr arrays in one OCDBT database for each host, and a database that joins them.

TensorStore is called directly, because Orbax can't open `s3://`.
"""

import itertools
import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import tensorstore as ts
from jax.sharding import Mesh

from octojax import team
from octojax.checkpoint.place import Place, clients
from octojax.nn.weights import Weights
from octojax.sharding.rules import laid_out

_INDEX = "_METADATA"
_DATABASE = {"max_inline_value_bytes": 1024, "max_decoded_node_bytes": 100_000_000, "manifest_kind": "single"}
_FILE_BYTES, _READ_BYTES = 400 << 20, 1 << 30


class Share(NamedTuple):
    """The parts of one array that this host writes."""

    shape: tuple[int, ...]
    indices: list[Any]
    values: list[np.ndarray]


def own_shares(arrays: Weights) -> dict[str, Share]:
    """Copies this host's parts off the devices. Replicas take turns, so that all hosts write about as much."""
    chosen: dict[str, list[tuple[Any, Any]]] = {}
    for turn, (name, x) in enumerate(sorted(arrays.items())):
        if isinstance(x, jax.Array) and not x.is_fully_addressable:
            replicas = len(x.sharding.device_set) * math.prod(x.sharding.shard_shape(x.shape)) // x.size
            chosen[name] = [(s.index, s.data) for s in x.addressable_shards if s.replica_id == turn % replicas]
        else:
            chosen[name] = [(..., x)] if team.current.leads else []
    values = jax.device_get({name: [x for _, x in parts] for name, parts in chosen.items()})
    return {name: Share(arrays[name].shape, [at for at, _ in parts], values[name]) for name, parts in chosen.items()}


def _database(folder: Place, context: ts.Context, **options: Any) -> ts.KvStore:
    return ts.KvStore.open({"driver": "ocdbt", "base": folder.spec("/"), **options}, context=context).result()


def _new_database(folder: Place) -> ts.KvStore:
    return _database(folder, clients(), config=_DATABASE, assume_config=True, target_data_file_size=_FILE_BYTES)


def write(item: Place, host: int, shares: dict[str, Share]) -> None:
    database = _new_database(item / f"ocdbt.process_{host}")
    with ts.Transaction(atomic=True) as transaction:
        for name, (shape, indices, values) in shares.items():
            if not values:
                continue
            metadata = {"shape": shape, "chunks": values[0].shape, "compressor": None}
            spec = {"driver": "zarr", "metadata": metadata, "store_data_equal_to_fill_value": True}
            keys, dtype = database / f"{name}/", values[0].dtype
            array = ts.open(spec, kvstore=keys, create=True, dtype=dtype, transaction=transaction).result()
            for index, value in zip(indices, values, strict=True):
                array[index].write(value, can_reference_source_data_indefinitely=True).result()


def join(item: Place, hosts: int, names: list[str]) -> None:
    """Once every host has written. The joined database points into theirs, and no values are copied."""
    with ts.Transaction(atomic=True) as transaction:
        joined = _new_database(item).with_transaction(transaction)
        parts = [_new_database(item / f"ocdbt.process_{host}") for host in range(hosts)]
        for copying in [part.experimental_copy_range_to(joined) for part in parts]:
            copying.result()
    value = {"value_type": "np.ndarray", "skip_deserialize": False}
    tree = {str((name,)): {"key_metadata": [{"key": name, "key_type": 2}], "value_metadata": value} for name in names}
    index = {"tree_metadata": tree, "use_ocdbt": True, "use_zarr3": False, "store_array_data_equal_to_fill_value": True}
    (item / _INDEX).write(json.dumps(index).encode())


def _results(futures: dict[Any, ts.Future]) -> dict[Any, Any]:
    return {key: future.result() for key, future in futures.items()}


def opened(item: Place) -> dict[str, ts.TensorStore]:
    if (index := (item / _INDEX).read()) is None:
        raise ValueError(f"it has no {_INDEX}")
    names = [entry["key_metadata"][0]["key"] for entry in json.loads(index)["tree_metadata"].values()]
    database = _database(item, ts.Context({"cache_pool": {"total_bytes_limit": 100_000_000}}, clients()))
    spec = {"driver": "zarr", "fill_missing_data_reads": False}
    spec |= {"recheck_cached_metadata": False, "recheck_cached_data": False}  # or each read would fetch the manifest
    return _results({name: ts.open(spec, kvstore=database / f"{name}/", read=True) for name in names})


def read(item: Place | dict[str, ts.TensorStore], mesh: Mesh | None) -> Weights:
    """As NumPy arrays, or on a mesh with each host reading its own parts, whatever devices wrote them."""
    stored = opened(item) if isinstance(item, Place) else item
    if not mesh:
        return _results({name: x.read() for name, x in stored.items()})
    shapes = laid_out({name: jax.ShapeDtypeStruct(x.shape, x.dtype.numpy_dtype) for name, x in stored.items()}, mesh)
    # A part costs a read of each stored chunk that it overlaps, which may be the whole array, so few go at once.
    offsets, arrays = itertools.accumulate(x.size * x.dtype.itemsize for x in shapes.values()), Weights()
    for _, group in itertools.groupby(zip(shapes, offsets, strict=True), lambda pair: pair[1] // _READ_BYTES):
        started = {name: _start_reading(stored[name], shapes[name].sharding) for name, _ in group}
        arrays |= {name: finish() for name, finish in started.items()}
    return arrays


def _start_reading(array: ts.TensorStore, sharding: jax.sharding.Sharding) -> Callable[[], jax.Array]:
    wanted = {str(index): index for index in sharding.addressable_devices_indices_map(array.shape).values()}
    parts = {key: array[index].read() for key, index in wanted.items()}
    return lambda: jax.make_array_from_callback(array.shape, sharding, lambda index: parts[str(index)].result())
