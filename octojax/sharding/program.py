"""A traced program as one device runs it: its arrays divided over the mesh, and what it exchanges with the others.

This is a guess at what XLA's partitioner will do. Axes spread forwards from the inputs and from each constraint, a
weight that meets rows is gathered, and a sum over a divided dimension is an exchange.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

from jax.extend import core
from jax.interpreters import partial_eval
from jax.sharding import PartitionSpec

from octojax.sharding.rules import AXES, FSDP

Division = tuple[frozenset[str], ...]
"""The axes that divide each dimension."""
_Places = Sequence[int | None]
"""The dimension of the result that each dimension of an operand becomes."""
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"}


@dataclass(eq=False)
class Value:
    aval: Any
    division: Division
    bytes: int
    """On one device."""
    from_batch: bool


@dataclass(eq=False)
class Operation:
    name: str
    """That of a JAX primitive, or `gather_over` or `sum_over`."""
    inputs: list[Value]
    outputs: list[Value]
    over: frozenset[str] = frozenset()
    body: Program | None = None
    times: int = 1
    carried: int = 0
    """How many of a loop's outputs are its carry."""


class Exchange(NamedTuple):
    name: str
    axis: str
    bytes: float
    """Of the whole array that a device gathers or adds to."""


def division(spec: PartitionSpec, rank: int) -> Division:
    parts = [*spec, *[None] * (rank - len(spec))]
    return tuple(frozenset([part] if isinstance(part, str) else part or ()) for part in parts)


def needed(jaxpr: core.Jaxpr) -> core.Jaxpr:
    """Without the work that no result depends on."""
    return partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars), instantiate=True)[0]


def _places(eqn: core.JaxprEqn, number: int, old: Sequence[int], new: Sequence[int]) -> _Places:
    name, params, dimensions = eqn.primitive.name, eqn.params, range(len(old))
    if name == "dot_general":
        summed, batch = (pair[number] for pair in params["dimension_numbers"])
        free = [i for i in dimensions if i not in (*summed, *batch)]
        first = len(new) - len(free) if number else len(batch)
        return [batch.index(i) if i in batch else first + free.index(i) if i in free else None for i in dimensions]
    if name == "conv_general_dilated":
        operand, result = params["dimension_numbers"][number], params["dimension_numbers"].out_spec
        return [result[number] if i == operand[0] else None for i in dimensions]
    if name == "broadcast_in_dim":
        return params["broadcast_dimensions"]
    if name == "transpose":
        return [params["permutation"].index(i) for i in dimensions]
    if name.startswith("reduce_") and "axes" in params:
        kept = [i for i in dimensions if i not in params["axes"]]
        return [kept.index(i) if i in kept else None for i in dimensions]
    if name in ("reshape", "squeeze"):  # a dimension goes to the one that starts at the same stride
        starts = {start: i for i, start in enumerate(accumulate(new[:-1], mul, initial=1)) if new}
        return [starts.get(start) for start in accumulate(old, mul, initial=1)][:-1]
    if name == "stack":
        return [i + (i >= params["axis"]) for i in dimensions]
    if name == "unstack":
        return [None if i == params["axis"] else i - (i > params["axis"]) for i in dimensions]
    return [i if i < len(new) and (len(old) == len(new) or old[i] == new[i]) else None for i in dimensions]


@dataclass(eq=False)
class Program:
    sizes: Mapping[str, int]
    """Of the mesh's axes, less those that a `shard_map` has divided already."""
    widens: bool = False
    """Whether bfloat16 arrays are stored as float32."""
    inputs: list[Value] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    _gathered: dict[Value, Value] = field(default_factory=dict)

    def value(self, aval: Any, axes: Division | None = None, from_batch: bool = False) -> Value:
        axes = tuple(frozenset(a for a in some if self.sizes.get(a, 1) > 1) for some in axes or [()] * aval.ndim)
        parts = math.prod(self.sizes[axis] for some in axes for axis in some)
        width = 4 if self.widens and aval.dtype.name == "bfloat16" else aval.dtype.itemsize
        return Value(aval, axes, math.ceil(aval.size / parts) * width, from_batch)

    def run(self, jaxpr: Any, inputs: Sequence[Value]) -> list[Value]:
        """Adds a jaxpr's operations, with calls and loops of one turn written out."""
        jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
        known = dict(zip(jaxpr.invars, inputs, strict=True)) | {var: self.value(var.aval) for var in jaxpr.constvars}

        def read(variables: Sequence[Any]) -> list[Value]:
            return [self.value(var.aval) if isinstance(var, core.Literal) else known[var] for var in variables]

        for eqn in jaxpr.eqns:
            known.update(zip(eqn.outvars, self._step(eqn, read(eqn.invars)), strict=True))
        return read(jaxpr.outvars)

    def exchanges(self) -> Iterator[Exchange]:
        """A sum over several axes goes along the fastest first, and leaves each device its part for the next."""
        for operation in self.operations:
            for inner in operation.body.exchanges() if operation.body else ():
                yield inner._replace(bytes=inner.bytes * operation.times)
            size = float(sum(value.bytes for value in operation.outputs))
            for axis in (axis for axis in reversed(AXES) if axis in operation.over):
                yield Exchange(operation.name, axis, size)
                size /= self.sizes.get(axis, 1)

    def _add(self, name: str, x: Value, result: Value, over: frozenset[str] = frozenset()) -> Value:
        self.operations.append(Operation(name, [x], [result], over))
        return result

    def _whole(self, x: Value) -> Value:
        """XLA gathers a weight once in each loop body, and keeps it for every use there."""
        if not x.from_batch and x not in self._gathered and any(FSDP in some for some in x.division):
            whole = self.value(x.aval, tuple(some - {FSDP} for some in x.division))
            self._gathered[x] = self._add("gather_over", x, whole, frozenset([FSDP]))
        return self._gathered.get(x, x)

    def _step(self, eqn: Any, inputs: list[Value]) -> list[Value]:
        name, params = eqn.primitive.name, eqn.params
        if name in _CALLS:
            return self.run(next(iter(core.jaxprs_in_params(params))), inputs)
        if name == "optimization_barrier":
            return inputs
        if name == "scan":
            return self._loop(eqn, inputs)
        if name == "shard_map":
            return self._divided(eqn, inputs)
        if name == "psum":
            return [self._add("sum_over", x, replace(x), frozenset(params["axes"])) for x in inputs]
        if name == "sharding_constraint":
            x, wanted = inputs[0], division(params["sharding"].spec, inputs[0].aval.ndim)
            if frozenset().union(*x.division) <= frozenset().union(*wanted):
                return [self._add("reshape", x, self.value(x.aval, wanted, x.from_batch))]
            return [self._whole(x)]

        from_batch = any(x.from_batch for x in inputs)
        sums = name in ("dot_general", "conv_general_dilated") or name.startswith("reduce_")
        if sums and from_batch:
            inputs = [self._whole(x) for x in inputs]
        outputs, summed = [], frozenset[str]()
        for var in eqn.outvars:
            axes = [frozenset[str]()] * var.aval.ndim
            for number, x in sorted(enumerate(inputs), key=lambda item: -item[1].aval.size):
                places = _places(eqn, number, x.aval.shape, var.aval.shape) if any(x.division) else ()
                for place, some in zip(places, x.division, strict=False):
                    if place is None:
                        summed |= some
                    else:
                        axes[place] |= some.difference(*axes)
            outputs.append(self.value(var.aval, tuple(axes), from_batch))
        self.operations.append(Operation(name, inputs, outputs))
        return [self._sum(outputs[0], summed)] if sums and summed else outputs

    def _sum(self, x: Value, axes: frozenset[str]) -> Value:
        """A kernel's gradient ends divided over `fsdp`, as the kernel is."""
        x = self._add("sum_over", x, replace(x), axes)
        if FSDP not in axes or x.aval.ndim < 2:
            return x
        place = max(range(x.aval.ndim), key=lambda i: (not x.division[i], x.aval.shape[i]))
        parts = tuple(some | {FSDP} if i == place else some for i, some in enumerate(x.division))
        return self._add("slice", x, self.value(x.aval, parts, x.from_batch))

    def _divided(self, eqn: core.JaxprEqn, inputs: list[Value]) -> list[Value]:
        jaxpr, manual = eqn.params["jaxpr"], frozenset(eqn.params.get("newly_manual_axes") or eqn.params["manual_axes"])
        inner = replace(self, sizes={axis: size for axis, size in self.sizes.items() if axis not in manual})
        parts = [
            self._add("reshape", x, inner.value(var.aval, x.division, x.from_batch))
            for x, var in zip(inputs, jaxpr.invars, strict=True)
        ]
        outputs = []
        for x, var, spec in zip(inner.run(jaxpr, parts), eqn.outvars, eqn.params["out_specs"], strict=True):
            axes = tuple(map(frozenset.union, x.division, division(spec, x.aval.ndim), strict=True))
            outputs.append(self._add("reshape", x, self.value(var.aval, axes, x.from_batch)))
        return outputs

    def _loop(self, eqn: core.JaxprEqn, inputs: list[Value]) -> list[Value]:
        jaxpr, times = getattr(eqn.params["jaxpr"], "jaxpr", eqn.params["jaxpr"]), eqn.params["length"]
        if "ft_in" in eqn.params:  # as JAX 0.12 describes a loop's inputs
            fixed, carried, _ = map(len, eqn.params["ft_in"].unpack())
        else:
            fixed, carried = eqn.params["num_consts"], eqn.params["num_carry"]
        body = self if times == 1 else Program(self.sizes, self.widens)
        given = inputs[: fixed + carried]
        if times > 1:
            given = body.inputs = [replace(x) for x in given]
        for x, var in zip(inputs[len(given) :], jaxpr.invars[len(given) :], strict=True):
            part = self.value(var.aval, x.division[1:], x.from_batch)
            given = [*given, body._add("reshape" if times == 1 else "dynamic_slice", x, part)]
        results = body.run(jaxpr, given)
        outputs = [
            self.value(var.aval, (frozenset[str](),) * (i >= carried) + x.division, x.from_batch)
            for i, (x, var) in enumerate(zip(results, eqn.outvars, strict=True))
        ]
        if times == 1:
            return [self._add("reshape", x, output) for x, output in zip(results, outputs, strict=True)]
        body.outputs = results
        self.operations.append(Operation("scan", inputs, outputs, body=body, times=times, carried=carried))
        return outputs
