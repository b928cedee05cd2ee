"""Accelerators as their makers describe them, and the names by which a set of them is asked for."""

import re
from typing import NamedTuple

from octojax.errors import OctojaxError, suggest

_GIB = 1 << 30
_USABLE = {"gpu": 0.75, "tpu": 0.95}
"""JAX takes three quarters of a GPU's memory by default. A TPU's runtime keeps a little."""
_MOST_DEVICES = 1 << 16


class Chip(NamedTuple):
    """One JAX device."""

    platform: str
    kinds: tuple[str, ...]
    """JAX's `device_kind`."""
    memory: float | None = None
    peak: float | None = None
    """Dense bfloat16 FLOP/s."""
    link: float | None = None
    """Bytes a second that it can send to the others of its slice, or to the other GPUs of its host."""
    per_host: int = 8
    cores: int = 1
    """What each chip counts for in the name of a slice."""
    pod: int = _MOST_DEVICES

    @property
    def usable(self) -> float | None:
        return self.memory and self.memory * _USABLE[self.platform]


CHIPS = {
    "tpu-v4": Chip("tpu", ("TPU v4",), 32 * _GIB, 275e12, 270e9, per_host=4, cores=2, pod=4096),
    "tpu-v5e": Chip("tpu", ("TPU v5 lite", "TPU v5e"), 16 * _GIB, 197e12, 200e9, per_host=4, pod=256),
    "tpu-v5p": Chip("tpu", ("TPU v5", "TPU v5p"), 95 * _GIB, 459e12, 600e9, per_host=4, cores=2, pod=6144),
    "tpu-v6e": Chip("tpu", ("TPU v6 lite", "TPU v6e"), 32 * _GIB, 918e12, 400e9, per_host=4, pod=256),
    "a100-40gb": Chip("gpu", ("NVIDIA A100-SXM4-40GB", "NVIDIA A100-PCIE-40GB"), 40 * _GIB, 312e12, 300e9),
    "a100-80gb": Chip("gpu", ("NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB PCIe"), 80 * _GIB, 312e12, 300e9),
    "h100": Chip("gpu", ("NVIDIA H100 80GB HBM3",), 80 * _GIB, 989e12, 450e9),
    "h200": Chip("gpu", ("NVIDIA H200",), 141 * _GIB, 989e12, 450e9),
    "b200": Chip("gpu", ("NVIDIA B200",), 180 * _GIB, 2250e12, 900e9),
    "l4": Chip("gpu", ("NVIDIA L4",), 24e9, 121e12, 32e9),
    "rtx4090": Chip("gpu", ("NVIDIA GeForce RTX 4090",), 24 * _GIB, 165.2e12, 32e9),
    "cpu": Chip("cpu", ("cpu",), per_host=_MOST_DEVICES),
}
_SPELLINGS = {
    r"^(tpu-?)?v(?=\d)": "tpu-v",
    r"v5-?lite(pod)?": "v5e",
    r"^nvidia-": "",
    r"^rtx-": "rtx",
    r"^a100-(40|80)g?\b": r"a100-\1gb",
}


def peak_flops(kind: str) -> float | None:
    return next((chip.peak for chip in CHIPS.values() if kind in chip.kinds), None)


class Devices(NamedTuple):
    name: str
    chip: Chip
    size: int
    hosts: int
    islands: int
    """The TPU slices or GPU hosts, between which the links are slower."""

    @classmethod
    def named(cls, name: str) -> Devices:
        """`tpu-v4-128`, `tpu-v5e-256-x2` for two slices, `h100-x8` or `cpu-x4`."""
        text = name.strip().lower().replace("_", "-")
        for pattern, spelling in _SPELLINGS.items():
            text = re.sub(pattern, spelling, text)
        parts = re.fullmatch(r"(.*?)(?:-(\d{1,9}))?(?:-?(?<!rt)x(\d{1,9}))?", text, re.DOTALL)
        assert parts
        model, number, times = parts.groups()
        if not (chip := CHIPS.get(model)):
            near = "Say which: a100-40gb or a100-80gb." if model == "a100" else suggest(model, CHIPS)
            raise OctojaxError(f"'{name}' names no known devices. {near} Write them as tpu-v4-128 or h100-x8.")
        if chip.platform != "tpu":
            size = int(times or 1)
            if number or not 0 < size <= _MOST_DEVICES or (size > chip.per_host and size % chip.per_host):
                raise OctojaxError(f"'{name}' must be {model}-xN, for one host or whole hosts of {chip.per_host}.")
            hosts = max(1, size // chip.per_host)
            return cls(f"{model}-x{size}", chip, size, hosts, hosts)

        (chips, odd), slices = divmod(int(number or 0), chip.cores), int(times or 1)
        whole = chips % chip.per_host == 0 or chips == chip.cores == 1
        if odd or not (whole and 0 < chips <= chip.pod and 0 < chips * slices <= _MOST_DEVICES):
            unit, step = "cores, two to a chip" if chip.cores > 1 else "chips", chip.per_host * chip.cores
            raise OctojaxError(
                f"'{name}' is no slice. After {model}- comes the number of its {unit}: a multiple of {step} up to "
                f"{chip.pod * chip.cores}. For two slices, add -x2."
            )
        hosts = 1 if chip.cores == 1 and chips <= 8 else chips // chip.per_host  # a lone machine has up to 8
        return cls(f"{model}-{number}" + f"-x{slices}" * (slices > 1), chip, chips * slices, hosts * slices, slices)
