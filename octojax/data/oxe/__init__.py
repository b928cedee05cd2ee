"""The datasets of Open X-Embodiment by name, and the published mixtures of them."""

from octojax.data.oxe.catalogue import DATASETS, MIXTURES, Entry, registry_name

__all__ = ["DATASETS", "MIXTURES", "Entry", "registry_name"]
