"""The datasets of Open X-Embodiment by name, and the published mixtures of them."""

from octojax.data.oxe.catalogue import DATASETS, Entry, registry_name
from octojax.data.oxe.mixtures import MIXTURES

__all__ = ["DATASETS", "MIXTURES", "Entry", "registry_name"]
