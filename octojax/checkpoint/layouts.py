"""Recognizes another project's checkpoint by its files, and hands it to that project's converter."""

import inspect
from pathlib import Path

from octojax.checkpoint import octo, openpi, openvla
from octojax.checkpoint.description import Description
from octojax.errors import OctojaxError
from octojax.nn.weights import Weights

_HUB = "hf://"
_CONVERTERS = {
    "Octo 1.5": (octo, "config.json and a numbered step"),
    "openpi": (openpi, "params/ and assets/, as one of its steps does"),
    "OpenVLA": (openvla, "config.json and safetensors, as on the Hub"),
}
"""Each has `holds(folder)` and `convert(folder, **options)`."""


def _download(source: str) -> Path:
    import huggingface_hub

    repository, _, revision = source.removeprefix(_HUB).rstrip("/").partition("@")
    try:
        return Path(huggingface_hub.snapshot_download(repository, revision=revision or None))
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise OctojaxError(f"Cannot get {source}. Name {_HUB}OWNER/NAME or a local folder. {reason}") from None


def convert(source: str, **options: str | Path | bool | None) -> tuple[Description, dict[str, Weights]]:
    """The description and the arrays of each item, from a folder or `hf://owner/name` with an optional `@revision`."""
    folder = _download(source) if source.startswith(_HUB) else Path(source).expanduser().absolute()
    if not (name := next((name for name, (one, _) in _CONVERTERS.items() if one.holds(folder)), None)):
        layouts = "".join(f"\n  {name}: {files}" for name, (_, files) in _CONVERTERS.items())
        raise OctojaxError(f"There is no checkpoint to import at {source}. Name a folder on disk that holds:{layouts}")
    converter = _CONVERTERS[name][0].convert
    given = {key: x if isinstance(x, bool) else str(Path(x).expanduser()) for key, x in options.items() if x}
    if unread := given.keys() - inspect.signature(converter).parameters.keys():
        raise OctojaxError(f"{source} is a checkpoint of {name}, which takes no --{min(unread)}.")
    description, arrays = converter(folder, **given)
    if source.startswith(_HUB):  # whose folder is named after a commit
        origin = description.provenance.origin.replace(folder.name, source)
        provenance = description.provenance.model_copy(update={"origin": origin})
        description = description.model_copy(update={"provenance": provenance})
    return description, arrays
